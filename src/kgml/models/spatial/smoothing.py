"""Kernel-weighted sums over sites, and the search for a bandwidth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.spatial import KDTree

from kgml.models.spatial import kernels

LEAF = 16

# An adaptive bandwidth reaches just past its last site, as in GWR4 and mgwr.
JUST_PAST = 1.0000001

# The bandwidths that a search chooses among lie this far apart, as a ratio.
FINEST = 1.01


def distinct(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct points, with near ones next to each other, and the position of each row among them."""
    unique, position = np.unique(xy[:, 0] + 1j * xy[:, 1], return_inverse=True)
    points = np.column_stack([unique.real, unique.imag])
    order = KDTree(points, leafsize=2).indices
    return points[order], np.argsort(order)[position]


@dataclass(frozen=True, eq=False)
class Smoother:
    sites: np.ndarray
    """Coordinates in metres, as `distinct` orders them."""
    gaussian: bool
    fixed: bool
    """Whether a bandwidth is in metres. Otherwise it counts sites."""

    @cached_property
    def _tree(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        levels = [np.array([[0, len(self.sites)]])]
        while np.diff(levels[-1]).max() > LEAF:
            start, end = levels[-1].T
            middle = (start + end) // 2
            levels.append(np.column_stack([start, middle, middle, end]).reshape(-1, 2))
        corners = [
            np.vstack([extreme.reduceat(self.sites, level[:, 0]) for level in levels])
            for extreme in (np.minimum, np.maximum)
        ]
        return self.sites[:, 0].copy(), self.sites[:, 1].copy(), np.hstack(corners), np.vstack(levels)

    def radii(self, points: np.ndarray, bandwidth: float) -> np.ndarray:
        """The kernel's width in metres at each point."""
        return np.full(len(points), float(bandwidth)) if self.fixed else self._reach(points, int(bandwidth))

    def _reach(self, points: np.ndarray, count: int) -> np.ndarray:
        distances = kernels.kth_distances(points, *self._tree, min(count, len(self.sites)))
        return np.maximum(distances * JUST_PAST, 1e-6)

    def sums(
        self,
        points: np.ndarray,
        radii: np.ndarray,
        values: np.ndarray,
        *,
        squared: bool = False,
        others: bool = False,
    ) -> np.ndarray:
        """For each point, the weighted sum of `values`, which has a row per site."""
        values = np.ascontiguousarray(values)
        return kernels.weighted_sums(points, radii, *self._tree, values, self.gaussian, squared, others)

    def candidates(self, terms: int) -> np.ndarray:
        """The bandwidths to choose among, from narrow to global. An adaptive one starts where GWR4's does."""
        if self.fixed:
            least = np.median(self._reach(self.sites, 2 * terms + 2)) / (2 if self.gaussian else 1)
            most = max(2 * np.hypot(*np.ptp(self.sites, axis=0)), least)
        else:
            least, most = min(40 + 2 * terms, len(self.sites)), len(self.sites)
        spaced = np.geomspace(least, most, 2 + int(np.log(most / least) / np.log(FINEST)))
        return np.unique(spaced if self.fixed else spaced.round())


def best_bandwidth(
    candidates: np.ndarray, loss: Callable[[float], float], near: float | None = None
) -> float:
    """Double the bandwidth until the loss has risen twice, then close in on the least by halving the step.

    Narrow bandwidths are the cheap ones, so a local fit never pays for a global one. With `near`, the search
    only walks downhill from that bandwidth.
    """
    last = len(candidates) - 1
    at = cache(lambda position: loss(candidates[position]))
    if near is None:
        best, stride = 0, 32
        for position in [*range(0, last, 2 * stride), last]:
            if at(position) <= at(best):
                best = position
            elif position - best > 2 * stride:
                break
    else:
        best, stride = int(np.searchsorted(candidates, near)), 8
    while stride:
        sides = (max(best - stride, 0), min(best + stride, last))
        better = next((side for side in sides if at(side) < at(best)), best)
        stride, best = stride if better != best else stride // 2, better
    return float(candidates[best])


def aicc(squares: float, parameters: float, rows: int) -> float:
    """Hurvich's corrected AIC, from the residual sum of squares and the trace of the hat matrix."""
    if parameters >= rows - 2:
        return np.inf
    spread = np.log(2 * np.pi * max(squares, 1e-300) / rows)
    return float(rows * (spread + (rows + parameters) / (rows - parameters - 2)))
