"""What is to be learned, and the part of it that one fold may see. Held-out labels stop here."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from kgml.analysis.splits import Fold
from kgml.base.errors import DataError, UsageError
from kgml.kg.graph import GeoGraph
from kgml.models.base import Labels, past_feature

TaskName = Literal["regression", "above-mean", "classification"]
Transform = Literal["log", "logged"]

LAGS = 3
MOST_CLASSES = 50
FEWEST_LABELS = 10


@dataclass(frozen=True)
class Task:
    name: TaskName = "regression"
    transform: Transform | None = None
    classes: tuple[str, ...] = ()
    """Of two, the second is the one whose probability is reported."""

    @classmethod
    def of(
        cls, target: pd.Series, name: TaskName | None = None, transform: Transform | None = None
    ) -> "Task":
        """The task for this target, or the reason why there is none."""
        values = target.dropna()
        numeric = pd.api.types.is_numeric_dtype(values)
        name = name or ("regression" if numeric else "classification")
        if len(values) < FEWEST_LABELS:
            raise DataError(f"Only {len(values)} nodes have a target, and learning needs {FEWEST_LABELS}.")
        if values.nunique() < 2:
            raise DataError(f"The target is {values.iloc[0]} everywhere, so there is nothing to learn.")
        if name == "classification":
            if transform:
                raise UsageError("Classes have no logarithm. Leave out --transform.")
            if values.nunique() > MOST_CLASSES:
                advice = "Use --task above-mean or regression." if numeric else "Choose another --measure."
                raise UsageError(
                    f"The target has {values.nunique():,} values: too many for classes. {advice}"
                )
            return cls(name, None, tuple(_class_names(values.drop_duplicates().sort_values())))
        if not numeric:
            raise UsageError(f"The target is text, such as {values.iloc[0]}. Use --task classification.")
        if not np.isfinite(values).all():
            raise DataError(f"The target is infinite at {values.index[~np.isfinite(values)][0]}.")
        if transform == "log" and (values <= 0).any():
            raise UsageError(
                f"{(values <= 0).sum():,} values of the target are zero or less, and have no logarithm. "
                "Leave out --transform log or, if they stand for no value, name them with --missing."
            )
        if transform == "logged" and values.abs().max() > 50:
            raise UsageError(
                f"The target reaches {values.max():,.0f}, so is no logarithm. Use --transform log."
            )
        return cls(name, transform, ("below", "above") if name == "above-mean" else ())

    @property
    def scale(self) -> str:
        """The scale that models work on, as scores name it."""
        return "class" if self.classes else "log" if self.transform else "original"

    @property
    def lead_metric(self) -> str:
        return "accuracy" if self.classes else "r2"

    def modelled(self, values: pd.Series) -> pd.Series:
        """From the target's units to the modelling scale."""
        return np.log(values) if self.transform == "log" and not self.classes else values

    def in_units(self, values: pd.Series) -> pd.Series:
        """Back again. From a logarithm this gives a median, not a mean."""
        return np.exp(values.clip(upper=300)) if self.transform == "log" else values

    def original(self, values: pd.Series) -> pd.Series:
        """From the target's units to amounts that are no logarithms."""
        return np.exp(values.clip(upper=300)) if self.transform == "logged" else values


def _class_names(values: pd.Series) -> pd.Series:
    return values.map("{:.15g}".format) if pd.api.types.is_numeric_dtype(values) else values.astype("str")


@dataclass(frozen=True, eq=False)
class View:
    """A problem as one fold sees it."""

    labels: Labels
    training_graph: GeoGraph
    graph: GeoGraph
    """The graph to predict on."""
    observed: pd.Series
    """The test's labels, encoded as `labels` are. For scoring, never for a model."""


@dataclass(frozen=True, eq=False)
class Problem:
    graph: GeoGraph
    target: pd.Series
    task: Task

    def view(self, fold: Fold) -> View:
        known = self.target[fold.roles.isin(["train", "validation"]).to_numpy()]
        encoded, amounts, threshold = self._encoded(known)
        groups = None if fold.groups is None else fold.groups.loc[known.index]
        train, validation = encoded.loc[fold.train], encoded.loc[fold.validation]
        labels = Labels(train, validation, self.task.classes, fold.split, groups, amounts, threshold)
        graph = self.graph
        # Where whole places are held out, they have no past to show, so none is learned from.
        if graph.kind == "panel" and fold.groups is None:
            graph = _with_past(graph, labels.known if amounts is None else amounts)
        observed = encoded.reindex(fold.test).dropna()
        return View(labels, graph.subgraph(fold.visible), graph.subgraph(fold.existing), observed)

    def with_features(self, features: pd.DataFrame) -> "Problem":
        return replace(self, graph=self.graph.with_features(features))

    def _encoded(self, known: pd.Series) -> tuple[pd.Series, pd.Series | None, float | None]:
        """Every label as models take it; for above-mean, the known amounts and their mean as well."""
        target = self.target.dropna()
        if self.task.name == "regression":
            return self.task.modelled(target), None, None
        if self.task.name == "classification":
            return (
                pd.Series(pd.Index(self.task.classes).get_indexer(_class_names(target)), target.index),
                None,
                None,
            )
        amounts = self.task.original(known)
        mean = float(amounts.mean())
        above = (self.task.original(target) > mean).astype(int)
        if amounts.min() > 0 and (self.task.transform or amounts.skew() > 0.5):
            return above, np.log(amounts), float(np.log(mean))
        return above, amounts, mean


def _with_past(graph: GeoGraph, known: pd.Series) -> GeoGraph:
    """A lag that reaches before the first period stops at it, and the first period itself gets its own mean.

    Left empty, they would be filled with the median of all periods, which a trend puts far from the truth.
    """
    period, periods = pd.factorize(graph.nodes["time"], sort=True)
    table = np.full((len(periods), len(graph.sites)), np.nan)
    table[period, graph.site_positions] = known.reindex(graph.index).to_numpy(dtype=float)
    last = pd.DataFrame(table).ffill()
    start = last.iloc[0].mean()
    past = {
        past_feature(lag): np.where(
            period > 0, last.to_numpy()[np.maximum(period - lag, 0), graph.site_positions], start
        )
        for lag in range(1, LAGS + 1)
    }
    return graph.with_features(graph.features.assign(**past))
