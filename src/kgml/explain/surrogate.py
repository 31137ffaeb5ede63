"""A linear or logistic model that imitates another."""

from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit

from kgml.explain.base import Case, Explainer, Explanation
from kgml.models.base import Context
from kgml.models.encoding import Encoder
from kgml.models.linear import logistic


class Surrogate(Explainer):
    """Fitted to the model's predictions or probabilities, never to the labels.

    Coefficients are per standard deviation, with a light ridge so that collinear features share theirs.
    Fidelity is measured at the quarter of the sites that the surrogate was not fitted on.
    """

    whole_model: ClassVar[bool] = True
    by_node: ClassVar[bool] = False

    ridge: float = Field(default=1.0, gt=0)

    def explain(self, case: Case, context: Context) -> Explanation:
        nodes = case.sample(50_000, context.seed)
        features, imitated = case.graph.features.loc[nodes], case.predict(nodes=nodes).to_numpy()
        site, sites = pd.factorize(case.graph.nodes.loc[nodes, "site"])
        held = np.random.default_rng(context.seed).permutation(len(sites))[site] % 4 == 0
        encoder = Encoder.fit(features[~held])
        x = np.column_stack([np.ones(len(nodes)), encoder.standardised(features)])
        if case.labels.classes:
            shares = np.column_stack([1 - imitated, imitated])
            beta = logistic(x[~held], shares[~held], self.ridge)[0][0]
            imitation = expit(x[held] @ beta)
            checks = {"same_class": float(((imitation > 0.5) == (imitated[held] > 0.5)).mean())}
        else:
            penalty = np.diag([0.0, *[self.ridge] * (x.shape[1] - 1)])
            beta = np.linalg.solve(x[~held].T @ x[~held] + penalty, x[~held].T @ imitated[~held])
            imitation, checks = x[held] @ beta, {}
        spread = imitated[held].var()
        checks["fidelity"] = (
            float(1 - ((imitation - imitated[held]) ** 2).mean() / spread) if spread else np.nan
        )
        terms = {"feature": encoder.features, "term": encoder.columns, "value": beta[1:]}
        values = pd.DataFrame(terms).assign(size=np.abs(beta[1:]) * x[:, 1:].std(axis=0))
        scale = "log-odds" if case.labels.classes else "target"
        return Explanation("surrogate coefficient per standard deviation", scale, values, checks=checks)
