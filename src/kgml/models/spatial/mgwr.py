"""Multiscale GWR (Fotheringham, Yang and Kang, 2017): each term has a bandwidth of its own.

Terms are standardised first, as its authors advise, and fitted in turn to what the others leave.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.sparse.linalg import LinearOperator, gmres

from kgml.base.errors import UsageError, listed
from kgml.base.progress import step
from kgml.base.settings import several
from kgml.kg.graph import GeoGraph
from kgml.models.base import Context, Labels
from kgml.models.spatial.kernels import SINGULAR
from kgml.models.spatial.local import FittedLocal, LocalModel, Sample
from kgml.models.spatial.smoothing import aicc, best_bandwidth, distinct

# Passes over the terms: with a whole search for each bandwidth, and in all while bandwidths may still move.
SEARCH_PASSES = 3
MOST_PASSES = 20

# Standard errors are exact up to this many rows. Past it, they come from refitting to draws of noise.
EXACT_ROWS = 500
COLUMNS = 64

# Sites squared times terms. A pass with global bandwidths takes about a second per billion.
MOST_WORK = 5e9


@dataclass(frozen=True, eq=False)
class Backfit:
    """The fit at given bandwidths, which is linear in the labels. Arrays are terms x sites x columns."""

    sample: Sample
    bandwidths: np.ndarray

    @cached_property
    def _products(self) -> np.ndarray:
        """Terms by sites by terms."""
        return np.stack([self.sample.totals(self.sample.x * column[:, None]) for column in self.sample.x.T])

    def kernels(self, points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each term: the radii, 1 over its weighted sum of squares, and where it is locally constant."""
        smoother, found = self.sample.smoother, []
        for term, bandwidth in enumerate(self.bandwidths):
            radii = smoother.radii(points, bandwidth)
            count, total, squares = smoother.sums(
                points, radii, self._products[[0, 0, term], :, [0, term, term]].T
            ).T
            constant = (squares * count - total**2 <= SINGULAR * count**2) & (term > 0)
            found.append((radii, _reciprocal(squares, count)[:, None], constant))
        return found

    @cached_property
    def at_sites(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return self.kernels(self.sample.smoother.sites)

    def moments(self, labels: np.ndarray) -> np.ndarray:
        """Each term times the labels, summed by site."""
        return np.stack([self.sample.totals(labels * column[:, None]) for column in self.sample.x.T])

    def partial(self, term: int, moments: np.ndarray, beta: np.ndarray) -> np.ndarray:
        """The term times what the other terms leave of the labels, summed by site."""
        products = self._products[term]
        return moments[term] - np.einsum("st,tsc->sc", products, beta) + products[:, [term]] * beta[term]

    def _pass(self, moments: np.ndarray, beta: np.ndarray) -> np.ndarray:
        smoother, beta = self.sample.smoother, beta.copy()
        for term, (radii, scale, _) in enumerate(self.at_sites):
            beta[term] = scale * smoother.sums(smoother.sites, radii, self.partial(term, moments, beta))
        return beta

    def solve(self, moments: np.ndarray, tolerance: float, start: np.ndarray) -> tuple[np.ndarray, bool]:
        """The coefficients that a further pass would not change, and whether they were reached.

        GMRES needs far fewer passes than repeating them does when terms are correlated.
        """
        nothing = np.zeros_like(moments)

        def change(flat: np.ndarray) -> np.ndarray:
            return flat - self._pass(nothing, flat.reshape(moments.shape)).ravel()

        system = LinearOperator((moments.size,) * 2, change, dtype=float)
        target = self._pass(moments, nothing).ravel()
        beta, failed = gmres(system, target, start.ravel(), rtol=tolerance, restart=30, maxiter=8)
        return beta.reshape(moments.shape), not failed

    def at(self, points: np.ndarray, kernels: list, partials: np.ndarray) -> np.ndarray:
        """The coefficients at any points."""
        pairs = zip(kernels, partials, strict=True)
        return np.stack(
            [scale * self.sample.smoother.sums(points, radii, part) for (radii, scale, _), part in pairs]
        )

    def partials(self, moments: np.ndarray, beta: np.ndarray) -> np.ndarray:
        return np.stack([self.partial(term, moments, beta) for term in range(len(beta))])


@dataclass(frozen=True, eq=False)
class FittedMGWR(FittedLocal):
    bandwidths: np.ndarray
    partials: np.ndarray
    probes: int
    seed: int

    @cached_property
    def _backfit(self) -> Backfit:
        return Backfit(self.sample, self.bandwidths)

    def departures(self, xy: np.ndarray, x: np.ndarray) -> np.ndarray:
        points, at = distinct(xy)
        return self._backfit.at(points, self._backfit.kernels(points), self.partials)[:, at, 0].T

    def estimates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Errors as in Yu and others (2020). Local R² is weighted at the intercept's bandwidth."""
        backfit, change = self._backfit, self.sample.design.own_units()
        kernels, variances, parameters = backfit.kernels(points), np.zeros((len(change), len(points))), 0.0
        with step("Standard errors"):
            for noise in self._noise():
                moments = backfit.moments(noise)
                tolerance = 1e-9 if len(noise) <= EXACT_ROWS else 1e-2
                beta, _ = backfit.solve(moments, tolerance, np.zeros_like(moments))
                parameters += np.sum(moments * beta)
                spread = np.tensordot(change, backfit.at(points, kernels, backfit.partials(moments, beta)), 1)
                variances += np.sum(spread**2, axis=2)
        freedom = len(self.residual) - parameters
        variances *= self.residual @ self.residual / freedom if freedom > 1e-6 else np.nan
        variances[np.array([constant for _, _, constant in kernels])] = np.nan
        r2 = self.sample.local_r2(points, self.bandwidths[0], self.residual)
        return backfit.at(points, kernels, self.partials)[:, :, 0].T, np.sqrt(variances.T), r2

    def _noise(self) -> Iterator[np.ndarray]:
        """Blocks of columns whose outer products sum to the identity, exactly or on average."""
        rows, random = len(self.residual), np.random.default_rng(self.seed)
        for first in range(0, rows if rows <= EXACT_ROWS else self.probes, COLUMNS):
            if rows <= EXACT_ROWS:
                yield np.eye(rows, COLUMNS, -first)
            else:
                yield random.choice([-1, 1], (rows, min(COLUMNS, self.probes - first))) / np.sqrt(self.probes)


def _split(value: object) -> object:
    return value.split(",") if isinstance(value, str) else several(value)


class MGWR(LocalModel):
    fitted: ClassVar[type] = FittedMGWR

    bandwidths: Annotated[
        tuple[Annotated[float, Field(ge=2, allow_inf_nan=False)], ...], BeforeValidator(_split)
    ] = ()
    """One for each term, the intercept first. Empty: search for them."""
    tolerance: float = Field(1e-7, gt=0, lt=1)
    probes: int = Field(128, ge=8)
    """A standard error is then off by about 1 / sqrt(2 probes): 6%."""

    def demands(self, sites: int, terms: int) -> str | None:
        if sites**2 * terms <= MOST_WORK:
            return None
        return (
            f"fits at most {int(np.sqrt(MOST_WORK / terms)):,} sites with {terms:,} terms, and there are "
            f"{sites:,}: use gwr, fewer features (--drop), or fit each region apart (--by)"
        )

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedMGWR:
        sample = self.sample(graph, labels)
        terms, others = sample.design.terms["term"], self.leaves_out(sample, labels)
        if not self.bandwidths:
            bandwidths, start = _search(sample, others)
        elif len(self.bandwidths) == len(terms):
            bandwidths, start = np.array(self.bandwidths), np.zeros((len(terms), len(sample.smoother.sites)))
        else:
            raise UsageError(
                f"mgwr.bandwidths needs {len(terms)} values, one for each of {listed(terms, 50)}."
            )
        backfit = Backfit(sample, bandwidths)
        moments = backfit.moments(sample.left[:, None])
        beta, converged = backfit.solve(moments, self.tolerance, start)
        residual = sample.left - np.sum(sample.x * beta[:, sample.site, 0].T, axis=1)
        facts = {
            **{f"bandwidth of {term}": float(width) for term, width in zip(terms, bandwidths, strict=True)},
            "bandwidth unit": self.unit,
            "chosen by": "setting" if self.bandwidths else "leaving out sites" if others else "AICc",
            "residual sum of squares": float(residual @ residual),
            **sample.locally_constant(np.array([constant.mean() for _, _, constant in backfit.at_sites])),
        }
        if not converged:
            facts["warning"] = "The fit did not settle: some terms cannot be told apart at their bandwidths."
        partials = backfit.partials(moments, beta)
        return FittedMGWR(sample, residual, facts, bandwidths, partials, self.probes, context.seed)


def _reciprocal(squares: np.ndarray, count: np.ndarray | float) -> np.ndarray:
    return np.divide(1, squares, out=np.zeros_like(squares), where=squares > SINGULAR * count)


def _search(sample: Sample, others: bool) -> tuple[np.ndarray, np.ndarray]:
    """Choose each term's bandwidth for what the others leave, until none moves. Also gives the fit so far."""
    smoother, sites = sample.smoother, sample.smoother.sites
    candidates, radii = smoother.candidates(1), lru_cache(128)(lambda width: smoother.radii(sites, width))
    bandwidths, beta = np.zeros(sample.x.shape[1]), np.zeros((sample.x.shape[1], len(sites)))

    def refit(column: np.ndarray, left: np.ndarray, near: float | None) -> tuple[float, np.ndarray]:
        moments = sample.totals(np.column_stack([column * left, column**2, np.ones(len(left))]))

        def slopes(width: float, others: bool) -> tuple[np.ndarray, np.ndarray]:
            total, squares, count = smoother.sums(sites, radii(width), moments, others=others).T
            scale = _reciprocal(squares, count)
            return total * scale, scale

        def loss(width: float) -> float:
            slope, scale = slopes(width, others)
            squares = left @ left - 2 * slope @ moments[:, 0] + slope**2 @ moments[:, 1]
            return squares if others else aicc(squares, scale @ moments[:, 1], len(left))

        width = best_bandwidth(candidates, loss, near)
        return width, slopes(width, others)[0]

    residual = sample.left
    with step("Choosing the bandwidths", MOST_PASSES * len(beta)) as advance:
        for done in range(MOST_PASSES):
            before = bandwidths.copy()
            for term, column in enumerate(sample.x.T):
                left = residual + column * beta[term, sample.site]
                bandwidths[term], beta[term] = refit(
                    column, left, before[term] if done >= SEARCH_PASSES else None
                )
                residual = left - column * beta[term, sample.site]
                advance(1)
            if done >= SEARCH_PASSES and np.allclose(bandwidths, before, rtol=0.02):
                break
    return bandwidths, beta
