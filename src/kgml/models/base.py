"""What a model is given, and what it must give back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from kgml.base.settings import Settings
from kgml.kg.graph import GeoGraph

# The one column of a regression's predictions.
VALUE = "value"

# Columns of `contributions` that are no features.
BASE = "(base)"
LOCATION = "(location)"
NEIGHBOURS = "(neighbours)"
HISTORY = "(earlier targets)"


def past_feature(lag: int) -> str:
    """The feature that holds, in a panel, the area's last known label as of `lag` periods before."""
    return f"(target {lag} before)"


@dataclass(frozen=True, eq=False)
class Labels:
    """The only labels that a model may know, by node id, in the graph's order.

    Values are floats on the modelling scale or, when classifying, positions in `classes`. A class may be
    absent from them.
    """

    train: pd.Series
    validation: pd.Series
    """Held out from `train` as the test is from both; it may be empty. For early stopping and other
    choices. A model may learn from it as well."""
    classes: tuple[str, ...] = ()
    split: str = "random"
    """How the nodes to predict stand to these: "random", "holdout", "grouped", "blocks" or "temporal"."""
    groups: pd.Series | None = None
    """For each labelled node, the site, parent or block that is held out as one. None: single nodes."""
    amounts: pd.Series | None = None
    """For above-mean: the known nodes' target itself, as a logarithm if it is positive and skewed."""
    threshold: float | None = None
    """For above-mean: the second class is where `amounts` exceeds this."""

    @cached_property
    def known(self) -> pd.Series:
        """Training and validation labels together."""
        return pd.concat([self.train, self.validation]).sort_index()

    @property
    def outputs(self) -> tuple[str, ...]:
        """The columns of a prediction."""
        return self.classes or (VALUE,)


@dataclass(frozen=True)
class Context:
    """The seed of a fit, and what it may run on."""

    seed: int = 0
    threads: int = 1
    device: str = "cpu"


class Fitted(Protocol):
    """A frozen dataclass that `kgml.base.storage` can save. It owns its imputation and scaling."""

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        """A row per node, in the order given: `VALUE`, or the probability of each class.

        `graph` is any graph with the features and the CRS of the one it was fitted on. A node's own label
        is never looked up, even if the node was in training.
        """


class Model(Settings):
    """A model's settings: fields with defaults, which `--set name.field=value` changes."""

    fitted: ClassVar[type]
    """The class of what `fit` returns."""
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {}
    """The values of each setting that `--tune` tries."""

    def refusal(self, graph: GeoGraph, *, classifying: bool) -> str | None:
        """Why this model cannot do the job, as in "needs coordinates"; None if it can."""
        return None

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> Fitted:
        raise NotImplementedError


def predictions(values: np.ndarray, nodes: pd.Index, outputs: tuple[str, ...]) -> pd.DataFrame:
    """What `predict` returns, from a vector or a matrix with a column per output."""
    return pd.DataFrame(np.asarray(values, dtype=float).reshape(len(nodes), len(outputs)), nodes, outputs)


@runtime_checkable
class HasContributions(Protocol):
    """Trait "contributions": exact Shapley values."""

    def contributions(self, graph: GeoGraph, nodes: pd.Index, output: str) -> pd.DataFrame:
        """Columns `BASE` and each feature, and `LOCATION` or `NEIGHBOURS` if the model uses them.

        A row sums to the prediction or, when classifying, to the class's score on `contribution_scale`.
        """

    @property
    def contribution_scale(self) -> str:
        """ "target" (the modelling scale), "probability" or "log-odds"."""


@runtime_checkable
class HasCoefficients(Protocol):
    """Trait "coefficients"."""

    def coefficients(self) -> pd.DataFrame:
        """A row per term, in the features' own units.

        Columns term, feature, value, se and p; direct, indirect and total for a lag model; note.
        """


@runtime_checkable
class HasLocalCoefficients(Protocol):
    """Trait "local-coefficients"."""

    def local_coefficients(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        """A row per node and term. Columns node, term, feature, value, se and local_r2."""


@runtime_checkable
class HasHistory(Protocol):
    """A model that is trained in epochs or rounds."""

    @property
    def history(self) -> pd.DataFrame:
        """Columns epoch, train_loss and validation_loss; both accuracies too when classifying."""


@runtime_checkable
class HasSummary(Protocol):
    """A model with facts of its own to report."""

    def summary(self) -> Mapping[str, float | str]:
        """Such as bandwidth, AICc or epochs. The key "warning" is shown to the user."""
