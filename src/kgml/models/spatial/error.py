"""The spatial error model, y = X beta + u with u = lambda W u + e, where e may vary in spread."""

import numpy as np
from numpy.polynomial import Polynomial

from kgml.kg.graph import GeoGraph
from kgml.models.base import Context, Labels
from kgml.models.design import Design
from kgml.models.linear import least_squares
from kgml.models.spatial.autoregression import (
    BOUND,
    Autoregression,
    FittedAutoregression,
    facts,
    with_strength,
)
from kgml.models.spatial.weights import Weights, weights_among


class SpatialError(Autoregression):
    """The two-step GMM of Arraiz, Drukker, Kelejian and Prucha (2010), as in spreg's `GM_Error_Het`."""

    clustered: bool = True
    """Whether the noise of sales at one site may be correlated. The moments then pair only different sites,
    and errors are clustered. Otherwise what is particular to each building drives lambda to its bound."""

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedAutoregression:
        rows, y = graph.index.get_indexer(labels.known.index), labels.known.to_numpy(dtype=float)
        design = Design.fit(graph.features.iloc[rows])
        x, weights = design.matrix(graph.features.iloc[rows]), weights_among(graph, rows)
        lagged = weights @ x
        moments = _Moments(weights, self.clustered)

        first = _best(moments.of(y - x @ least_squares(x, y)), np.eye(2))
        beta = least_squares(x - first * lagged, y - first * (weights @ y))
        residual = y - x @ beta
        polynomials = moments.of(residual)
        strength = _best(polynomials, moments.precision(residual - first * (weights @ residual)))

        noise, filtered = residual - strength * (weights @ residual), x - strength * lagged
        bread = np.linalg.inv(filtered.T @ filtered)
        scores = moments.pooled(filtered * noise[:, None])
        table = design.table(beta, bread @ (scores.T @ scores) @ bread)
        slope = polynomials @ [0, 1, 2 * strength]
        information = slope @ moments.precision(noise) @ slope
        table = with_strength(table, "lambda", strength, 1 / information if information > 0 else np.nan)
        found = facts("lambda", strength, graph, rows, weights)
        return FittedAutoregression(design, beta, strength, labels.known - x @ beta, None, table, found)


class _Moments:
    """e'Ae, for A = W'W without its diagonal and for A = W. Both are 0 on average at the true lambda."""

    def __init__(self, weights: Weights, clustered: bool) -> None:
        self.weights, self.clustered = weights, clustered
        units = np.arange(len(weights.counts)) if clustered else weights.vertex
        self.doubled = [Weights(units, a.between).symmetrised for a in (weights.gram(), weights)]
        self.products = [[a.times(b) for b in self.doubled] for a in self.doubled]

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """The sums over each set of nodes whose noise may be correlated."""
        return self.weights.totals(values) if self.clustered else values

    def of(self, residual: np.ndarray) -> np.ndarray:
        """A row for each moment: its coefficients of 1, lambda and lambda squared."""
        residual, lag = self.pooled(residual), self.pooled(self.weights @ residual)
        rows = [(residual @ (a @ residual), -2 * residual @ (a @ lag), lag @ (a @ lag)) for a in self.doubled]
        return np.array(rows) / 2

    def precision(self, noise: np.ndarray) -> np.ndarray:
        """The inverse of their covariance."""
        squares = self.pooled(noise) ** 2
        return np.linalg.pinv([[squares @ (both @ squares) / 2 for both in row] for row in self.products])


def _best(polynomials: np.ndarray, precision: np.ndarray) -> float:
    """The first minimum downhill from 0 of the weighted squared moments, a quartic in lambda.

    The moments have a second, spurious root near or past 1, so the least value of all will not do.
    """
    products = polynomials.T @ precision @ polynomials
    slope = Polynomial([np.fliplr(products).trace(offset) for offset in range(2, -3, -1)]).deriv()
    roots, downhill = slope.roots(), -np.sign(slope(0))
    ahead = downhill * roots[roots.imag == 0].real
    return float(downhill * ahead[ahead > 0].min(initial=BOUND))
