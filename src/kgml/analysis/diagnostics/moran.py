"""Moran's I, on row-standardised weights among the nodes that have a value."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from scipy import sparse

from kgml.kg.graph import GeoGraph
from kgml.models.design import two_sided
from kgml.models.spatial.weights import Weights, weights_among

# The share of false finds that is allowed among the local clusters.
FALSE_FINDS = 0.05

# Shuffles that share one pass over the edges.
LANES = 32
# Each holds two copies of all the lanes.
_MOST_THREADS = 4


def moran_i(values: pd.Series, graph: GeoGraph) -> float:
    """Moran's I of values by node id. NaN if they are constant, or no two of their nodes are neighbours."""
    values = values.dropna()
    weights = weights_among(graph, graph.index.get_indexer(values.index))
    return statistic(values.to_numpy(dtype=float), weights)


def statistic(values: np.ndarray, weights: Weights) -> float:
    total = weights.row_sums.sum()
    if not total or np.ptp(values) == 0:
        return np.nan
    z = values - values.mean()
    return float(len(z) / total * (z @ (weights @ z)) / (z @ z))


def moran_test(
    values: np.ndarray, weights: Weights, permutations: int = 999, seed: int = 0, threads: int = 1
) -> dict[str, float]:
    """I with its z and p under randomisation (Cliff and Ord), and the one-sided p from permutations."""
    n, z, found = len(values), values - values.mean(), statistic(values, weights)
    s0, s1 = weights.row_sums.sum(), weights.trace
    s2 = np.sum((weights.row_sums + weights.T.row_sums) ** 2)
    kurtosis = n * np.sum(z**4) / (z @ z) ** 2
    plain = n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * s0**2)
    tails = kurtosis * ((n * n - n) * s1 - 2 * n * s2 + 6 * s0**2)
    variance = (plain - tails) / ((n - 1) * (n - 2) * (n - 3) * s0**2) - 1 / (n - 1) ** 2
    test = _test(found, -1 / (n - 1), variance)
    if permutations:
        shuffled, seen = shuffled_products(z, weights, permutations, seed, threads), z @ (weights @ z)
        slack = 1e-6 * (z @ z)
        beyond = min(np.sum(shuffled >= seen - slack), np.sum(shuffled <= seen + slack))
        test["p_permutation"] = (beyond + 1) / (permutations + 1)
    return test


def shuffled_products(z: np.ndarray, weights: Weights, count: int, seed: int, threads: int = 1) -> np.ndarray:
    """z'Wz for `count` permutations of z.

    Each is one of `LANES` shuffles followed by one of `count / LANES` others. So all are uniform and any two
    are independent, which gives p the same mean and variance as shuffling afresh, for a fraction of the work.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    both = weights.symmetrised.between
    # Any order of the vertices gives the same distribution, and this one keeps neighbours near in memory.
    order = reverse_cuthill_mckee(both, symmetric_mode=True)
    lower = sparse.tril(both[order][:, order], -1, format="csr").astype(np.float32)
    counts, own = weights.counts[order].astype(int), weights.own[order].astype(np.float32)
    random, unit = np.random.default_rng(seed), z.std()
    scaled = (z / unit).astype(np.float32)

    def shuffle(random: np.random.Generator) -> np.ndarray:
        return scaled[random.permutation(len(z))]

    def products(random: np.random.Generator) -> np.ndarray:
        totals, within = lanes.take(random.permutation(len(z)), axis=0), 0
        if len(order) < len(z):
            totals, squares = (
                np.add.reduceat(part, counts.cumsum() - counts) for part in (totals, totals**2)
            )
            within = own @ (totals**2 - squares)
        return within + np.einsum("ij,ij->j", totals, lower @ totals)

    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        lanes = np.column_stack(list(pool.map(shuffle, random.spawn(LANES))))
        found = list(pool.map(products, random.spawn(-(-count // LANES))))
    return np.concatenate(found, dtype=float)[:count] * unit**2


def residual_moran_test(residual: np.ndarray, x: np.ndarray, weights: Weights) -> dict[str, float]:
    """I of least-squares residuals, with the mean and variance that the regressors `x` give it."""
    n, freedom, inverse = len(x), len(x) - x.shape[1], np.linalg.inv(x.T @ x)
    lagged, scale = weights.symmetrised @ x / 2, n / weights.row_sums.sum()
    a, b = inverse @ x.T @ lagged, inverse @ lagged.T @ lagged
    spread = weights.trace + 2 * np.trace(a @ a) - 4 * b.trace() - 2 * a.trace() ** 2 / freedom
    variance = scale**2 * spread / (freedom * (freedom + 2))
    return _test(statistic(residual, weights), -scale * a.trace() / freedom, variance)


def _test(found: float, expected: float, variance: float) -> dict[str, float]:
    z = (found - expected) / np.sqrt(variance) if variance > 1e-14 else np.nan
    return {"statistic": found, "expected": expected, "z": z, "p": float(two_sided(z))}


def local_moran(values: np.ndarray, weights: Weights) -> pd.DataFrame:
    """Anselin's local I of each node, and its cluster.

    z and p come from the exact mean and variance of I when the other nodes' values are shuffled (Sokal,
    Oden and Thomson, 1998). A cluster is named where p passes the Benjamini-Hochberg rule.
    """
    from scipy.stats import false_discovery_control

    n, own = len(values), (values - values.mean()) / values.std()
    lag, total, squares = weights @ own, weights.row_sums, weights.times(weights).row_sums
    others = (n - own**2) / (n - 1) - (own / (n - 1)) ** 2
    variance = others * (n - 1) / (n - 2) * (squares - total**2 / (n - 1))
    z = np.sign(own) * (lag + own * total / (n - 1)) / np.sqrt(np.where(variance > 1e-14, variance, np.nan))
    p, tested = two_sided(z), ~np.isnan(z)
    cluster = np.where(total > 0, "none", "no neighbours").astype(object)
    found = np.flatnonzero(tested)[false_discovery_control(p[tested]) <= FALSE_FINDS] if tested.any() else []
    names = np.array(["low-low", "low-high", "high-low", "high-high"])
    cluster[found] = names[2 * (own[found] > 0) + (lag[found] > 0)]
    columns = {"value": values, "standardised": own, "lag": lag, "i": own * lag * (n - 1) / n}
    return pd.DataFrame({**columns, "z": z, "p": p, "cluster": pd.array(cluster, dtype="str")})
