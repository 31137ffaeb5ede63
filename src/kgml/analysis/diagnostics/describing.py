"""Moments, collinearity, and differences between groups."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from kgml.analysis.significance import holm
from kgml.models.design import INTERCEPT, REFERENCE, Design, two_sided


def descriptives(numbers: pd.DataFrame) -> pd.DataFrame:
    """A row per column, with D'Agostino's test of skewness and Anscombe and Glynn's of excess kurtosis."""
    rows = []
    for name, column in numbers.items():
        values = column.dropna()
        row = {"variable": name, "n": len(values), "missing": len(column) - len(values)}
        row |= values.agg(["mean", "std", "min", "median", "max"]).rename({"std": "sd"}).to_dict()
        # With fewer values the tests' approximations do not hold.
        if len(values) >= 20 and row["min"] < row["max"]:
            centred = (values - row["mean"]).to_numpy()
            row |= {"skewness": stats.skew(centred), "skewness_p": stats.skewtest(centred).pvalue}
            row |= {
                "excess_kurtosis": stats.kurtosis(centred),
                "kurtosis_p": stats.kurtosistest(centred).pvalue,
            }
        rows.append(row)
    moments = [
        "mean",
        "sd",
        "min",
        "median",
        "max",
        "skewness",
        "skewness_p",
        "excess_kurtosis",
        "kurtosis_p",
    ]
    return pd.DataFrame(rows, columns=["variable", "n", "missing", *moments])


def inflation(design: Design, x: np.ndarray) -> pd.DataFrame:
    """The variance inflation factor of each term of the matrix `x`. One left out of it has a note instead."""
    gram = x.T @ x
    factors = pd.Series(gram.diagonal() * np.linalg.inv(gram).diagonal(), design.terms["term"]).drop(
        INTERCEPT
    )
    table = pd.DataFrame({"term": design.encoder.columns, "note": design.notes}, dtype="str")
    table.insert(1, "vif", factors.reindex(table["term"]).to_numpy())
    return table[table["note"] != REFERENCE].sort_values("vif", ascending=False, na_position="first")


def group_tests(described: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Welch's t-test of means and the F-test of variances, for each variable and pair of groups.

    It takes each group's `descriptives`. Holm's correction counts the pairs of one variable.
    """
    tables = []
    for (first, a), (second, b) in combinations(described.items(), 2):
        errors = [part["sd"] ** 2 / part["n"] for part in (a, b)]
        error = (errors[0] + errors[1]).where(lambda total: total > 0)
        freedom = error**2 / (errors[0] ** 2 / (a["n"] - 1) + errors[1] ** 2 / (b["n"] - 1))
        difference, ratio = a["mean"] - b["mean"], (a["sd"] / b["sd"]) ** 2
        t, degrees = difference / error**0.5, (a["n"] - 1, b["n"] - 1)
        columns = {"variable": a["variable"], "first": first, "second": second, "difference": difference}
        columns["cohen_d"] = difference / ((a["sd"] ** 2 + b["sd"] ** 2) / 2) ** 0.5
        columns |= {"t": t, "t_p": two_sided(t, freedom), "f": ratio}
        columns["f_p"] = 2 * np.minimum(stats.f.cdf(ratio, *degrees), stats.f.sf(ratio, *degrees))
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
    return table.join(table.groupby("variable")[["t_p", "f_p"]].transform(holm).add_suffix("_holm"))
