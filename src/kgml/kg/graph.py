"""The attributed graph that models learn on. It holds no target."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy import sparse

from kgml.kg.edges import EdgeRule, link_points
from kgml.kg.ids import among, positions
from kgml.kg.indicator import Indicator
from kgml.kg.terms import resolve


@dataclass(frozen=True, eq=False)
class Topology:
    """Edges by position, for the inside of a model.

    Each node sits on one vertex. An area, or an area in one period, has a vertex of its own; the sales of
    a site share one.
    """

    vertex: np.ndarray
    """For each node, in the graph's order, the position of its vertex."""
    ids: pd.Index
    """For each vertex, its node or site."""
    weights: sparse.csr_array
    """Row: focal; column: neighbour. Not standardised, perhaps not symmetric, with no self-loops."""

    def standardised(self) -> sparse.csr_array:
        """The weights with each row summing to 1. An island's row stays empty."""
        totals = self.weights.sum(axis=1)
        return sparse.csr_array(sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ self.weights)

    def pooling(self) -> sparse.csr_array:
        """Vertices by nodes: takes the mean over the nodes of each vertex."""
        counts = np.bincount(self.vertex, minlength=len(self.ids))
        where = (self.vertex, np.arange(len(self.vertex)))
        return sparse.csr_array((1 / counts[self.vertex], where), shape=(len(self.ids), len(self.vertex)))


@dataclass(frozen=True, eq=False)
class GeoGraph:
    """Nodes at sites, with raw named features, and edges between the sites.

    Nodes, sites and features are kept sorted, so the order of the input changes nothing.
    """

    kind: Literal["areas", "panel", "records"]
    """A node is an area, an area in one period, or a located observation such as a sale."""
    nodes: pd.DataFrame
    """Indexed by node id. Columns site, period (its code) and time (its middle, in decimal years), and any
    that are no features but can group nodes. An area is its own site."""
    features: pd.DataFrame
    """The same index. float64 with NaN for missing, or categorical."""
    sites: gpd.GeoDataFrame
    """Indexed by site id. Columns code, name, geometry (longitude and latitude), x and y (metres in `crs`;
    NaN with no geometry), and the parent's id under the name of each of `levels`."""
    edges: pd.DataFrame
    """Columns focal, neighbour, distance (metres), weight and kind. The focal end receives from its
    neighbour. Both ends are sites, or nodes where `rule.among_nodes`."""
    rule: EdgeRule
    crs: str | None = None
    levels: tuple[str, ...] = ()
    """The levels of parent areas, finest first."""
    indicators: Mapping[str, Indicator] = field(default_factory=dict)
    """By feature name."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Of parent areas and periods."""

    def __post_init__(self) -> None:
        nodes = self.nodes.sort_index().rename_axis("node")
        features = self.features.reindex(index=nodes.index, columns=sorted(self.features.columns))
        object.__setattr__(self, "nodes", nodes)
        object.__setattr__(self, "features", features)
        object.__setattr__(self, "sites", self.sites.sort_index().rename_axis("site"))

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return (
            f"<GeoGraph of {self.kind}: {len(self):,} nodes at {len(self.sites):,} sites, "
            f"{self.features.shape[1]} features, {len(self.edges):,} directed edges ({self.rule.name})>"
        )

    @property
    def index(self) -> pd.Index:
        return self.nodes.index

    @property
    def placed(self) -> bool:
        """Whether every site has coordinates."""
        return bool(self.sites["x"].notna().all())

    @cached_property
    def site_positions(self) -> np.ndarray:
        """For each node, the row of its site in `sites`."""
        return positions(self.nodes["site"], self.sites.index)

    @cached_property
    def xy(self) -> np.ndarray:
        """For each node, x and y in metres."""
        return self.sites[["x", "y"]].to_numpy()[self.site_positions]

    @cached_property
    def site_topology(self) -> Topology:
        """The edges as the rule made them: in a panel, an area's periods share a vertex."""
        ids = self.index if self.rule.among_nodes else self.sites.index
        ends = (positions(self.edges["focal"], ids), positions(self.edges["neighbour"], ids))
        weights = sparse.csr_array((self.edges["weight"].to_numpy(), ends), shape=(len(ids), len(ids)))
        return Topology(np.arange(len(self)) if self.rule.among_nodes else self.site_positions, ids, weights)

    @cached_property
    def topology(self) -> Topology:
        """The edges that messages pass along: in a panel, those of the areas within each period."""
        plain = self.site_topology
        if self.kind != "panel" or self.rule.among_nodes:
            return plain
        period, periods = pd.factorize(self.nodes["period"])
        cells = period * len(plain.ids) + plain.vertex
        layers = sparse.kron(sparse.eye_array(len(periods)), plain.weights, format="csr")
        return Topology(np.arange(len(self)), self.index, sparse.csr_array(layers[cells][:, cells]))

    def column(self, name: str) -> pd.Series:
        """A feature, a column of `nodes` or a level of parents, for each node."""
        labels = {feature: indicator.label for feature, indicator in self.indicators.items()}
        name = resolve(name, [*self.levels, *self.nodes.columns, *self.features.columns], labels, "column")
        if name in self.levels:
            return self.sites[name].iloc[self.site_positions].set_axis(self.index)
        return self.nodes[name] if name in self.nodes else self.features[name]

    def with_features(self, features: pd.DataFrame) -> "GeoGraph":
        """The same nodes and edges with other features."""
        graph = replace(self, features=features)
        shared = ("site_positions", "xy", "site_topology", "topology")
        graph.__dict__.update({name: self.__dict__[name] for name in shared if name in self.__dict__})
        return graph

    def subgraph(self, nodes: pd.Index) -> "GeoGraph":
        """The graph as if there were no other nodes: a rule by distance is applied again."""
        keep = among(self.index, nodes)
        if keep.all():
            return self
        kept = self.nodes[keep]
        sites = self.sites.iloc[np.unique(self.site_positions[keep])]
        if self.rule.among_nodes:
            edges = link_points(pd.DataFrame(self.xy[keep], kept.index, ["x", "y"]), self.rule)
        elif len(sites) == len(self.sites):
            edges = self.edges
        elif self.rule.by_distance:
            edges = link_points(sites, self.rule)
        else:
            inside = among(self.edges["focal"], sites.index) & among(self.edges["neighbour"], sites.index)
            edges = self.edges[inside].reset_index(drop=True)
        return replace(self, nodes=kept, features=self.features[keep], sites=sites, edges=edges)

    def to_pyg(self, target: pd.Series | None = None, *, scaled: bool = False) -> Any:
        """A PyG `Data`. Classes are one-hot; `scaled` standardises x and puts 0 for what is missing."""
        return _convert().to_pyg(self, target, scaled=scaled)

    def to_dgl(self, target: pd.Series | None = None, *, scaled: bool = False) -> Any:
        """A DGL graph with the tensors of `to_pyg`. Needs the extra "dgl"."""
        return _convert().to_dgl(self, target, scaled=scaled)

    def to_networkx(self, target: pd.Series | None = None) -> Any:
        """A `DiGraph` whose edges run from neighbour to focal."""
        return _convert().to_networkx(self, target)

    def to_libpysal(self) -> Any:
        """The weights as a `libpysal.graph.Graph`: among nodes or, for records, among their sites."""
        return _convert().to_libpysal(self)

    def to_geopandas(self, target: pd.Series | None = None) -> gpd.GeoDataFrame:
        """A row for each node, with its site's shape in longitude and latitude."""
        return _convert().to_geopandas(self, target)

    @staticmethod
    def from_geopandas(
        frame: gpd.GeoDataFrame, features: list[str] | None = None, *, edges: str | None = None, seed: int = 0
    ) -> "GeoGraph":
        """A node for each row. By default the features are the numeric and categorical columns."""
        return _convert().from_geopandas(frame, features, edges=edges, seed=seed)

    @staticmethod
    def from_libpysal(
        weights: Any, frame: pd.DataFrame | None = None, features: list[str] | None = None
    ) -> "GeoGraph":
        """The edges of a libpysal `Graph` or `W`, on the rows of a frame with the same ids."""
        return _convert().from_libpysal(weights, frame, features)

    @staticmethod
    def from_networkx(other: Any, features: list[str] | None = None) -> "GeoGraph":
        """Node attributes x and y are metres, and the other numeric ones are features."""
        return _convert().from_networkx(other, features)

    @staticmethod
    def from_pyg(data: Any) -> "GeoGraph":
        """Reads x, edge_index, edge_weight, pos (metres), node_id, feature_names and crs."""
        return _convert().from_pyg(data)


def _convert() -> ModuleType:
    return import_module("kgml.kg.convert")
