"""The spatial multiplier (I - rho W)^-1: its products, determinant and traces, with no dense matrix.

Among nodes that share vertices W splits in two. On values that are equal within each vertex it acts as a
matrix of vertices; on each contrast within a vertex, as minus the vertex's own weight.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from kgml.models.spatial.weights import Weights

# Up to these numbers of vertices the traces are exact. Past them, they come from random probes.
EXACT_TRACE = 100_000
EXACT_SQUARES = 2_000
PROBES = 64


def multiplied(weights: Weights, rho: float, values: np.ndarray) -> np.ndarray:
    """(I - rho W)^-1 values, by its power series, for rows that sum to at most 1."""
    total = values
    for _ in range(int(np.log(1e-12) / np.log(max(abs(rho), 1e-6)))):
        total = values + rho * (weights @ total)
    return total


def log_determinant(weights: Weights, rho: complex) -> complex:
    """log |I - rho W|."""
    pivots = _factors(_of_vertices(weights), rho).U.diagonal()
    return np.log(pivots).sum() + (weights.counts - 1) @ np.log(1 + rho * weights.own)


def feedback(weights: Weights, rho: float, seed: int) -> float:
    """tr(G), where G = W (I - rho W)^-1."""
    if len(weights.counts) <= EXACT_TRACE:
        # Minus the slope of the log determinant, which a tiny imaginary step gives to the last digit.
        return -log_determinant(weights, rho + 1e-20j).imag / 1e-20
    probe = np.random.default_rng(seed).choice([-1.0, 1.0], len(weights))
    first_terms = rho * weights.times(weights.T).row_sums.sum()
    return first_terms + rho**2 * probe @ (weights @ (weights @ (weights @ multiplied(weights, rho, probe))))


def feedback_squares(weights: Weights, rho: float, seed: int) -> float:
    """tr(GG + G'G)."""
    matrix = _of_vertices(weights)
    factors, size = _factors(matrix, rho), matrix.shape[0]
    random, total = np.random.default_rng(seed), 0.0
    for start in range(0, size if size <= EXACT_SQUARES else PROBES, 16):
        if size <= EXACT_SQUARES:
            probes = np.eye(size, 16, -start)
        else:
            probes = random.choice([-1.0, 1.0], (size, 16)) / np.sqrt(PROBES)
        forward = matrix @ factors.solve(probes)
        total += np.sum(forward * (forward + matrix.T @ factors.solve(probes, "T")))
    return total + 2 * (weights.counts - 1) @ (weights.own / (1 + rho * weights.own)) ** 2


def _of_vertices(weights: Weights) -> sparse.csc_array:
    root = sparse.diags_array(np.sqrt(weights.counts))
    return sparse.csc_array(root @ weights.between @ root - sparse.diags_array(weights.own))


def _factors(matrix: sparse.csc_array, rho: complex) -> SuperLU:
    # The matrix is similar to one whose diagonal dominates, so it needs no pivoting, and this ordering holds.
    system = sparse.csc_array(sparse.eye_array(matrix.shape[0]) - rho * matrix)
    return splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
