"""Effect curves: accumulated local effects (Apley and Zhu, 2020)."""

from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from kgml.explain.base import Case, Explainer, Explanation
from kgml.models.base import Context

MOST_CLASSES = 12


class EffectCurves(Explainer):
    """Each node moves only across its own bin of a feature, so the model is asked nothing far from its data.

    All nodes move together, so a curve includes what neighbours pass on. A feature with classes has no
    order to move in: each of its commonest classes gets the mean prediction when every node has it.
    """

    whole_model: ClassVar[bool] = True
    by_node: ClassVar[bool] = False

    bins: int = Field(default=20, ge=2)
    nodes: int = Field(default=4000, ge=10)

    def explain(self, case: Case, context: Context) -> Explanation:
        features, nodes = case.graph.features, case.sample(self.nodes, context.seed)
        curves = [pd.DataFrame({"feature": [], "at": [], "value": [], "size": []}).astype({"feature": "str"})]
        for name in features:
            if features.loc[nodes, name].nunique() > 1:
                numeric = pd.api.types.is_numeric_dtype(features[name])
                curve, weights = (self._curve if numeric else _by_class)(case, name, nodes)
                curve["value"] -= np.average(curve["value"], weights=weights)
                curves.append(
                    curve.assign(feature=name, size=np.average(curve["value"].abs(), weights=weights))
                )
        return Explanation("accumulated local effect", case.scale, pd.concat(curves, ignore_index=True))

    def _curve(self, case: Case, name: str, nodes: pd.Index) -> tuple[pd.DataFrame, np.ndarray]:
        features = case.graph.features
        column = features[name]
        nodes = nodes[column.loc[nodes].notna()]
        ends = np.unique(np.quantile(column.loc[nodes], np.linspace(0, 1, self.bins + 1), method="nearest"))
        bin_of = pd.Series(np.clip(np.searchsorted(ends, column) - 1, 0, len(ends) - 2), column.index)
        low, high = (
            case.predict(features.assign(**{name: column.mask(column.notna(), ends[bin_of + side])}), nodes)
            for side in (0, 1)
        )
        steps = (
            (high - low)
            .groupby(bin_of.loc[nodes])
            .agg(["mean", "size"])
            .reindex(range(len(ends) - 1))
            .fillna(0)
        )
        curve = pd.DataFrame({"at": ends, "value": np.append(0, steps["mean"].cumsum())})
        return curve, np.convolve(steps["size"], [0.5, 0.5])


def _by_class(case: Case, name: str, nodes: pd.Index) -> tuple[pd.DataFrame, np.ndarray]:
    features = case.graph.features
    counts = features.loc[nodes, name].value_counts().head(MOST_CLASSES).loc[lambda count: count > 0]
    everywhere = (pd.Series(kind, features.index, features[name].dtype) for kind in counts.index)
    means = [case.predict(features.assign(**{name: column}), nodes).mean() for column in everywhere]
    return pd.DataFrame(
        {"term": [f"{name}={kind}" for kind in counts.index], "value": means}
    ), counts.to_numpy()
