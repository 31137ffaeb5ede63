"""Tests of means among rows that come in clusters, and the correction for making many tests."""

import numpy as np
import pandas as pd

from kgml.models.design import two_sided


def holm(p: pd.Series) -> pd.Series:
    """p-values that hold the chance of any false find among them to their level. Missing ones do not count."""
    rising = p.dropna().sort_values()
    return (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def mean_test(first: pd.Series, second: pd.Series | None = None, *, noise: float = 0.0) -> dict[str, float]:
    """Whether the mean of `first` is 0, or equals that of `second`. The index of each names its rows' clusters.

    Gives t and p as if rows were independent (Welch's, for two), then se_clustered and p_clustered. These
    leave out each cluster in turn, and take their degrees of freedom from Kish's effective number of clusters.
    Where `noise` is larger than the clustered error, the error is the geometric mean of the two.
    """
    parts = [first] if second is None else [first, -second]
    estimate = sum(part.mean() for part in parts)
    errors = np.array([part.var() / len(part) for part in parts])
    shifts, sizes = zip(*map(_without_each, parts), strict=True)
    variance = (pd.concat(shifts).groupby(level=0).sum() ** 2).sum() if min(map(len, sizes)) > 1 else np.nan
    error = np.sqrt(np.maximum(variance, np.sqrt(variance) * noise))
    clustered = np.array([(shift**2).sum() for shift in shifts])
    effective = np.array([size.sum() ** 2 / (size**2).sum() - 1 for size in sizes])
    with np.errstate(divide="ignore", invalid="ignore"):
        t = estimate / np.sqrt(errors.sum())
        p = two_sided(t, _freedom(errors, np.array([len(part) - 1 for part in parts])))
        p_clustered = two_sided(estimate / error, _freedom(clustered, effective))
    return {"t": t, "p": p, "se_clustered": error, "p_clustered": p_clustered}


def _without_each(values: pd.Series) -> tuple[pd.Series, pd.Series]:
    """How far the mean moves without each cluster, scaled as the jackknife does; and the clusters' sizes."""
    clusters = (values - values.mean()).groupby(level=0)
    size = clusters.size().astype(float)
    return clusters.sum() / (len(values) - size) * np.sqrt(1 - 1 / len(size)), size


def _freedom(variances: np.ndarray, freedoms: np.ndarray) -> float:
    """Satterthwaite's, for a sum of variances."""
    return variances.sum() ** 2 / np.sum(variances**2 / freedoms)
