"""A spatio-temporal graph convolutional network, over a grid of cells: one for each site and period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn

from kgml.kg.graph import GeoGraph, Topology
from kgml.models.base import HISTORY, Labels, past_feature
from kgml.models.gnn.inputs import Layout
from kgml.models.gnn.layers import Dense, Elementwise, GatedTemporal, Sage
from kgml.models.gnn.links import Links, Messages
from kgml.models.gnn.model import FittedNetwork, NetworkModel

_BIN_YEARS = (1 / 12, 1 / 4, 1 / 2, 1.0, 2.0, 5.0, 10.0)
_MOST_BINS = 16
# What a label keeps of its weight in a site's running mean, from one period to the next.
_FADE = 0.75
# Labels that a site's own effect needs before it counts for half.
_PRIOR = 0.1


def _binned(time: pd.Series, bin_years: float) -> np.ndarray:
    years = time.to_numpy(dtype=float)
    return (np.floor(years / bin_years) + 0.5) * bin_years if bin_years else years


@dataclass(frozen=True, eq=False)
class Past:
    """The known labels, in standard deviations or as shares of classes, apart from each period's level."""

    times: np.ndarray
    levels: np.ndarray
    """A row for each of `times`."""
    drift: np.ndarray
    """The level's recent change in a year."""
    cells: pd.DataFrame
    """Columns site and time."""
    offsets: np.ndarray
    """For each of `cells`, its mean label less its period's level."""

    @classmethod
    def of(cls, values: pd.DataFrame, site: pd.Series, time: np.ndarray, trend: int, sales: bool) -> "Past":
        means = values.groupby([site.astype("str"), pd.Series(time, values.index, name="time")]).mean()
        cells, y = means.index.to_frame(index=False), means.to_numpy()
        period, times = pd.factorize(cells["time"].to_numpy(), sort=True)
        place = pd.factorize(cells["site"])[0]
        # Effects of periods and of sites in turn, so that a change in which sites are known moves no level.
        effects = np.zeros_like(y)
        for _ in range(20):
            levels = _means(y - effects, period, 0.0)
            effects = _means(y - levels[period], place, _PRIOR)[place]
        if sales and len(times) > 2:
            levels = _steadied(levels, times, np.bincount(period), (y - levels[period]).var(0))
        first = max(len(times) - 1 - trend, 0)
        drift = (levels[-1] - levels[first]) / (times[-1] - times[first] or 1.0)
        return cls(times, levels, drift, cells, y - levels[period])

    def level(self, times: np.ndarray) -> np.ndarray:
        known = np.column_stack([np.interp(times, self.times, level) for level in self.levels.T])
        return known + np.maximum(times - self.times[-1], 0)[:, None] * self.drift

    def before(self, times: np.ndarray, sites: pd.Index) -> np.ndarray:
        """Periods x sites x columns, each from strictly earlier labels.

        The columns are their fading mean, the last period's departure from it, and how many it rests on.
        """
        place = sites.get_indexer(self.cells["site"])
        here = place >= 0
        seen = np.zeros((len(times) + 1, len(sites), self.offsets.shape[1] + 1))
        period = np.searchsorted(times, self.cells["time"].to_numpy()[here]) + 1
        seen[period, place[here]] = np.column_stack([self.offsets[here], np.ones(here.sum())])
        totals = seen[:-1].copy()
        for now in range(1, len(times)):
            totals[now] += _FADE * totals[now - 1]
        mean = totals[..., :-1] / (totals[..., -1:] + _PRIOR / 10)
        last = seen[:-1, :, :-1] - mean * seen[:-1, :, -1:]
        return np.concatenate([mean, last, totals[..., -1:] * (1 - _FADE)], axis=2)


def _means(values: np.ndarray, group: np.ndarray, prior: float) -> np.ndarray:
    return np.column_stack([np.bincount(group, column) / (np.bincount(group) + prior) for column in values.T])


def _steadied(levels: np.ndarray, times: np.ndarray, counts: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Levels drawn towards a straight line, as far as the chance mix of each period's sales explains them."""
    slope, middle = np.polyfit(times - times.mean(), levels, 1, w=np.sqrt(counts))
    line = middle + (times - times.mean())[:, None] * slope
    chance = variance / counts[:, None]
    real = np.maximum(np.average((levels - line) ** 2 - chance, axis=0, weights=counts), 1e-12)
    return line + (levels - line) * real / (real + chance)


def _filled(graph: GeoGraph, earliest: pd.DataFrame) -> pd.DataFrame:
    """The features, with each gap taken from the site's earliest value.

    An indicator that is first published late would otherwise reach the later taps of a temporal
    convolution only in the forecast, where their weights were never trained on it.
    """
    first = earliest.reindex(graph.sites.index).iloc[graph.site_positions].set_axis(graph.index)
    columns = graph.features.columns.intersection(first.columns)
    return graph.features.assign(
        **{name: graph.features[name].astype(first[name].dtype).fillna(first[name]) for name in columns}
    )


class _Blocks(nn.Module):
    """Blocks of time, space and time, and a straight path from a cell's own inputs."""

    def __init__(self, model: "STGCN", inputs: int, outputs: int, random: np.random.Generator) -> None:
        super().__init__()
        units, self.activation = model.units, model.activate
        self.first = nn.ModuleList(
            GatedTemporal(units if block else inputs, units, random, model.kernel)
            for block in range(model.layers)
        )
        self.space = nn.ModuleList(Sage(units, units, random) for _ in self.first)
        self.second = nn.ModuleList(GatedTemporal(units, units, random, model.kernel) for _ in self.first)
        self.readout, self.straight = Dense(units, outputs, random), Dense(inputs, outputs, random)
        # Training starts from each period's level.
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.straight.weight)

    def forward(self, x: Tensor, steps: Sequence[Messages], drop: Elementwise) -> Tensor:
        rounds, hidden = iter(steps), x
        for first, space, second in zip(self.first, self.space, self.second, strict=True):
            hidden = drop(second(self.activation(space(first(hidden, rounds), rounds)), rounds))
        return self.readout(hidden) + self.straight(x[: len(hidden)])


@dataclass(frozen=True, eq=False)
class FittedOverTime(FittedNetwork):
    settings: "STGCN"
    bin_years: float
    """Zero for a panel, which has periods of its own."""
    past: Past
    earliest: pd.DataFrame
    """By site, the first value in training of each feature that a panel has gaps in."""

    def layout(self, graph: GeoGraph) -> Layout:
        time = _binned(graph.nodes["time"], self.bin_years)
        times, sites = np.union1d(time, self.past.times), graph.sites.index
        period = np.searchsorted(times, time)
        cells = np.arange(len(times) * len(sites)).reshape(len(times), len(sites))
        vertex = cells[period, graph.site_positions]

        own, average = self.scaler(_filled(graph, self.earliest)), self.scaler.average
        pooling = Topology(vertex, pd.RangeIndex(cells.size), sparse.csr_array((0, 0))).pooling()
        # A cell with no node shows the site as it last was or, before that, an average one.
        latest = np.maximum.accumulate(np.where(np.isin(cells, vertex), cells, -1), axis=0).ravel()
        features = np.vstack([pooling @ own, average])[latest]

        level, earlier = self.past.level(times), self.past.before(times, sites)
        if len(self.outputs) > 1:  # No level is added to a logit, so the network must see it.
            earlier[..., : level.shape[1]] += level[:, None]
        earlier = earlier.reshape(cells.size, -1)

        lags = np.maximum(np.arange(len(times))[:, None] - np.arange(self.settings.kernel), 0)
        over_time = Links.picking(cells[lags].transpose(0, 2, 1).reshape(cells.size, -1))
        weights = graph.site_topology.weights
        over_space = Links.of(sparse.kron(sparse.eye_array(len(times)), weights, format="csr")).averaging()
        over_space = replace(over_space, edge=over_space.edge % max(len(over_space.edge) // len(times), 1))
        return Layout(
            own,
            vertex,
            np.hstack([features, earlier], dtype=np.float32),
            (over_time, over_space, over_time) * self.settings.layers,
            sites,
            cells.ravel() % len(sites),
            (*self.scaler.encoder.features, *[HISTORY] * earlier.shape[1]),
            np.pad(average, (0, earlier.shape[1])),
            self.centre + self.spread * level[period, 0],
        )


class STGCN(NetworkModel):
    """Gated temporal convolution, graph convolution, gated temporal convolution (Yu, Yin and Zhu).

    It is causal: a cell reads features up to its own period, and labels strictly before it. A regression
    learns the departure from each period's level, and that level goes on at its recent pace. Where whole
    places are held out they have no past, so no site's is read.
    """

    fitted: ClassVar[type] = FittedOverTime
    reads_labels: ClassVar[bool] = True
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "units": (16, 32),
        "kernel": (2, 3, 4),
        "trend": (3, 10),
    }

    layers: int = Field(1, ge=1, le=4, description="Blocks of three convolutions")
    units: int = Field(16, ge=1, le=4096, description="Hidden units")
    dropout: float = Field(0.0, ge=0, lt=1, description="Share of each block's outputs dropped")
    decay: float = Field(1e-4, ge=0, allow_inf_nan=False, description="L2 penalty, as Adam's weight decay")
    epochs: int = Field(200, ge=1, description="The most epochs")
    patience: int = Field(20, ge=0, description="Epochs with no gain before stopping; 0 never stops early")
    kernel: int = Field(3, ge=1, le=24, description="Periods that a temporal convolution spans")
    trend: int = Field(3, ge=0, description="Periods over which the level's pace is measured; 0 holds it")
    bin_years: float | None = Field(
        None,
        ge=1 / 366,
        allow_inf_nan=False,
        description="A period of sales. Default: so as to give 16 or fewer",
    )

    def body(self, inputs: int, outputs: int, random: np.random.Generator) -> nn.Module:
        return _Blocks(self, inputs, outputs, random)

    def refusal(self, graph: GeoGraph, *, classifying: bool) -> str | None:
        time = graph.nodes["time"]
        if graph.kind == "areas" or time.isna().any() or time.nunique() < 2:
            return "needs a panel, as from --period all, or sales with dates"
        if graph.rule.among_nodes:
            return "needs edges between sites, not --edges knn"
        return super().refusal(graph, classifying=classifying)

    def untrained(self, graph: GeoGraph, labels: Labels, **more: Any) -> FittedNetwork:
        known = labels.known if labels.amounts is None else labels.amounts
        nodes = graph.nodes.loc[known.index]
        bin_years = 0.0
        if graph.kind == "records":
            few = (
                years for years in _BIN_YEARS if len(np.unique(_binned(nodes["time"], years))) <= _MOST_BINS
            )
            bin_years = self.bin_years or next(few, _BIN_YEARS[-1])
        if labels.classes and labels.amounts is None:
            values = pd.DataFrame(np.eye(len(labels.classes))[known.to_numpy()], known.index)
        else:
            taught = known.loc[labels.train.index]
            values = ((known - taught.mean()) / (taught.std(ddof=0) or 1.0)).to_frame()
        past = Past.of(
            values, nodes["site"], _binned(nodes["time"], bin_years), self.trend, graph.kind == "records"
        )
        if labels.groups is not None:
            past = replace(past, cells=past.cells[:0], offsets=past.offsets[:0])
        # The lagged targets of a panel repeat `past`, with the trend left in.
        lags = [past_feature(lag) for lag in range(1, len(graph.features.columns) + 1)]
        plain = graph.with_features(graph.features.drop(columns=lags, errors="ignore"))
        gappy = plain.features.loc[:, plain.features.isna().any() & (graph.kind == "panel")]
        gappy = gappy.astype(dict.fromkeys(gappy.select_dtypes("category"), "str"))
        earliest = (
            gappy.iloc[graph.nodes["time"].argsort()].groupby(graph.nodes["site"].astype("str")).first()
        )
        plain = plain.with_features(_filled(plain, earliest))
        return super().untrained(plain, labels, bin_years=bin_years, past=past, earliest=earliest)
