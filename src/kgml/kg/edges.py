"""Edge rules: which sites, or which nodes, are neighbours."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

EDGE_COLUMNS = {"focal": "str", "neighbour": "str", "distance": "float64", "weight": "float64", "kind": "str"}


@dataclass(frozen=True)
class EdgeRule:
    """How edges were made, so that they can be made again for other nodes."""

    name: Literal["contiguity", "nearest", "knn", "band", "hierarchy", "declared", "none"]
    k: int = 8
    radius_m: float = 1000.0
    floor_m: float = 50.0
    seed: int = 0

    @property
    def among_nodes(self) -> bool:
        """Whether edges join single nodes. Under every other rule they join sites."""
        return self.name == "knn"

    @property
    def by_distance(self) -> bool:
        """Whether a site's edges depend on which other sites there are."""
        return self.name in ("nearest", "knn", "band")


def edge_table(edges: pd.DataFrame | None = None) -> pd.DataFrame:
    """Edges with every column, in order. The weight is 1 unless given."""
    table = (pd.DataFrame() if edges is None else edges).reindex(columns=list(EDGE_COLUMNS))
    table = table.fillna({"weight": 1.0}).astype(EDGE_COLUMNS)
    return table.sort_values(["focal", "neighbour"], ignore_index=True)


def link_points(points: pd.DataFrame, rule: EdgeRule) -> pd.DataFrame:
    """Edges from each point (columns x and y, in metres) to its k nearest others."""
    xy = points[["x", "y"]].to_numpy()
    k = min(rule.k, len(xy) - 1)
    if k < 1:
        return edge_table()
    distance, found = KDTree(xy).query(xy, k + 1)
    focal = np.repeat(np.arange(len(xy)), k + 1)
    other = found.ravel() != focal
    return edge_table(
        pd.DataFrame(
            {
                "focal": points.index[focal[other]],
                "neighbour": points.index[found.ravel()[other]],
                "distance": distance.ravel()[other],
                "kind": rule.name,
            }
        )
    )
