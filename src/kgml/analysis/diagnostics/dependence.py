"""Tests for spatial dependence in a regression, and the model that they point to."""

import numpy as np
import pandas as pd
from scipy import special

from kgml.analysis.diagnostics.moran import moran_test, residual_moran_test
from kgml.models.linear import least_squares
from kgml.models.spatial.weights import Weights

TARGET, RESIDUALS = "Moran's I of the target", "Moran's I of the OLS residuals"
LEVEL = 0.05
_MODELS = {"lag": "slm", "error": "sem"}


def dependence_tests(
    y: np.ndarray, x: np.ndarray, weights: Weights, permutations: int = 999, seed: int = 0, threads: int = 1
) -> pd.DataFrame:
    """Moran's I of `y` and of its residuals on `x`, then the four Lagrange multiplier tests.

    Columns test, statistic, expected, z, p and p_permutation.
    """
    rows = {TARGET: moran_test(y, weights, permutations, seed, threads)}
    residual = y - x @ least_squares(x, y)
    if residual @ residual > 1e-16 * len(y) * y.var():
        rows[RESIDUALS] = residual_moran_test(residual, x, weights)
        for name, value in lagrange_multipliers(y - y.mean(), residual, x, weights).items():
            rows[name] = {"statistic": value, "p": special.chdtrc(1, value)}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("test")
    return table.reindex(columns=["statistic", "expected", "z", "p", "p_permutation"]).reset_index()


def lagrange_multipliers(
    y: np.ndarray, residual: np.ndarray, x: np.ndarray, weights: Weights
) -> dict[str, float]:
    """Anselin, Bera, Florax and Yoon (1996). The robust tests need features that tell lag from error."""
    variance, trace = np.mean(residual**2), weights.trace
    error, lag = residual @ (weights @ residual) / variance, residual @ (weights @ y) / variance
    spilled = weights @ (y - residual)
    apart = np.sum((spilled - x @ least_squares(x, spilled)) ** 2) / variance
    both = trace + apart
    apart = apart if apart > 1e-9 * trace else np.nan
    return {
        "LM lag": lag**2 / both,
        "LM error": error**2 / trace,
        "Robust LM lag": (lag - error) ** 2 / apart,
        "Robust LM error": (error - trace * lag / both) ** 2 / (trace * apart / both),
    }


def pointed_to(tests: pd.DataFrame) -> tuple[str, str]:
    """The model that Anselin's rule picks, and the reason in words."""
    value, p = (tests.set_index("test")[column] for column in ("statistic", "p"))
    if RESIDUALS not in value:
        return "ols", "The features give the target exactly, so there are no residuals to test."
    sizes = (
        f"Moran's I is {value[TARGET]:.2f} for the target and {value[RESIDUALS]:.2f} for its OLS residuals."
    )
    plain = [kind for kind in _MODELS if p[f"LM {kind}"] < LEVEL]
    robust = [kind for kind in _MODELS if p[f"Robust LM {kind}"] < LEVEL]
    if not plain:
        return "ols", f"{sizes} Neither LM test finds spatial dependence, so ols will do."
    if len(plain) == 1:
        kind, why = plain[0], f"Only the LM {plain[0]} test is significant"
    elif len(robust) == 1:
        kind, why = (
            robust[0],
            f"Both LM tests are significant, and of the robust ones only the {robust[0]} test",
        )
    else:
        kind = "lag" if value["LM lag"] > value["LM error"] * (1 + 1e-9) else "error"
        verb = "and so are both robust ones" if robust else "but the robust ones cannot tell them apart"
        why = f"Both LM tests are significant, {verb}; the {kind} test is at least as large"
    return _MODELS[kind], f"{sizes} {why}. This points to the spatial {kind} model: --model {_MODELS[kind]}."
