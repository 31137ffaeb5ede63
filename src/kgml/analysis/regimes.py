"""Regimes: kinds of place, found by K-means on a few features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kgml.base.errors import UsageError
from kgml.kg.graph import GeoGraph
from kgml.models.encoding import Encoder


def regimes(graph: GeoGraph, features: Sequence[str], count: int = 2, seed: int = 0) -> pd.Series:
    """Each node's regime, from standardised features. "regime-1" is lowest in the first of them."""
    from sklearn.cluster import KMeans

    columns = pd.concat([graph.column(name) for name in features], axis=1)
    if text := list(columns.select_dtypes(exclude="number")):
        raise UsageError(f"Regimes are made from numbers, and {text[0]} holds classes. Try --by instead.")
    points = Encoder.fit(columns).standardised(columns)
    distinct, member, weight = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    if len(distinct) < count:
        raise UsageError(f"Those features take {len(distinct)} distinct values: too few for {count} regimes.")
    means = KMeans(count, n_init=10, random_state=seed).fit(distinct, sample_weight=weight)
    rank = np.argsort(np.lexsort(means.cluster_centers_.T[::-1]))
    names = [f"regime-{number + 1}" for number in range(count)]
    return pd.Series(
        pd.Categorical.from_codes(rank[means.labels_][member], names), graph.index, name="regime"
    )
