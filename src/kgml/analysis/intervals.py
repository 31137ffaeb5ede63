"""Conformal prediction intervals, from the errors of predictions that were held out."""

import numpy as np
import pandas as pd

from kgml.analysis.problem import Task

COVERAGE = 0.9
ERRORS_PER_BIN = 150


def half_widths(calibration: pd.DataFrame, predicted: np.ndarray, coverage: float = COVERAGE) -> np.ndarray:
    """Half the interval around each prediction. `calibration` has observed and predicted on the same scale.

    Errors are measured against the mean error at that size of prediction, so a dear place gets a wider
    interval than a cheap one. With too few errors to promise the coverage, the result is NaN.
    """
    fitted = calibration["predicted"].to_numpy()
    error = np.abs(calibration["observed"].to_numpy() - fitted)
    rank = int(np.ceil(coverage * (len(error) + 1)))
    if rank > len(error):
        return np.full(len(predicted), np.nan)
    bins = np.array_split(np.argsort(fitted, kind="stable"), np.clip(len(error) // ERRORS_PER_BIN, 1, 8))
    if np.unique(fitted).size < ERRORS_PER_BIN:
        bins = [np.arange(len(error))]
    centres = [np.median(fitted[rows]) for rows in bins]
    usual = [error[rows].mean() + 0.05 * error.mean() + 1e-300 for rows in bins]
    quantile = np.partition(error / np.interp(fitted, centres, usual), rank - 1)[rank - 1]
    return quantile * np.interp(predicted, centres, usual)


def with_intervals(rows: pd.DataFrame, calibration: pd.DataFrame, task: Task) -> pd.DataFrame:
    """`rows` with lower and upper. Both tables are in the target's units."""
    if task.classes:
        return rows.assign(lower=np.nan, upper=np.nan)
    scaled = pd.DataFrame({name: task.modelled(calibration[name]) for name in ("observed", "predicted")})
    centre = task.modelled(rows["predicted"])
    half = half_widths(scaled.dropna(), centre.to_numpy())
    return rows.assign(lower=task.in_units(centre - half), upper=task.in_units(centre + half))
