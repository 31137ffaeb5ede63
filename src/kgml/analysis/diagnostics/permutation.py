"""The compiled loop of Moran's permutation test."""

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from kgml.models.spatial.weights import Weights

# Shuffles that share one pass over the edges.
LANES = 8


def shuffled_products(z: np.ndarray, weights: Weights, count: int, seed: int) -> np.ndarray:
    """z'Wz for `count` shuffles of z."""
    both = weights.symmetrised().between
    # Any order of the vertices gives the same distribution, and this one keeps neighbours near in memory.
    order = reverse_cuthill_mckee(both, symmetric_mode=True)
    lower = sparse.tril(both[order][:, order], -1, format="csr")
    starts = np.append(0, weights.counts[order].cumsum()).astype(int)
    random, z = np.random.default_rng(seed), z.copy()
    totals, found = np.empty((len(order), LANES)), []
    own = weights.own[order]
    for _ in range(0, count, LANES):
        within = [_deal(z, random.random(len(z)), starts, own, totals[:, lane]) for lane in range(LANES)]
        found.append(within + _across(lower.indptr, lower.indices, lower.data, totals))
    return np.concatenate(found)[:count]


@njit(cache=True, nogil=True)
def _deal(z: np.ndarray, draws: np.ndarray, starts: np.ndarray, own: np.ndarray, totals: np.ndarray) -> float:
    """Shuffle z and sum it by vertex into `totals`. Gives the part of z'Wz within vertices."""
    within = 0.0
    for vertex in range(len(own)):
        total, squares = 0.0, 0.0
        for at in range(starts[vertex], starts[vertex + 1]):
            other = at + int(draws[at] * (len(z) - at))
            z[at], z[other] = z[other], z[at]
            total, squares = total + z[at], squares + z[at] ** 2
        totals[vertex] = total
        within += own[vertex] * (total**2 - squares)
    return within


@njit(cache=True, nogil=True, fastmath=True)
def _across(starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    products = np.zeros(LANES)
    for row in range(len(totals)):
        for edge in range(starts[row], starts[row + 1]):
            for lane in range(LANES):
                products[lane] += weights[edge] * totals[row, lane] * totals[columns[edge], lane]
    return products
