"""The two ends of a column, and the clusters that its values come in."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from kgml.base.errors import DataError, UsageError, listed
from kgml.kg.graph import GeoGraph
from kgml.kg.terms import resolve

# A level of parents serves as clusters if it has this many.
FEWEST_PARENTS = 30

# A patch with more than this share of the sites is no neighbourhood, and is cut into this many blocks at most.
LARGEST_PATCH = 0.1
BLOCKS = 50


@dataclass(frozen=True, eq=False)
class Ranking:
    """A column that orders the nodes."""

    name: str
    values: pd.Series
    """By node; missing where a node takes no part."""
    classes: tuple[str, str] | None = None
    """For a column of text, the classes whose values are 0 and 1."""

    @classmethod
    def of(cls, graph: GeoGraph, asked: str) -> "Ranking":
        """Read COLUMN or, to compare two of a column's classes, COLUMN=LOW,HIGH."""
        whole = asked in graph.features or asked in graph.nodes
        name, _, chosen = (asked, "", "") if whole else asked.partition("=")
        column = graph.column(name)
        name = str(column.name)
        if column.nunique() < 2:
            raise DataError(f"{name} has fewer than two values, so it has no top and no bottom.")
        if pd.api.types.is_numeric_dtype(column):
            if chosen:
                raise UsageError(f"{name} holds numbers, so its tails are compared. Leave out ={chosen}.")
            return cls(name, column.astype(float))
        column = column.astype("str")
        known = sorted(column.dropna().unique())
        pair = (
            [resolve(part, known, graph.labels, "class") for part in chosen.split(",")] if chosen else known
        )
        if len(pair) != 2 or pair[0] == pair[1]:
            labels = [graph.labels.get(value, value) for value in known]
            example = shlex.quote(f"{name}={labels[0]},{labels[-1]}")
            raise UsageError(
                f"{name} holds classes with no order: {listed(labels)}. "
                f"Name the low one and the high one, as in --across {example}."
            )
        low, high = (graph.labels.get(value, value) for value in pair)
        return cls(name, column.map({pair[0]: 0.0, pair[1]: 1.0}), (low, high))

    def ends(self, nodes: pd.Index, percents: Sequence[float]) -> dict[str, tuple[pd.Index, pd.Index]]:
        """The low and the high nodes among these, by the name of each tail. Ties stay together."""
        values = self.values.reindex(nodes).dropna()
        if values.nunique() < 2:
            return {}
        if self.classes:
            return {" and ".join(self.classes): (values.index[values == 0], values.index[values == 1])}
        rising, ends = np.sort(values), {}
        for percent in percents:
            count = int(np.ceil(len(values) * percent / 100))
            low, high = values <= rising[count - 1], values >= rising[-count]
            # A value that reaches into both tails joins the one that has less besides.
            low, high = (low, high & ~low) if low.sum() <= high.sum() else (low & ~high, high)
            ends[f"{percent:g}%"] = values.index[low], values.index[high]
        return ends


def clusters(graph: GeoGraph, ranking: Ranking, column: str | None = None) -> tuple[str, pd.Series]:
    """What counts as one draw, in words, and its number for each node.

    By default: the finest parent area; else a neighbourhood, which is a patch of neighbouring sites that
    share the ranking's value. Where that value varies within most nodes' sites, a site.
    """
    if column is None and graph.levels and graph.sites[graph.levels[0]].nunique() >= FEWEST_PARENTS:
        column = graph.levels[0]
    site = graph.site_positions
    if column is not None:
        values = graph.column(column)
        codes = pd.factorize(values)[0]
        return str(values.name), pd.Series(np.where(codes < 0, -1 - site, codes), graph.index)
    value = ranking.values.groupby(site).agg(["min", "median", "max"]).reindex(range(len(graph.sites)))
    if not graph.placed or (value["min"] < value["max"]).iloc[site].mean() > 0.5:
        return "site", pd.Series(site, graph.index)
    xy, value = graph.sites[["x", "y"]].to_numpy(), value["median"].to_numpy()
    tree = KDTree(xy, leafsize=2)
    near = tree.query(xy, list(range(1, min(len(xy), 9) + 1)))[1]
    same = np.nonzero(value[near] == value[:, None])
    links = sparse.coo_array((np.ones(len(same[0])), (same[0], near[same])), shape=(len(xy),) * 2)
    patch = connected_components(links, directed=False)[1]
    block = np.argsort(tree.indices) * BLOCKS // len(xy)
    large = np.bincount(patch)[patch] > LARGEST_PATCH * len(xy)
    return "neighbourhood", pd.Series(np.where(large, -1 - block, patch)[site], graph.index)
