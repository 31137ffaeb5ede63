"""The Gaussian process: exact on a few thousand units, and in overlapping tiles beyond.

A unit is a node, or like nodes of one site merged. Besides the process, a fit gives what it would have
predicted for training rows had they been held out as the test is, in closed form.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, solve_triangular
from scipy.spatial import KDTree

from kgml.models.ensemble.holding import Holding
from kgml.models.ensemble.kernel import Against, Kernel
from kgml.models.ensemble.likelihood import cholesky, inverse, inverse_diagonal
from kgml.models.ensemble.threads import mapped
from kgml.models.ensemble.tiling import merged, positions, tiles

# Merging loses detail that no number of rows brings back: this share of one row's noise.
LOST = 0.05

# From some rows' positions, and their covariances with a tile's units, to their held-out predictions.
_HeldOut = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Process:
    kernel: Kernel
    units: np.ndarray
    home: np.ndarray
    """For each unit, the tile that predicts near it."""
    members: np.ndarray
    weights: np.ndarray
    """The units of one tile after another, and the weight of each in the tile's predictions."""
    starts: np.ndarray

    @cached_property
    def _nearest(self) -> KDTree:
        return KDTree(self.kernel.layout.anchors(self.units))

    @property
    def tile_size(self) -> int:
        return int(np.diff(self.starts).max())

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Rows in single precision are faster, but their rounding then varies with the rows beside them."""
        home = np.zeros(len(rows), dtype=int)
        if len(self.starts) > 2:
            home = self.home[self._nearest.query(self.kernel.layout.anchors(rows))[1]]
        values = np.zeros((len(rows), self.weights.shape[1]))
        for tile, inside in positions(home).items():
            span = slice(*self.starts[tile : tile + 2])
            against = self.kernel.against(self.units[self.members[span]].astype(rows.dtype))
            weights = self.weights[span].astype(rows.dtype)
            for part in against.chunks(inside):
                values[part] = against.covariance(rows[part]) @ weights
        return values


@dataclass(frozen=True, eq=False)
class Evidence:
    """The training rows, and the units that they are merged into."""

    kernel: Kernel
    rows: np.ndarray
    target: np.ndarray
    holding: Holding
    unit: np.ndarray
    """For each row. Units are numbered in order of their group or step."""

    @classmethod
    def gather(
        cls, kernel: Kernel, rows: np.ndarray, target: np.ndarray, holding: Holding, most: int
    ) -> "Evidence":
        """A site has at least one unit for each group or step, and more while there are under `most` in all."""
        own, terms = kernel.layout.own, [number for number, term in enumerate(kernel.terms) if term.width]
        relevance = np.sqrt(kernel.scales[terms, -1] @ kernel.scales[terms, :own] ** 2)
        cell = holding.keys * 2**24 + rows[:, kernel.layout.site].astype(int)
        return cls(kernel, rows, target, holding, merged(cell, rows[:, :own] * relevance, most))

    def condition(self, asked: np.ndarray, exact: int, threads: int) -> tuple[Process, np.ndarray]:
        """The process, and held-out predictions for the rows at the positions `asked`."""
        units = self.rows[self._first]
        units[:, self.kernel.layout.smooth] = self._pooled(self.rows[:, self.kernel.layout.smooth])
        home, members = tiles(self.kernel.layout.anchors(units), exact)
        wanted, held = positions(home[self.unit[asked]]), np.zeros((len(asked), self.target.shape[1]))
        inner = threads if len(members) == 1 else 1

        def solve(tile: int) -> np.ndarray:
            inside, here = members[tile], wanted.get(tile, asked[:0])
            against = self.kernel.against(units[inside])
            factor = self._factor(against, units[inside], self._variance[inside], inner)
            weights = cho_solve((factor, True), self._means[inside].astype(np.float32), check_finite=False)
            if self.holding.kind == "row" and len(units) == len(self.rows):
                left_out = self._means[inside] - weights / inverse_diagonal(factor)[:, None]
                held[here] = left_out[np.searchsorted(inside, self.unit[asked[here]])]
            elif len(here):
                without = {
                    "row": self._without_row,
                    "group": self._without_group,
                    "future": self._without_future,
                }
                held_out = without[self.holding.kind](inside, factor, weights)

                def fill(part: np.ndarray) -> None:
                    held[part] = held_out(asked[part], against.covariance(self.rows[asked[part]]))

                mapped(fill, against.chunks(here[np.argsort(self.unit[asked[here]], kind="stable")]), inner)
            return weights

        weights = np.vstack(mapped(solve, range(len(members)), threads))
        starts = np.cumsum([0, *map(len, members)])
        return Process(self.kernel, units, home, np.concatenate(members), weights, starts), held

    @cached_property
    def _first(self) -> np.ndarray:
        return np.unique(self.unit, return_index=True)[1]

    @cached_property
    def _noise(self) -> np.ndarray:
        return self.kernel.noise(self.rows)

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.bincount(self.unit, 1 / self._noise)

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.unit)

    @cached_property
    def _variance(self) -> np.ndarray:
        return (1 + LOST * self._counts * (self._counts > 1)) / self._precision

    @cached_property
    def _means(self) -> np.ndarray:
        return self._pooled(self.target)

    def _pooled(self, values: np.ndarray) -> np.ndarray:
        shares = 1 / self._noise / self._precision[self.unit]
        return sparse.csr_array((shares, (self.unit, np.arange(len(self.unit))))) @ values

    @staticmethod
    def _factor(against: Against, units: np.ndarray, variance: np.ndarray, threads: int) -> np.ndarray:
        covariance = np.zeros((len(units), len(units)), np.float32)

        def fill(part: np.ndarray) -> None:
            covariance[part, part[0] :] = against.onward(part[0]).covariance(units[part])

        mapped(fill, against.chunks(np.arange(len(units))), threads)
        covariance[np.diag_indices(len(units))] += variance
        return cholesky(covariance)

    def _without_row(self, members: np.ndarray, factor: np.ndarray, weights: np.ndarray) -> _HeldOut:
        """Without one row its unit has another mean and more noise, or is gone: a change of rank one."""
        precision = inverse(factor)

        def held_out(rows: np.ndarray, cross: np.ndarray) -> np.ndarray:
            unit = self.unit[rows]
            member = np.searchsorted(members, unit)
            diagonal, before = precision[member, member, None], weights[member]
            shared, own = self._counts[unit, None] > 1, 1 / self._noise[rows, None]
            rest = np.where(shared, self._precision[unit, None] - own, 1e-12)
            shift = shared * (self._means[unit] - self.target[rows]) * own / rest
            after = (before / diagonal + shift) / (1 / diagonal + 1 / rest - 1 / self._precision[unit, None])
            leverage = np.einsum("ij,ij->i", cross, precision[member])[:, None] / diagonal
            return cross @ weights + leverage * (after - before)

        return held_out

    def _without_group(self, members: np.ndarray, factor: np.ndarray, weights: np.ndarray) -> _HeldOut:
        precision, groups = inverse(factor), self.holding.keys[self._first[members]]

        def reweighted(group: int) -> np.ndarray:
            span = slice(*np.searchsorted(groups, [group, group + 1]))
            return weights - precision[span].T @ np.linalg.solve(precision[span, span], weights[span])

        return self._by_key(reweighted)

    def _without_future(self, members: np.ndarray, factor: np.ndarray, weights: np.ndarray) -> _HeldOut:
        """Units are in order of time, so the factor of the past is a corner of the whole's."""
        steps, observed = self.holding.keys[self._first[members]], self._means[members].astype(np.float32)
        whitened = solve_triangular(factor, observed, lower=True, check_finite=False)

        def reweighted(step: int) -> np.ndarray:
            past = whitened * (steps < step)[:, None]
            return solve_triangular(factor, past, trans="T", lower=True, check_finite=False)

        return self._by_key(reweighted)

    def _by_key(self, reweighted: Callable[[int], np.ndarray]) -> _HeldOut:
        # Rows come in order of key, so a few recent results are all that is worth keeping.
        recent = lru_cache(16)(reweighted)

        def held_out(rows: np.ndarray, cross: np.ndarray) -> np.ndarray:
            parts = positions(self.holding.keys[rows]).items()
            return np.vstack([cross[inside] @ recent(key) for key, inside in parts])

        return held_out
