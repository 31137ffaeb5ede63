"""The spatial lag model, y = rho W y + X beta + e. An island's lag is the mean label."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy.optimize import minimize_scalar

from kgml.kg.graph import GeoGraph
from kgml.models.base import BASE, Context, Labels
from kgml.models.design import Design, independent
from kgml.models.linear import least_squares
from kgml.models.spatial.autoregression import (
    BOUND,
    Autoregression,
    FittedAutoregression,
    facts,
    with_strength,
)
from kgml.models.spatial.multiplier import feedback, feedback_squares, log_determinant, multiplied
from kgml.models.spatial.weights import Weights, weights_among


class SpatialLag(Autoregression):
    """Spatial two-stage least squares, as in spreg's `GM_Lag`, or another estimator of rho."""

    method: Literal["2sls", "ml", "least-squares"] = "2sls"
    """ "least-squares" takes the rho with the least error in training, which overstates it."""
    lags: int = Field(1, ge=1, le=4)
    """The instruments of "2sls" are WX, WWX and so on, up to this power."""

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedAutoregression:
        rows, level = graph.index.get_indexer(labels.known.index), float(labels.known.mean())
        design = Design.fit(graph.features.iloc[rows])
        x, weights = design.matrix(graph.features.iloc[rows]), weights_among(graph, rows)
        y = labels.known.to_numpy(dtype=float) - level
        lag = weights @ y
        both = np.column_stack([y, lag])
        slopes = least_squares(x, both)
        left = both - x @ slopes

        # What stands for the lag once X is taken out. Without instruments, the likelihood still tells rho.
        method, proxy = self.method, left[:, 1]
        if method == "2sls":
            instruments = _instruments(x, weights, self.lags)
            if instruments.shape[1] > x.shape[1]:
                proxy = instruments @ least_squares(instruments, left[:, 1])
            else:
                method = "ml"
        if proxy @ proxy <= 1e-12 * (y @ y):
            rho = 0.0
        elif method == "ml":
            rho = _most_likely(left, weights)
        else:
            rho = float(np.clip(proxy @ left[:, 0] / (proxy @ proxy), -BOUND, BOUND))

        beta, noise = slopes @ [1, -rho], left @ [1, -rho]
        variance = np.mean(noise**2)
        trace = feedback(weights, rho, context.seed)
        regressors, further = np.column_stack([x, x @ slopes[:, 1] + proxy]), 0.0
        if method == "ml":
            regressors[:, -1] = weights @ multiplied(weights, rho, x @ beta)
            further = feedback_squares(weights, rho, context.seed) - 2 * trace**2 / len(y)
        information = regressors.T @ regressors
        information[-1, -1] += variance * further
        inverse = _inverse(information)

        # Back from centred labels: the intercept gains level x (1 - rho).
        change, first = np.eye(x.shape[1], x.shape[1] + 1), np.eye(x.shape[1])[0]
        change[0, -1] = -level
        reported = beta + first * level * (1 - rho)
        table = design.table(reported, variance * change @ inverse @ change.T)
        if method != "ml":
            influence = regressors @ (inverse @ change.T) * noise[:, None]
            table = table.join(design.clustered(reported, influence, graph.site_positions[rows]))
        value = table["value"].where(table["feature"] != BASE)
        direct, total = value * (1 + rho * trace / len(y)), value / (1 - rho)
        table = table.assign(direct=direct, indirect=total - direct, total=total)
        table = with_strength(table, "rho", rho, variance * inverse[-1, -1])
        found = {"method": method, **facts("rho", rho, graph, rows, weights)}
        return FittedAutoregression(
            design, beta + first * level, rho, labels.known - level, level, table, found
        )


def _instruments(x: np.ndarray, weights: Weights, lags: int) -> np.ndarray:
    blocks = [x, weights @ x[:, 1:]]
    for _ in range(lags - 1):
        blocks.append(weights @ blocks[-1])
    instruments = np.hstack(blocks)
    return instruments[:, independent(instruments.T @ instruments)]


def _most_likely(left: np.ndarray, weights: Weights) -> float:
    """The peak of the concentrated likelihood, from the residuals of y and of Wy on X."""

    def loss(rho: float) -> float:
        return len(left) / 2 * np.log(np.sum((left @ [1, -rho]) ** 2)) - log_determinant(weights, rho).real

    found = minimize_scalar(loss, bounds=(-0.999, 0.999), method="bounded", options={"xatol": 1e-8})
    return float(np.clip(found.x, -BOUND, BOUND))


def _inverse(information: np.ndarray) -> np.ndarray:
    """With zeros for rho if the data say nothing of it."""
    known = np.ix_(*[independent(information)] * 2)
    inverse = np.zeros_like(information)
    inverse[known] = np.linalg.inv(information[known])
    return inverse
