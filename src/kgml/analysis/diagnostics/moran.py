"""Moran's I, on row-standardised weights among the nodes that have a value."""

import numpy as np
import pandas as pd

from kgml.kg.graph import GeoGraph
from kgml.models.spatial.weights import Weights, weights_among


def moran_i(values: pd.Series, graph: GeoGraph) -> float:
    """Moran's I of values by node id. NaN if they are constant, or no two of their nodes are neighbours."""
    values = values.dropna()
    weights = weights_among(graph, graph.index.get_indexer(values.index))
    return statistic(values.to_numpy(dtype=float), weights)


def statistic(values: np.ndarray, weights: Weights) -> float:
    total = weights.row_sums.sum()
    if not total or np.ptp(values) == 0:
        return np.nan
    z = values - values.mean()
    return float(len(z) / total * (z @ (weights @ z)) / (z @ z))
