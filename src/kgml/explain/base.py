"""The question put to an explainer, and its answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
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

    def predict(self, features: pd.DataFrame | None = None, nodes: pd.Index | None = None) -> pd.Series:
        """The output at the case's nodes, or others, if the graph had these features."""
        graph = self.graph if features is None else self.graph.with_features(features)
        return self.fitted.predict(graph, self.nodes if nodes is None else nodes)[self.output]

    @property
    def scale(self) -> str:
        """The scale of `predict`."""
        return "probability" if self.labels.classes else "target"

    @cached_property
    def average(self) -> pd.DataFrame:
        """The graph's features, with each at its training mean, or its commonest class, at every node."""
        features = self.graph.features
        known = features.loc[self.labels.known.index]
        usual = {
            name: pd.Series(_usual(known[name]), features.index, features[name].dtype) for name in features
        }
        return pd.DataFrame(usual, features.index)

    def sample(self, most: int, seed: int) -> pd.Index:
        """Up to `most` of the nodes."""
        return self.nodes[np.sort(np.random.default_rng(seed).permutation(len(self.nodes))[:most])]


def _usual(values: pd.Series) -> object:
    return values.mean() if pd.api.types.is_numeric_dtype(values) else next(iter(values.mode()), np.nan)


def long_form(table: pd.DataFrame) -> pd.DataFrame:
    """From a row per node and a column per feature to the columns node, feature and value."""
    return table.rename_axis(index="node", columns="feature").stack().rename("value").reset_index()


@dataclass(frozen=True, eq=False)
class Explanation:
    """Values per feature, per node and feature, or those with a subgraph around each node."""

    quantity: str
    """What a value is, in a few words: "Shapley value", "gradient x input", "feature mask"."""
    scale: str
    """ "target" (the modelling scale), "log-odds", "probability", "mask" (0 to 1, unsigned), or another."""
    values: pd.DataFrame
    """Columns node (unless global), feature and value. Further ones as the method has them:
    neighbours (what the same feature of other nodes adds), term, se, sd, at (a point on a curve), and size
    (what to rank by, where values are in unlike units)."""
    base: pd.Series | None = None
    """By node, where values add up: the prediction is this plus the node's `value` and `neighbours`."""
    edges: pd.DataFrame | None = None
    """Columns node (the one explained), focal, neighbour, value, and top_feature of the neighbour."""
    checks: Mapping[str, float] = field(default_factory=dict)
    """How far to trust it: fidelity, agreement over seeds, the deletion test."""
    output: str = ""
    """The class that is explained, if one is."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The explainer's."""

    @property
    def local(self) -> bool:
        return "node" in self.values

    @property
    def spills(self) -> bool:
        """Whether the column neighbours holds amounts that can be summed. Masks cannot."""
        return "neighbours" in self.values and self.scale != "mask"


class Explainer(Settings):
    """An explainer's settings: fields with defaults, which `--set name.field=value` changes."""

    whole_model: ClassVar[bool] = False
    """Whether it describes the model fitted on all labels, in place of each fold's held-out predictions."""
    by_node: ClassVar[bool] = True
    """Whether it can explain a single node."""

    def explain(self, case: Case, context: Context) -> Explanation:
        raise NotImplementedError
