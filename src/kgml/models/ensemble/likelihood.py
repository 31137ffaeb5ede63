"""A kernel's settings, by stochastic ascent of the marginal likelihood with a prior around their start.

Each step sees a few hundred rows in clumps from all over the map: rows within a clump tell of short
distances, and the clumps together of long ones and of the features. The cost does not grow with the data.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from kgml.models.ensemble.kernel import Kernel
from kgml.models.ensemble.tiling import pieces

BATCH, CLUMP = 512, 32
RATE = 0.15
# The prior's standard deviations: of the logarithm of a weight, of a reach or variance, and of a slope.
WEIGHT_SD, SCALE_SD, AMPLITUDE_SD, NOISE_SD = 0.8, 1.5, 0.05, 0.1


def learn(kernel: Kernel, rows: np.ndarray, target: np.ndarray, steps: int, seed: int) -> Kernel:
    random = np.random.default_rng(seed)
    kept = _thinned(rows[:, kernel.layout.site].astype(int), random)
    clumps = [kept[part] for part in pieces(kernel.layout.anchors(rows[kept]), CLUMP)]
    per_batch = int(np.ceil(BATCH * len(clumps) / len(kept)))

    # The settings are their start, plus a move in units of the prior, plus one move for all weights of a term.
    prior = np.full(kernel.logs.shape, WEIGHT_SD)
    prior[-2], prior[-1], prior[:, -2:] = AMPLITUDE_SD, NOISE_SD, SCALE_SD
    together = np.zeros_like(prior)
    together[:-2, :-2] = 1
    move, mean, square = np.zeros((3, len(prior), len(prior[0]) + 1))

    def moved() -> Kernel:
        return replace(kernel, logs=kernel.logs + move[:, :-1] * prior + move[:, -1:] * together)

    queue: list[int] = []
    for step in range(steps):
        if len(queue) < per_batch:
            queue = random.permutation(len(clumps)).tolist()
        batch, queue = np.concatenate([clumps[n] for n in queue[:per_batch]]), queue[per_batch:]
        slope = moved().gradient(rows[batch], partial(_by_covariance, target[batch])) * len(kept) / len(batch)
        slope = np.column_stack([slope * prior, (slope * together).sum(axis=1)]) + move
        # Adam, with a rate that falls to zero over the second half.
        mean += (slope - mean) * max(0.2, 1 / (step + 1))
        square += (slope**2 - square) * max(0.05, 1 / (step + 1))
        move -= RATE * min(1, 2 * (1 - step / steps)) * mean / (np.sqrt(square) + 1e-3)
    return moved()


def _thinned(site: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Positions of one row from most sites and of a few from some, or of more where sites are few.

    Otherwise the largest sites would fill every batch, and little be learned of how sites differ.
    """
    order = random.permutation(len(site))
    share = np.where(random.random(site.max() + 1) < 0.15, 4, 1)
    rank = pd.Series(order).groupby(site[order]).cumcount().to_numpy() / share[site[order]]
    return order[np.argsort(rank, kind="stable")[: max((rank < 1).sum(), 2 * BATCH)]]


def _by_covariance(target: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The derivative of the negative log likelihood, as a mean over the target's columns."""
    precision = inverse(cholesky(covariance))
    weights = precision @ target.astype(np.float32)
    precision -= np.dot(weights, weights.T / target.shape[1])
    precision *= 0.5
    return precision


def cholesky(covariance: np.ndarray) -> np.ndarray:
    """The lower factor, from the upper triangle.

    Where rounding has made the matrix indefinite, its diagonal is raised in place.
    """
    for power in range(-5, 1):
        factor, failed = lapack.spotrf(covariance.T, lower=True)
        if not failed:
            return factor
        covariance[np.diag_indices(len(covariance))] *= 1 + 10.0**power
    raise np.linalg.LinAlgError("the covariance is not positive definite")


def inverse(factor: np.ndarray) -> np.ndarray:
    """Of the matrix with this Cholesky factor, which it overwrites."""
    half = lapack.spotri(factor, lower=True, overwrite_c=True)[0].T
    half += np.triu(half, 1).T
    return half


def inverse_diagonal(factor: np.ndarray) -> np.ndarray:
    """The diagonal of `inverse`, for half the work."""
    half = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
    return np.einsum("ij,ij->j", half, half)
