"""Holding training rows out as the test is held out, so that what is made from labels means the same in both."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from kgml.kg.graph import GeoGraph
from kgml.models.base import Labels

# Dated records are cut into this many steps of time. Only the latest few steps are predicted from their past.
STEPS, RECENT = 10, 4
FOLDS = 3


@dataclass(frozen=True, eq=False)
class Holding:
    kind: Literal["row", "group", "future"]
    """What goes with a row: nothing else, its group, or its step of time and every later one."""
    keys: np.ndarray
    """For each row its group or step, counted from 0."""

    @classmethod
    def of(cls, graph: GeoGraph, labels: Labels) -> "Holding":
        nodes = labels.known.index
        if labels.groups is not None and 1 < labels.groups.loc[nodes].nunique() < len(nodes):
            return cls("group", pd.factorize(labels.groups.loc[nodes])[0])
        time = graph.nodes["time"].loc[nodes].to_numpy(dtype=float)
        ends = np.unique(time)
        if labels.split == "temporal" and len(ends) > 1:
            if graph.kind == "records" and len(ends) > STEPS:
                shares = np.arange(1, STEPS + 1) / STEPS
                ends = np.union1d(np.quantile(time, shares, method="lower"), ends[0])
            return cls("future", np.searchsorted(ends[-RECENT - 1 :], time))
        return cls("row", np.zeros(len(nodes), dtype=int))

    @property
    def predictable(self) -> np.ndarray:
        """The positions of the rows that have others to be predicted from."""
        return np.flatnonzero((self.keys > 0) | (self.kind != "future"))

    def folds(self, random: np.random.Generator) -> np.ndarray:
        """For each row a fold, with each group or step in one."""
        if self.kind == "row" or (self.kind == "future" and self.keys.max() < 2):
            return random.permutation(len(self.keys)) % FOLDS
        if self.kind == "future":
            return np.where(self.keys > 0, self.keys % FOLDS, -1)
        return (random.permutation(self.keys.max() + 1) % FOLDS)[self.keys]


@dataclass(frozen=True, eq=False)
class Nearby:
    """The mean of some value over the labelled neighbours of a node, along the graph's edges."""

    values: pd.Series
    """Its mean at each labelled end of an edge: a site, or a node where edges join nodes."""

    @classmethod
    def fit(
        cls, graph: GeoGraph, nodes: pd.Index, values: np.ndarray, holding: Holding
    ) -> tuple["Nearby", np.ndarray]:
        """Also the training rows' own means, each without what is held out with it."""
        topology = graph.site_topology
        vertex, weights = topology.vertex[graph.index.get_indexer(nodes)], topology.weights

        def means(rows: np.ndarray | slice) -> np.ndarray:
            return (
                pd.Series(values[rows])
                .groupby(vertex[rows])
                .mean()
                .reindex(range(len(topology.ids)))
                .to_numpy()
            )

        every = means(slice(None))
        if holding.kind == "future":
            steps = range(holding.keys.max() + 1)
            own = np.array([_around(weights, means(holding.keys < step)) for step in steps])[
                holding.keys, vertex
            ]
        else:
            if holding.kind == "group":
                weights, group = weights.tocoo(copy=True), np.full(len(every), -1)
                group[vertex] = holding.keys
                weights.data = weights.data * (group[weights.row] != group[weights.col])
            own = _around(weights, every)[vertex]
        return cls(pd.Series(every, topology.ids).dropna()), own

    def at(self, graph: GeoGraph, nodes: pd.Index) -> np.ndarray:
        topology = graph.site_topology
        around = _around(topology.weights, self.values.reindex(topology.ids).to_numpy())
        return around[topology.vertex[graph.index.get_indexer(nodes)]]


def _around(weights: sparse.sparray, values: np.ndarray) -> np.ndarray:
    """NaN where no neighbour has a value."""
    total = np.atleast_1d(weights @ np.isfinite(values).astype(float))
    return weights @ np.nan_to_num(values) / np.where(total > 0, total, np.nan)
