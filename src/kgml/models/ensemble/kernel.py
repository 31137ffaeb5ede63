"""The covariance of the Gaussian process, and its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from kgml.models.ensemble.design import Layout

# Keeps the derivative of a square root finite where two rows are equal.
SOFTENING = 1e-5
# Beyond this distance covariances would lead to subnormal numbers, which are many times slower.
FARTHEST = 30.0
# The least noise, as a share of the target's variance. Single precision needs it.
LEAST_NOISE = 1e-3
# Covariances are made in pieces of about this many cells, which fit the processor's cache.
CELLS = 2**18


@dataclass(frozen=True)
class Term:
    """One summand: variance x shape(distance), between nodes that share the code in column `within`."""

    shape: Literal["smooth", "rough", "flat"]
    """Matern 3/2, exponential, or constant."""
    width: int = 0
    """How many of the leading columns count in the distance."""
    placed: bool = False
    """Whether distance on the map does."""
    within: int | None = None


@dataclass(frozen=True, eq=False)
class Kernel:
    """A sum of terms, scaled by an amplitude that varies with the features, as the noise does."""

    layout: Layout
    terms: tuple[Term, ...]
    logs: np.ndarray
    """A row per term: the logarithms of each smooth column's weight, of the map's weight, and of the variance.
    Then a row of slopes for the amplitude, and one of slopes and (last) the intercept for the noise."""

    @classmethod
    def initial(cls, layout: Layout, rows: np.ndarray) -> "Kernel":
        """Where learning starts, for a target of unit variance."""
        near, every = layout.own + layout.pooled, layout.smooth.stop
        extent = max(float(np.hypot(*rows[:, layout.xy].std(axis=0))), 1.0)
        # Each term with the weight of the features, the weight of the map, and its variance.
        start = [(Term("smooth", every, layout.placed), 0.6, 0.15 / extent, 2.0)]
        if layout.placed:
            start += [
                (Term("smooth", near, True), 1.2, 0.25, 0.1),
                (Term("rough", 0, True), 1, 1 / extent, 0.1),
                (Term("rough", 0, True), 1, 1, 0.02),
            ]
        if len(np.unique(rows[:, layout.site])) < len(rows):
            start.append((Term("rough", layout.own, within=layout.site), 0.7, 1, 0.04))
        start += [(Term("flat", within=layout.site + n), 1, 1, 0.02) for n in range(1, layout.codes)]
        logs = np.zeros((len(start) + 2, every + 2))
        relative = np.where(np.arange(every) < near, 1, 0.5) / np.sqrt(max(layout.own, 4))
        for row, (_, weight, reach, variance) in zip(logs, start, strict=False):
            row[:] = np.log([*weight * relative, reach, variance])
        logs[-1, -1] = np.log(0.1)
        return cls(layout, tuple(term for term, *_ in start), logs)

    @cached_property
    def scales(self) -> np.ndarray:
        return np.exp(self.logs).astype(np.float32)

    def amplitude(self, rows: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(rows[:, self.layout.smooth] @ self.logs[-2, :-2], -2, 2), dtype=np.float32)

    def noise(self, rows: np.ndarray) -> np.ndarray:
        slopes = np.clip(rows[:, self.layout.smooth] @ self.logs[-1, :-2], -4, 4)
        return np.exp(slopes + self.logs[-1, -1]) + LEAST_NOISE

    def weighted(self, number: int, rows: np.ndarray) -> np.ndarray:
        """The columns as a term measures them."""
        width = self.terms[number].width
        return rows[:, :width] * self.scales[number, :width]

    def against(self, rows: np.ndarray) -> "Against":
        """Prepare to compare any rows with these."""
        factors = []
        for number in range(len(self.terms)):
            x = self.weighted(number, rows).T
            factors.append(np.vstack([x, np.ones(len(rows), x.dtype), (x**2).sum(axis=0)]))
        return Against(
            self,
            np.ascontiguousarray(rows[:, self.layout.xy.start :].T, np.float32),
            factors,
            self.amplitude(rows),
        )

    def gradient(self, rows: np.ndarray, by_covariance: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The derivative of a loss by `logs`, given the function from the covariance to the derivative by it."""
        against = self.against(rows)
        apart = against.apart(rows)
        parts = [against.term(number, rows, apart, slope=True) for number in range(len(self.terms))]
        noise, outer = self.noise(rows), np.outer(against.amplitude, against.amplitude)
        signal = sum(value for value, _ in parts) * outer
        pull = by_covariance(signal + np.diag(noise.astype(np.float32)))

        smooth, gradient = rows[:, self.layout.smooth], np.zeros_like(self.logs)
        gradient[-2, :-2] = 2 * np.einsum("ij,ij->i", pull, signal) @ smooth
        by_noise = np.diag(pull) * (noise - LEAST_NOISE)
        gradient[-1, :-2], gradient[-1, -1] = by_noise @ smooth, by_noise.sum()
        pull *= outer
        for number, (term, (value, slope)) in enumerate(zip(self.terms, parts, strict=True)):
            gradient[number, -1] = np.vdot(pull, value)
            if slope is not None:
                slope *= pull
                np.fill_diagonal(slope, 0)
                x = self.weighted(number, rows)
                gradient[number, : term.width] = 4 * (
                    slope.sum(axis=1) @ x**2 - (x * (slope @ x)).sum(axis=0)
                )
                gradient[number, -2] = 2 * term.placed * self.scales[number, -2] ** 2 * np.vdot(slope, apart)
        return gradient


@dataclass(frozen=True, eq=False)
class Against:
    """A kernel with one side fixed."""

    kernel: Kernel
    places: np.ndarray
    """A row for x, for y and for each code."""
    factors: list[np.ndarray]
    """For each term, what turns weighted columns into squared distances by one product."""
    amplitude: np.ndarray

    def onward(self, first: int) -> "Against":
        """Without the rows before `first`."""
        factors = [factor[:, first:] for factor in self.factors]
        return Against(self.kernel, self.places[:, first:], factors, self.amplitude[first:])

    def chunks(self, positions: np.ndarray) -> list[np.ndarray]:
        height = max(32, CELLS // len(self.amplitude))
        return np.split(positions, range(height, len(positions), height))

    def covariance(self, rows: np.ndarray) -> np.ndarray:
        # What depends on the place alone is worked out once for each run of rows at one place.
        layout = self.kernel.layout
        place = rows[:, layout.xy.start : layout.site + layout.codes].view(np.uint32)
        moved = np.ones(len(rows), dtype=bool)
        moved[1:] = (place[1:] != place[:-1]).any(axis=1)
        run = slice(None) if moved.all() else np.cumsum(moved) - 1
        apart = self.apart(rows[moved])
        total = np.zeros_like(apart)
        for number, term in enumerate(self.kernel.terms):
            if not term.width:
                total += self.term(number, rows[moved], apart)[0]
        total, apart = total[run], apart[run]
        for number, term in enumerate(self.kernel.terms):
            if term.width:
                total += self.term(number, rows, apart)[0]
        total *= self.amplitude
        total *= self.kernel.amplitude(rows)[:, None]
        return total

    def apart(self, rows: np.ndarray) -> np.ndarray:
        """Squared distances on the map, by differences: products would lose the short ones to rounding."""
        x, y = rows[:, self.kernel.layout.xy].T.astype(np.float32)
        east, north = x[:, None] - self.places[0], y[:, None] - self.places[1]
        east *= east
        east += np.square(north, out=north)
        return east

    def term(
        self, number: int, rows: np.ndarray, apart: np.ndarray, slope: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """A term's value and, if asked, its derivative by the squared distance."""
        term, (reach, variance) = self.kernel.terms[number], self.kernel.scales[number, -2:]
        if term.within is not None:
            codes = self.places[term.within - self.kernel.layout.xy.start]
            variance = variance * (rows[:, term.within, None] == codes)
        if term.shape == "flat":
            return variance, None
        x = self.kernel.weighted(number, rows)
        squares = (x**2).sum(axis=1, keepdims=True)
        distance = apart * (term.placed * reach**2)
        if term.width:
            distance += np.hstack([-2 * x, squares, np.ones_like(squares)]) @ self.factors[number]
        np.sqrt(distance.clip(SOFTENING, FARTHEST**2, out=distance), out=distance)
        value = np.negative(distance)
        np.exp(value, out=value)
        value *= variance
        derivative = None
        if slope:
            derivative = -0.5 * value if term.shape == "smooth" else -0.5 * value / distance
        if term.shape == "smooth":
            distance += 1
            value *= distance
        return value, derivative
