"""Least squares, and logistic regression when classifying."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from kgml.kg.graph import GeoGraph
from kgml.models.base import Context, Labels, Model, predictions
from kgml.models.design import Design

# The score of a class that training never saw.
ABSENT = -50.0

# Past this many log-odds per standard deviation, or per class of a feature, the likelihood has no maximum.
SEPARATED = 20.0


# With fewer, least squares adds more error to a prediction than the noise does (p / (n - p - 1) > 1).
ROWS_A_TERM = 2


def ridge(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Coefficients of centred columns, and the penalty that has the least leave-one-out error."""
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    centred, penalties = y - y.mean(), len(x) * np.logspace(-4, 3, 29)
    kept = s**2 / (s**2 + penalties[:, None])
    left_out = (centred - kept * (centred @ u) @ u.T) / (1 - 1 / len(x) - kept @ u.T**2)
    penalty = penalties[np.argmin(np.sum(left_out**2, axis=1))]
    return vt.T @ (s / (s**2 + penalty) * (centred @ u)), float(penalty)


def least_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Coefficients for columns that are independent. One step of refinement makes up for squaring them."""
    gram = x.T @ x
    beta = np.linalg.solve(gram, x.T @ y)
    return beta + np.linalg.solve(gram, x.T @ (y - x @ beta))


def logistic(x: np.ndarray, chosen: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method. Gives the coefficients of each class against the first, and their information.

    `chosen` has a column of shares for each class. `penalty` is a ridge on all but the intercept.
    """
    width, others = x.shape[1], chosen.shape[1] - 1
    ridge = np.append(0.0, np.full(width - 1, penalty))

    def assess(beta: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(np.column_stack([np.zeros(len(x)), x @ beta.T]), axis=1)
        return np.sum(ridge * beta**2) / 2 - np.sum(chosen * logs), np.exp(logs[:, 1:])

    beta = np.zeros((others, width))
    loss, shares = assess(beta)
    for _ in range(60):
        blocks = np.zeros((others, width, others, width))
        for a, b in combinations_with_replacement(range(others), 2):
            weight = shares[:, a] * ((a == b) - shares[:, b])
            blocks[a, :, b] = blocks[b, :, a] = x.T * weight @ x
        information = blocks.reshape(beta.size, beta.size) + np.diag(np.tile(ridge + 1e-12, others))
        slope = (chosen[:, 1:] - shares).T @ x - ridge * beta
        move = np.linalg.solve(information, slope.ravel()).reshape(beta.shape)
        while (trial := assess(beta + move))[0] > loss + 1e-9:
            move /= 2
        beta, (loss, shares) = beta + move, trial
        if np.abs(move).max(initial=0) < 1e-9 or (not penalty and np.abs(beta).max() > SEPARATED):
            break
    return beta, information


@dataclass(frozen=True, eq=False)
class FittedLinear:
    design: Design
    outputs: tuple[str, ...]
    classifying: bool
    beta: np.ndarray
    """A row per output, for the columns of the design."""
    table: pd.DataFrame
    facts: Mapping[str, float | str]

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        scores = self.design.matrix(graph.features.loc[nodes]) @ self.beta.T
        values = special.softmax(scores, axis=1) if self.classifying else scores
        return predictions(values, nodes, self.outputs)

    @property
    def contribution_scale(self) -> str:
        return "log-odds" if self.classifying else "target"

    def contributions(self, graph: GeoGraph, nodes: pd.Index, output: str) -> pd.DataFrame:
        """Among more than two classes, the odds are against the geometric mean of the others."""
        at = self.outputs.index(output)
        rivals = np.delete(self.beta, at, axis=0)
        rivals = rivals[rivals[:, 0] != ABSENT]
        beta = self.beta[at] - (rivals.mean(axis=0) if len(rivals) else 0)
        return self.design.contributions(self.design.matrix(graph.features.loc[nodes]) * beta, nodes)

    def coefficients(self) -> pd.DataFrame:
        """When classifying: log-odds of the class in the column `output`, against the first class."""
        return self.table.copy()

    def summary(self) -> Mapping[str, float | str]:
        return {**self.facts, **self.design.summary()}


class Linear(Model):
    """Ordinary least squares, or logistic regression by maximum likelihood. A ridge where labels are too few."""

    fitted: ClassVar[type] = FittedLinear

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedLinear:
        features = graph.features.loc[labels.known.index]
        design = Design.fit(features)
        if labels.classes:
            return _classify(design, design.matrix(features), labels)
        if len(features) < ROWS_A_TERM * (1 + design.used.sum()) and design.used.any():
            return _shrink(design.with_collinear(), features, labels)
        site = graph.site_positions[graph.index.get_indexer(features.index)]
        return _regress(design, design.matrix(features), labels, site)


def _regress(design: Design, x: np.ndarray, labels: Labels, site: np.ndarray) -> FittedLinear:
    y = labels.known.to_numpy(dtype=float)
    beta, freedom = least_squares(x, y), len(x) - x.shape[1]
    residual, inverse = y - x @ beta, np.linalg.inv(x.T @ x)
    variance = residual @ residual / freedom if freedom else np.nan
    table = design.table(beta, variance * inverse, freedom)
    table = table.join(design.clustered(beta, x @ inverse * residual[:, None], site))
    return FittedLinear(
        design, labels.outputs, False, beta[None], table, {"residual sd": float(variance**0.5)}
    )


def _shrink(design: Design, features: pd.DataFrame, labels: Labels) -> FittedLinear:
    x, y = design.matrix(features)[:, 1:], labels.known.to_numpy(dtype=float)
    slopes, penalty = ridge(x - x.mean(axis=0), y)
    beta = np.append(y.mean() - x.mean(axis=0) @ slopes, slopes)
    warning = f"{len(y):,} labels are too few for {len(beta):,} terms, so a ridge shrinks the coefficients."
    table = design.table(beta, np.full((len(beta), len(beta)), np.nan))
    return FittedLinear(
        design, labels.outputs, False, beta[None], table, {"penalty": penalty, "warning": warning}
    )


def _classify(design: Design, x: np.ndarray, labels: Labels) -> FittedLinear:
    present, position = np.unique(labels.known.to_numpy(dtype=int), return_inverse=True)
    beta, width = np.zeros((len(labels.classes), x.shape[1])), x.shape[1]
    beta[:, 0] = ABSENT
    beta[present[0], 0] = 0.0
    facts: dict[str, float | str] = {"reference class": labels.classes[present[0]]}
    if len(present) == 1:
        table = design.table(beta[present[0]], np.full((width, width), np.nan))
        return FittedLinear(design, labels.outputs, True, beta, table, facts)

    chosen = np.eye(len(present))[position]
    found, information = logistic(x, chosen, penalty=0.0)
    if np.abs(found).max() > SEPARATED:
        found, information = logistic(x, chosen, penalty=1.0)
        facts["warning"] = (
            "The features separate a class perfectly, so a ridge keeps the coefficients finite."
        )
    beta[present[1:]] = found
    covariance = np.linalg.inv(information).reshape(len(found), width, len(found), width)
    tables = [
        design.table(found[n], covariance[n, :, n]).assign(output=labels.classes[at])
        for n, at in enumerate(present[1:])
    ]
    return FittedLinear(design, labels.outputs, True, beta, pd.concat(tables, ignore_index=True), facts)
