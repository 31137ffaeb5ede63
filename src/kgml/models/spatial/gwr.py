"""Geographically weighted regression: one weighted least-squares fit at each site."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from kgml.base.progress import step
from kgml.kg.graph import GeoGraph
from kgml.models.base import Context, Labels
from kgml.models.spatial import kernels
from kgml.models.spatial.local import FittedLocal, LocalModel, Sample, too_large
from kgml.models.spatial.smoothing import aicc, best_bandwidth, distinct

# Points solved at a time.
CHUNK = 2048

# With more sites, the search scores a bandwidth at about this many, spread evenly.
SEARCH_SITES = 20_000


@dataclass(frozen=True, eq=False)
class Solved:
    """The regressions at some points, and at the rows that lie there."""

    beta: np.ndarray
    """For each point, less the global coefficients."""
    leverage: np.ndarray
    singular: np.ndarray
    """For each point and term, whether it is constant or collinear there."""

    def departures(self, at: np.ndarray) -> np.ndarray:
        """For each row. A leverage above 1 marks a new row unlike those around it, where the local fit is
        noisier than one label: it is drawn back towards the global fit in proportion."""
        return self.beta[at] / np.maximum(self.leverage, 1)[:, None]


@dataclass(frozen=True, eq=False)
class Regressions:
    sample: Sample

    @cached_property
    def products(self) -> np.ndarray:
        sample = self.sample
        columns = np.column_stack([sample.x, sample.left])
        return kernels.cross_products(columns, sample.site, len(sample.smoother.sites))

    def solve(
        self, bandwidth: float, points: np.ndarray, at: np.ndarray, x: np.ndarray, *, others: bool = False
    ) -> Solved:
        """`at` is the point of each row of `x`, in rising order."""
        smoother = self.sample.smoother
        radii, starts = smoother.radii(points, bandwidth), np.searchsorted(at, np.arange(len(points) + 1))
        parts = []
        for first in range(0, len(points), CHUNK):
            chunk, edges = slice(first, first + CHUNK), starts[first : first + CHUNK + 1]
            sums = smoother.sums(points[chunk], radii[chunk], self.products, others=others)
            beta, roots, leverage = kernels.local_solves(sums, x[edges[0] : edges[-1]], edges - edges[0])
            parts.append((beta, leverage, roots.diagonal(0, 1, 2) == 0))
        return Solved(*map(np.concatenate, zip(*parts, strict=True)))

    def covariances(
        self, bandwidth: float, points: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """By chunks of points, the coefficients and their covariance under noise of variance 1."""
        smoother, nowhere = self.sample.smoother, np.zeros(CHUNK + 1, dtype=int)
        radii = smoother.radii(points, bandwidth)
        for first in range(0, len(points), CHUNK):
            chunk = slice(first, first + CHUNK)
            sums = smoother.sums(points[chunk], radii[chunk], self.products)
            beta, roots, _ = kernels.local_solves(sums, self.sample.x[:0], nowhere)
            inverse = roots.mT @ roots
            meat = self.unpacked(smoother.sums(points[chunk], radii[chunk], self.products, squared=True))
            yield chunk, beta, inverse @ meat @ inverse

    def unpacked(self, packed: np.ndarray) -> np.ndarray:
        """X'X for each row of packed cross-products."""
        low, high = np.sort(np.indices((self.sample.x.shape[1],) * 2), axis=0)
        return packed[:, high * (high + 1) // 2 + low]


@dataclass(frozen=True, eq=False)
class FittedGWR(FittedLocal):
    bandwidth: float
    variance: float

    @cached_property
    def _regressions(self) -> Regressions:
        return Regressions(self.sample)

    def departures(self, xy: np.ndarray, x: np.ndarray) -> np.ndarray:
        points, at = distinct(xy)
        order = np.argsort(at, kind="stable")
        solved = self._regressions.solve(self.bandwidth, points, at[order], x[order])
        return solved.departures(at[order])[np.argsort(order)]

    def estimates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        change = self.sample.design.own_units()
        beta, variances = np.empty((2, len(points), len(change)))
        for chunk, found, covariance in self._regressions.covariances(self.bandwidth, points):
            beta[chunk], variances[chunk] = found, np.sum(change @ covariance * change, axis=2)
        errors = np.sqrt(self.variance * np.where(variances > 0, variances, np.nan))
        return beta, errors, self.sample.local_r2(points, self.bandwidth, self.residual)


class GWR(LocalModel):
    """Sales at one site enter as their cross-products, so the cost follows the sites."""

    fitted: ClassVar[type] = FittedGWR

    bandwidth: float | None = Field(None, gt=0, allow_inf_nan=False)
    """None: search for it."""
    variance: Literal["mgwr", "gwr4"] = "mgwr"
    """The standard errors' degrees of freedom: n - tr(S) as in mgwr, or n - 2 tr(S) + tr(S'S) as in GWR4."""

    @model_validator(mode="after")
    def _counts_sites(self) -> Self:
        if self.bandwidth is not None and not self.fixed and self.bandwidth < 2:
            raise ValueError(
                "gwr.bandwidth counts sites, so it is at least 2; for metres, set gwr.fixed=true"
            )
        return self

    def demands(self, sites: int, terms: int) -> str | None:
        return too_large(8 * terms**2 * (sites / 2 + 6 * min(sites, CHUNK)), sites, terms)

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedGWR:
        sample = self.sample(graph, labels)
        regressions, sites, rows = Regressions(sample), sample.smoother.sites, len(sample.y)
        others = self.leaves_out(sample, labels)
        bandwidth = self.bandwidth or _search(regressions, others)
        solved = regressions.solve(bandwidth, sites, sample.site, sample.x)
        residual = sample.left - np.sum(sample.x * solved.beta[sample.site], axis=1)
        squares, parameters = residual @ residual, solved.leverage.sum()
        freedom = rows - parameters
        if self.variance == "gwr4":
            for chunk, _, covariance in regressions.covariances(bandwidth, sites):
                freedom += np.sum(covariance * regressions.unpacked(regressions.products[chunk]))
            freedom -= parameters
        facts = {
            "bandwidth": bandwidth if self.fixed else min(int(bandwidth), len(sites)),
            "bandwidth unit": self.unit,
            "chosen by": "setting" if self.bandwidth else "leaving out sites" if others else "AICc",
            "AICc": aicc(squares, parameters, rows),
            "effective parameters": float(parameters),
            "residual sum of squares": float(squares),
            **sample.locally_constant(solved.singular.mean(axis=0)),
        }
        variance = squares / freedom if freedom > 1e-6 else np.nan
        return FittedGWR(sample, residual, facts, bandwidth, variance)


def _search(regressions: Regressions, others: bool) -> float:
    sample = regressions.sample
    # Whole blocks of near sites, as those are weighed together.
    stride = -(-len(sample.smoother.sites) // SEARCH_SITES)
    scored = sample.site // kernels.BLOCK % stride == 0
    chosen, at = np.unique(sample.site[scored], return_inverse=True)
    points, x, y = sample.smoother.sites[chosen], sample.x[scored], sample.left[scored]

    with step("Choosing the bandwidth") as advance:

        def loss(bandwidth: float) -> float:
            solved = regressions.solve(bandwidth, points, at, x, others=others)
            squares = np.sum((y - np.einsum("ij,ij->i", x, solved.departures(at))) ** 2)
            advance(1)
            return squares if others else aicc(squares, solved.leverage.sum(), len(y))

        return best_bandwidth(sample.smoother.candidates(x.shape[1]), loss)
