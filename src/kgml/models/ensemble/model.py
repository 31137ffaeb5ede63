"""The ensemble: its settings, how its members are fitted and blended, and what it gives back."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from kgml.kg.graph import GeoGraph
from kgml.models import shapley
from kgml.models.base import BASE, LOCATION, NEIGHBOURS, Context, Labels, Model, predictions
from kgml.models.ensemble.design import Design
from kgml.models.ensemble.holding import Holding, Nearby
from kgml.models.ensemble.kernel import Kernel
from kgml.models.ensemble.likelihood import learn
from kgml.models.ensemble.members import Boosted, Line, Sample, blend
from kgml.models.ensemble.process import Evidence, Process
from kgml.models.ensemble.target import Link, is_logged, regressands
from kgml.models.ensemble.threads import mapped, serial_algebra
from kgml.models.trend import LAGS

# The members, and their shares where the data say nothing.
USUAL_SHARES = {"process": 0.45, "corrected process": 0.3, "trees": 0.15, "line": 0.1}
# The most rows that the trees and the line learn from.
MOST_ROWS = 100_000
# Learning rates of the trees, and of those that correct the process.
RATE, CORRECTING_RATE = 0.1, 0.05
# Shapley values are measured from this many training rows.
BACKGROUND = 128
# The kernel values that explaining every node of the graph may take, and the limit on pairs of orders.
EXPLAINING, MOST_PAIRS = 4e9, 16
BATCH = 4096


@dataclass(frozen=True, eq=False)
class Blend:
    """The members, as a function from the design's rows (and last, the neighbours' mean label) to scores."""

    design: Design
    trend: Line
    """On time and the target's past. The members learn what it leaves, in units of `scale`."""
    scale: float
    process: Process
    corrections: Boosted
    trees: Boosted
    line: Line
    shares: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        process, corrected, trees, line = self.shares
        total = line * self.line(_straight(self.design, rows))
        if trees:
            total += trees * self.trees(_splittable(self.design, rows))
        if process or corrected:
            kriged = self.process.predict(rows)
            total += (process + corrected) * kriged
            if corrected:
                total += corrected * self.corrections(_splittable(self.design, rows, kriged))
        return self.trend(_timely(self.design, rows)) + self.scale * total


def _timely(design: Design, rows: np.ndarray) -> np.ndarray:
    return rows[:, np.flatnonzero(design.own.linear)]


def _straight(design: Design, rows: np.ndarray) -> np.ndarray:
    layout = design.layout
    return np.hstack([design.own.undrawn(rows[:, : layout.own]), rows[:, layout.own : layout.smooth.stop]])


def _splittable(design: Design, rows: np.ndarray, *more: np.ndarray) -> np.ndarray:
    return np.hstack([rows[:, : design.layout.site], rows[:, -1:], *more], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class FittedEnsemble:
    blend: Blend
    nearby: Nearby
    link: Link
    outputs: tuple[str, ...]
    background: np.ndarray
    pairs: int
    """Of orders in which Shapley values are sampled."""
    context: Context

    @property
    def contribution_scale(self) -> str:
        return "target" if len(self.outputs) == 1 else "probability"

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        return predictions(self._values(self._rows(graph, nodes).astype(float)), nodes, self.outputs)

    def contributions(self, graph: GeoGraph, nodes: pd.Index, output: str) -> pd.DataFrame:
        """Sampled Shapley values, against the training rows.

        `NEIGHBOURS` is the features of other nodes and the labels along the edges. `LOCATION` is the place
        itself, with all that the labels around it and in its parent areas say about it.
        """
        column = self.outputs.index(output)
        players = [*self.blend.design.players, NEIGHBOURS]
        table = shapley.sampled(
            lambda rows: self._values(rows)[:, column],
            self._rows(graph, nodes),
            players,
            self.background,
            self.pairs,
            self.context.seed,
        )
        table[BASE] += self.predict(graph, nodes)[output].to_numpy() - table.sum(axis=1)
        features = dict.fromkeys(self.blend.design.own.encoder.features)
        return table[[BASE, *features, LOCATION, NEIGHBOURS]].set_axis(nodes)

    def summary(self) -> dict[str, float | str]:
        shares = zip(USUAL_SHARES, self.blend.shares.round(2).tolist(), strict=True)
        process = self.blend.process
        sizes = {"units": len(process.units), "tiles": len(process.starts) - 1}
        return {f"share of {name}": share for name, share in shares} | sizes

    def _rows(self, graph: GeoGraph, nodes: pd.Index) -> np.ndarray:
        return np.hstack(
            [self.blend.design.rows(graph, nodes), self.nearby.at(graph, nodes)[:, None]], dtype="f"
        )

    def _values(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, len(self.outputs)))
        threads = self.context.threads
        batches = np.array_split(rows, min(len(rows), threads * (1 + len(rows) // (BATCH * threads))))
        with serial_algebra():
            return self.link(np.vstack(mapped(self.blend, batches, threads)))


class Ensemble(Model):
    """It needs no tuning: the settings only trade time for accuracy."""

    steps: int = Field(80, ge=0)
    """In which the kernel's settings are learned."""
    exact: int = Field(6500, ge=100, le=20_000)
    """The most units that are solved as one; more are cut into tiles."""
    units: int = Field(4000, ge=1)
    """The nodes of a site are merged until there are this many units, or one to a site."""
    rounds: int = Field(400, ge=0)
    """Of boosting, at most."""
    orders: int | None = Field(None, ge=1, le=BACKGROUND)
    """Pairs of orders in which Shapley values are sampled. Default: by the size of the graph."""

    fitted: ClassVar[type] = FittedEnsemble

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedEnsemble:
        with serial_algebra():
            return self._fit(graph, _with_a_past(graph, labels), context)

    def _fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedEnsemble:
        random = np.random.default_rng(context.seed)
        nodes, target, holding = labels.known.index, regressands(labels), Holding.of(graph, labels)
        design = Design.fit(graph, nodes, target, is_logged(labels))
        rows = design.rows(graph, nodes)
        trend = Line.fit(_timely(design, rows), target, (1e-4,))[0]
        expected = trend(_timely(design, rows))
        scale = float((target - expected).std()) or 1.0
        rest = (target - expected) / scale

        # The members are compared on `asked`. The trees and the line also learn from earlier rows.
        used = np.sort(
            np.lexsort((random.random(len(rows)), -holding.keys * (holding.kind == "future")))[:MOST_ROWS]
        )
        asked = np.intersect1d(used, holding.predictable)
        judged = np.searchsorted(used, asked)
        weights, folds = _weights(design, rows, holding), holding.folds(random)

        def sample(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> Sample:
            return Sample(x, y, weights[at] / weights[at].mean(), folds[at])

        line, by_line = Line.chosen(sample(_straight(design, rows[used]), rest[used], used))
        unexplained = (rest - line(_straight(design, rows)))[:, -1]
        nearby, around = Nearby.fit(graph, nodes, unexplained, holding)

        kernel = learn(Kernel.initial(design.layout, rows), rows, rest, self.steps, context.seed)
        evidence = Evidence.gather(kernel, rows, rest, holding, self.units)
        process, kriged = evidence.condition(asked, self.exact, context.threads)

        rows = np.hstack([rows, around[:, None]], dtype=np.float32)
        jobs = [
            (sample(_splittable(design, rows[asked], kriged), rest[asked] - kriged, asked), CORRECTING_RATE),
            (sample(_splittable(design, rows[used]), rest[used], used), RATE),
        ]
        (corrections, corrected), (trees, by_trees) = mapped(
            lambda job: Boosted.fit(job[0], self.rounds, job[1], context.seed), jobs, context.threads
        )
        held = [kriged, kriged + corrected, by_trees[judged], by_line[judged]]
        shares = blend(held, rest[asked], weights[asked], np.array(list(USUAL_SHARES.values())))
        scores = expected[asked] + scale * np.tensordot(shares, held, 1)

        members = Blend(design, trend, scale, process, corrections, trees, line, shares)
        background = rows[random.permutation(asked)[:BACKGROUND]]
        each = 2 * len(set(design.players)) * max(process.tile_size, 1000) * len(graph)
        pairs = self.orders or int(np.clip(EXPLAINING / each, 1, MOST_PAIRS))
        link = Link.fit(labels, scores, asked)
        return FittedEnsemble(members, nearby, link, labels.outputs, background, pairs, context)


def _with_a_past(graph: GeoGraph, labels: Labels) -> Labels:
    """Without a panel's first period, whose nodes are unlike all later ones in having no earlier label."""
    time = graph.nodes["time"].loc[labels.known.index]
    later = time.index[time > time.min()]
    if LAGS[0] not in graph.features or time.nunique() < 3 or len(later) < 30:
        return labels
    return replace(labels, train=labels.known.loc[later], validation=labels.validation.iloc[:0])


def _weights(design: Design, rows: np.ndarray, holding: Holding) -> np.ndarray:
    """Where whole sites are held out, the nodes of one share their error, and so count for less."""
    site = rows[:, design.layout.site].astype(int)
    weights = np.bincount(site)[site] ** (-0.5 if holding.kind == "group" else 0.0)
    return weights / weights.mean()
