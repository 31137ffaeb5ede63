"""All that the ensemble knows of a node before any label, as one row of a matrix."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from kgml.kg.graph import GeoGraph
from kgml.models.base import BASE, LOCATION, NEIGHBOURS
from kgml.models.encoding import Encoder
from kgml.models.trend import LAGS, clock_feature

# Neighbours' features are averaged over one step along the edges, and over three.
HOPS = (1, 3)
# Of a wide table, only the columns that go most with the target are averaged.
MOST_SHARED = 48


@dataclass(frozen=True)
class Layout:
    """Where the blocks of columns lie. The first three are the `smooth` ones, which kernels compare."""

    own: int
    """The node's features, flags for their gaps, and its time."""
    pooled: int
    """Means over the nodes of its site."""
    shared: int
    """Means over its neighbours."""
    codes: int
    """After x and y: the site, then each level of parents. NaN where training never saw it."""
    placed: bool

    @property
    def smooth(self) -> slice:
        return slice(0, self.own + self.pooled + self.shared)

    @property
    def xy(self) -> slice:
        """In units of the spacing between sites. All zero without coordinates."""
        return slice(self.smooth.stop, self.smooth.stop + 2)

    @property
    def site(self) -> int:
        return self.xy.stop

    def anchors(self, rows: np.ndarray) -> np.ndarray:
        """Points that lie close if the nodes do: on the map, or else in the hierarchy."""
        if self.placed:
            return rows[:, self.xy].astype(float)
        codes = np.nan_to_num(rows[:, self.site : self.site + self.codes].astype(float))
        return codes[:, :1] / 2**24 + codes[:, 1:2] if self.codes > 1 else codes


@dataclass(frozen=True, eq=False)
class Own:
    """A node's own columns, standardised, with long tails drawn in by the inverse hyperbolic sine."""

    encoder: Encoder
    gaps: tuple[str, ...]
    """The features that are missing often enough to get a flag."""
    clock: str | None
    """The feature that holds the time; `BASE` if there is none and the time varies."""
    logged: bool
    """Whether the target is learned as its logarithm, and so its earlier values too."""
    scaling: np.ndarray
    """For each column: the median and spread under the sine, 0 for no sine, and the mean and spread after it."""

    @classmethod
    def fit(cls, graph: GeoGraph, at: np.ndarray, logged: bool) -> "Own":
        features, time = graph.features.iloc[at], graph.nodes["time"].iloc[at]
        encoder = Encoder.fit(features)
        gaps = tuple(name for name in encoder.numeric if 0.01 < features[name].isna().mean() < 0.99)
        clock = clock_feature(features, time) if time.nunique() > 1 else None
        own = cls(encoder, gaps, clock, logged, np.zeros(0))
        raw = own._raw(graph)[at]
        numeric = np.arange(raw.shape[1]) < len(encoder.numeric)
        low, median, high = np.nanquantile(raw, [0.25, 0.5, 0.75], axis=0).reshape(3, -1)
        spread = np.where(high > low, high - low, raw.std(axis=0))
        spread = np.where(numeric & ~own.linear & (np.ptp(raw, axis=0) > 0), spread, 0)
        drawn = _drawn_in(raw, median, spread)
        # Flags and classes keep their size, so that a rare one is not far from everything.
        scale = np.where(numeric | own.linear, np.nanstd(drawn, axis=0), 0.5)
        scale[np.nanmax(raw, axis=0) == np.nanmin(raw, axis=0)] = np.inf
        return replace(own, scaling=np.array([median, spread, np.nanmean(drawn, axis=0), scale]))

    @property
    def players(self) -> list[str]:
        return [*self.encoder.features, *self.gaps, *[BASE] * (self.clock == BASE)]

    @property
    def linear(self) -> np.ndarray:
        """Which columns hold time or the target's past. The target follows these in a straight line."""
        linear = np.array([name in (*LAGS, self.clock) for name in self.players], dtype=bool)
        linear[len(self.encoder.features) : len(self.encoder.features) + len(self.gaps)] = False
        return linear

    def columns(self, graph: GeoGraph) -> np.ndarray:
        median, spread, mean, scale = self.scaling
        return np.nan_to_num((_drawn_in(self._raw(graph), median, spread) - mean) / scale).astype(np.float32)

    def undrawn(self, columns: np.ndarray) -> np.ndarray:
        """The columns as straight functions of the features again."""
        _, spread, mean, scale = self.scaling
        bent, straight = spread > 0, columns.astype(float)
        straight[:, bent] = np.sinh(straight[:, bent] * scale[bent] + mean[bent])
        return straight

    def _raw(self, graph: GeoGraph) -> np.ndarray:
        features = graph.features
        lags = [name for name in LAGS if name in self.encoder.numeric and name in features]
        raw = self.encoder.raw(features.assign(**features[lags].ffill(axis=1)) if lags else features)
        if self.logged:
            past = np.isin(self.encoder.features, lags)
            raw[:, past] = np.log(np.where(raw[:, past] > 0, raw[:, past], 1))
        time = [graph.nodes[["time"]].to_numpy(dtype=float)] if self.clock == BASE else []
        return np.hstack([raw, features[list(self.gaps)].isna().to_numpy(dtype=float), *time])


def _drawn_in(raw: np.ndarray, median: np.ndarray, spread: np.ndarray) -> np.ndarray:
    drawn, bent = raw - median, spread > 0
    drawn[:, bent] = np.arcsinh(drawn[:, bent] / spread[bent])
    return drawn


@dataclass(frozen=True, eq=False)
class Design:
    own: Own
    pooled: np.ndarray
    """The own columns that are averaged over the node's site, because they vary within sites."""
    shared: np.ndarray
    """Those that are averaged over its neighbours."""
    spread: np.ndarray
    """What brings each of the averages to about unit variance."""
    frame: tuple[float, ...]
    """The centre and the spacing of the sites, in metres, if they have coordinates."""
    levels: tuple[str, ...]
    places: tuple[pd.Series, ...]
    """The ids of the training sites and of their parents at each level, in the hierarchy's order."""

    @classmethod
    def fit(cls, graph: GeoGraph, nodes: pd.Index, target: np.ndarray, logged: bool) -> "Design":
        at = graph.index.get_indexer(nodes)
        own = Own.fit(graph, at, logged)
        columns = own.columns(graph)
        strength = np.abs(columns[at].T @ (target - target.mean(axis=0))).sum(axis=1)
        ranked = np.argsort(-strength, kind="stable")
        usable = np.isfinite(own.scaling[3]) & np.array(
            [name != own.clock for name in own.players], dtype=bool
        )
        ranked = ranked[usable[ranked]][:MOST_SHARED]
        topology = graph.topology
        within = (columns - (topology.pooling() @ columns)[topology.vertex])[at]
        pooled = np.sort(ranked[(within.var(axis=0) > 0.05 * columns[at].var(axis=0))[ranked]])
        shared = np.sort(ranked[: None if len(graph.edges) else 0])
        spread = np.maximum(_averaged(graph, columns, pooled, shared, at).std(axis=0), 0.3)

        sites = graph.sites.iloc[np.unique(graph.site_positions[at])]
        levels = tuple(level for level in graph.levels if 1 < sites[level].nunique() < len(sites))
        sites = sites.sort_values(list(levels[::-1]), kind="stable") if levels else sites
        ids = (sites.index, *(sites[level].dropna() for level in levels))
        places = tuple(pd.Series(column.astype("str").unique(), name="id") for column in ids)
        return cls(own, pooled, shared, spread, _frame(sites[["x", "y"]].dropna().to_numpy()), levels, places)

    @cached_property
    def layout(self) -> Layout:
        shared = len(HOPS) * len(self.shared)
        return Layout(len(self.own.players), len(self.pooled), shared, len(self.places), bool(self.frame))

    @property
    def players(self) -> list[str]:
        """For each column, what an explanation credits."""
        layout = self.layout
        return [
            *self.own.players,
            *[NEIGHBOURS] * (layout.pooled + layout.shared),
            *[LOCATION] * (2 + layout.codes),
        ]

    def rows(self, graph: GeoGraph, nodes: pd.Index) -> np.ndarray:
        at = graph.index.get_indexer(nodes)
        columns = self.own.columns(graph)
        xy = (graph.xy[at] - self.frame[:2]) / self.frame[2] if self.frame else np.zeros((len(at), 2))
        blocks = [columns[at], _averaged(graph, columns, self.pooled, self.shared, at) / self.spread]
        blocks.append(np.nan_to_num(xy))
        parents = graph.sites.reindex(columns=list(self.levels)).iloc[graph.site_positions[at]]
        for known, ids in zip(self.places, (parents.index, *(parents[n] for n in self.levels)), strict=True):
            code = pd.Index(known).get_indexer(ids.astype("str"))
            blocks.append(np.where(code < 0, np.nan, code)[:, None])
        return np.hstack(blocks, dtype=np.float32)


def _averaged(
    graph: GeoGraph, columns: np.ndarray, pooled: np.ndarray, shared: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """Means over the site of each node `at`, then around it for each of `HOPS`. An island stands for itself."""
    topology = graph.topology
    weights, vertex = topology.standardised().astype(np.float32), topology.vertex[at]
    alone = (weights.sum(axis=1) == 0)[:, None]
    means = topology.pooling().astype(np.float32) @ columns
    means, blocks = means[:, shared], [means[vertex][:, pooled]]
    for hop in range(1, max(HOPS) + 1):
        means = np.where(alone, means, weights @ means)
        if hop in HOPS:
            blocks.append(means[vertex])
    return np.hstack(blocks)


def _frame(xy: np.ndarray) -> tuple[float, ...]:
    xy = np.unique(xy, axis=0)
    if len(xy) < 2:
        return ()
    distance, _ = KDTree(xy).query(xy[:: 1 + len(xy) // 5000], [min(5, len(xy))])
    return (*np.median(xy, axis=0).tolist(), float(np.median(distance)))
