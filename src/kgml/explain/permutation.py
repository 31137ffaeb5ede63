"""Permutation importance, on held-out labels."""

from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from kgml.explain.base import Case, Explainer, Explanation
from kgml.models.base import Context


class Permutation(Explainer):
    """The rise in held-out squared error when one feature is shuffled over all nodes.

    It is a share of the labels' variance, so it reads as a fall in R²; when classifying, it is the rise
    in the Brier score. By default a small test set is shuffled more often than a large one.
    """

    by_node: ClassVar[bool] = False

    repeats: int | None = Field(default=None, ge=1)

    def explain(self, case: Case, context: Context) -> Explanation:
        features, labels, nodes = case.graph.features, case.labels, case.observed.index
        quantity = "rise in the Brier score" if labels.classes else "fall in R²"
        if nodes.empty:
            return Explanation(quantity, "score", pd.DataFrame({"feature": [], "value": []}))
        truth = case.observed.to_numpy()
        wanted = np.eye(len(labels.classes))[truth.astype(int)] if labels.classes else truth[:, None]
        unit = 1.0 if labels.classes else labels.known.var(ddof=0)

        def loss(shown: pd.DataFrame) -> float:
            predicted = case.fitted.predict(case.graph.with_features(shown), nodes).to_numpy()
            return ((predicted - wanted) ** 2).sum(axis=1).mean() / unit

        random = np.random.default_rng(context.seed)
        orders = [
            random.permutation(len(features)) for _ in range(self.repeats or min(10, 1 + 1000 // len(nodes)))
        ]
        intact = loss(features)
        rises = [
            np.mean([loss(features.assign(**{name: features[name].array[order]})) for order in orders])
            - intact
            for name in features
        ]
        table = pd.DataFrame({"feature": features.columns, "value": rises, "size": np.maximum(rises, 0)})
        return Explanation(quantity, "score", table)
