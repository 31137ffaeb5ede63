"""The question put to an explainer, and its answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import pandas as pd

from kgml.base.settings import Settings
from kgml.kg.graph import GeoGraph
from kgml.models.base import Context, Fitted, Labels


@dataclass(frozen=True, eq=False)
class Case:
    """One fitted model, and the nodes whose predictions it is to explain."""

    fitted: Fitted
    graph: GeoGraph
    nodes: pd.Index
    labels: Labels
    """What the model was fitted on."""
    observed: pd.Series
    """The labels of those of `nodes` that were held out from it, as `labels` encodes them."""
    output: str
    """The column of the prediction to explain: `VALUE`, or a class."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """Values per feature, per node and feature, or those with a subgraph around each node."""

    quantity: str
    """What a value is, in a few words: "Shapley value", "gradient x input", "feature mask"."""
    scale: str
    """ "target" (the modelling scale), "log-odds", "probability", "mask" (0 to 1, unsigned), or another."""
    values: pd.DataFrame
    """Columns node (unless global), feature and value. Further ones as the method has them:
    neighbours (what the same feature of other nodes adds), term, se, sd, at (a point on a curve)."""
    base: pd.Series | None = None
    """By node, where values add up: the prediction is this plus the node's `value` and `neighbours`."""
    edges: pd.DataFrame | None = None
    """Columns node (the one explained), focal, neighbour, value, and top_feature of the neighbour."""
    checks: Mapping[str, float] = field(default_factory=dict)
    """How far to trust it: fidelity, agreement over seeds, the deletion test."""

    @property
    def local(self) -> bool:
        return "node" in self.values


class Explainer(Settings):
    """An explainer's settings: fields with defaults, which `--set name.field=value` changes."""

    whole_model: ClassVar[bool] = False
    """Whether it describes the model fitted on all labels, in place of each fold's held-out predictions."""

    def explain(self, case: Case, context: Context) -> Explanation:
        raise NotImplementedError
