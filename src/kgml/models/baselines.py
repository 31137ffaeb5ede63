"""What any model worth its name must beat."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from kgml.kg.graph import GeoGraph
from kgml.models.base import VALUE, Context, Labels, Model, predictions


def _indicators(labels: Labels) -> pd.DataFrame:
    """The known labels with a column per output, so that a mean of rows is a prediction."""
    known = labels.known
    values = np.eye(len(labels.classes))[known.to_numpy()] if labels.classes else known.to_numpy()
    return predictions(values, known.index, labels.outputs)


@dataclass(frozen=True, eq=False)
class FittedMean:
    mean: pd.Series

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        return predictions(np.tile(self.mean, (len(nodes), 1)), nodes, tuple(self.mean.index))


class Mean(Model):
    fitted: ClassVar[type] = FittedMean

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedMean:
        return FittedMean(_indicators(labels).mean())


@dataclass(frozen=True, eq=False)
class FittedNeighbourMean:
    known: pd.DataFrame

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        # In a panel these are the neighbours in every period, as a forecast has none in its own.
        topology = graph.site_topology
        labels = self.known.reindex(graph.index)
        own = np.column_stack([labels.fillna(0.0), labels.iloc[:, 0].notna()]).astype(float)
        totals = np.zeros((len(topology.ids), own.shape[1]))
        np.add.at(totals, topology.vertex, own)
        means = totals / np.maximum(totals[:, -1:], 1)
        rows = graph.index.get_indexer(nodes)
        at = topology.vertex[rows]
        others = totals[at] - own[rows]
        around = (topology.weights @ means)[at]
        pooled = np.where(others[:, -1:] > 0, others, around)
        weight = pooled[:, -1:]
        values = np.where(weight > 0, pooled[:, :-1] / np.where(weight > 0, weight, 1), self.known.mean())
        return predictions(values, nodes, tuple(self.known.columns))


class NeighbourMean(Model):
    """The mean of the other known labels at a node's own site, else at its neighbours, else anywhere."""

    fitted: ClassVar[type] = FittedNeighbourMean

    def refusal(self, graph: GeoGraph, *, classifying: bool) -> str | None:
        return None if len(graph.edges) else "needs edges"

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedNeighbourMean:
        return FittedNeighbourMean(_indicators(labels))


@dataclass(frozen=True, eq=False)
class FittedLastValue:
    offsets: pd.DataFrame
    """Columns site, time and offset: the mean of the site's last values, less the national level of each."""
    times: np.ndarray
    levels: np.ndarray
    drift: float

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        asked = graph.nodes.loc[nodes, ["site", "time"]].astype({"site": "str"}).sort_values("time")
        found = pd.merge_asof(asked, self.offsets, on="time", by="site", allow_exact_matches=False)
        time = asked["time"].to_numpy()
        level = np.interp(time, self.times, self.levels) + self.drift * np.maximum(time - self.times[-1], 0)
        values = pd.Series(level + found["offset"].fillna(0.0).to_numpy(), asked.index)
        return values.loc[nodes].astype(float).to_frame(VALUE)


class LastValue(Model):
    """The mean of an area's last `window` values, moved by the national trend.

    The national level is chained from the areas known in consecutive periods, and goes on at its mean
    pace over the last `trend` periods.
    """

    fitted: ClassVar[type] = FittedLastValue
    search: ClassVar = {"window": (1, 2, 3, 5), "trend": (1, 3, 5, 10)}

    window: int = Field(default=1, ge=1)
    trend: int = Field(default=3, ge=1)

    def refusal(self, graph: GeoGraph, *, classifying: bool) -> str | None:
        if graph.kind != "panel":
            return "needs a panel, as from --period all"
        return "is for regression only" if classifying else None

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedLastValue:
        rows = graph.nodes.loc[labels.known.index, ["site", "time"]].assign(label=labels.known)
        table = rows.pivot(index="time", columns="site", values="label")
        levels = table.diff().mean(axis=1).fillna(0.0).cumsum()
        levels += table.sub(levels, axis=0).stack().mean()
        rows = rows.astype({"site": "str"}).sort_values("time", ignore_index=True)
        offset = (rows["label"] - rows["time"].map(levels)).groupby(rows["site"])
        rows["offset"] = offset.rolling(self.window, min_periods=1).mean().droplevel(0)
        recent = levels.iloc[-self.trend - 1 :]
        drift = (recent.iloc[-1] - recent.iloc[0]) / (recent.index[-1] - recent.index[0] or 1)
        return FittedLastValue(
            rows.drop(columns="label"), levels.index.to_numpy(), levels.to_numpy(), float(drift)
        )
