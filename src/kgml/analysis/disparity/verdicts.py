"""What a table of gaps says."""

import numpy as np
import pandas as pd

from kgml.analysis.disparity.gaps import TESTS
from kgml.analysis.problem import Task
from kgml.analysis.significance import holm

LEVEL = 0.05
AGGRAVATED, WIDER, REVERSED = "unequal and aggravated", "greater at the top", "greater at the bottom"
BY_SIGN, UNTESTED, NOTHING = "unequal in sign only", "too few clusters", "not significant"


def judged(gaps: pd.DataFrame) -> pd.DataFrame:
    """The table with Holm's correction over all its clustered tests, and the verdicts of those and the plain ones."""
    clustered = gaps[[f"{test}_p_clustered" for test in TESTS]]
    corrected = holm(clustered.stack()).unstack()[clustered.columns]
    gaps = gaps.join(corrected.set_axis([f"{test}_p_holm" for test in TESTS], axis=1))
    few = gaps[["low_clusters", "high_clusters"]].min(axis=1) < 2
    verdict = _verdicts(gaps, gaps["between_p_holm"]).mask(few, UNTESTED)
    return gaps.assign(verdict=verdict, plain_verdict=_verdicts(gaps, gaps["between_p"]))


def _verdicts(gaps: pd.DataFrame, p: pd.Series) -> pd.Series:
    signs, sure = (gaps["high_gap"] > 0) & (gaps["low_gap"] < 0), p < LEVEL
    cases = [signs & sure, sure & (gaps["between_gap"] > 0), sure, signs]
    return pd.Series(np.select(cases, [AGGRAVATED, WIDER, REVERSED, BY_SIGN], NOTHING), gaps.index)


def in_words(gaps: pd.DataFrame, task: Task) -> pd.DataFrame:
    """A paragraph for each group and column of a judged table."""
    parts = gaps.groupby(["group", "column"], sort=False)
    return pd.DataFrame(
        [(*key, _paragraph(rows, task)) for key, rows in parts], columns=["group", "column", "text"]
    )


def _paragraph(rows: pd.DataFrame, task: Task) -> str:
    def amount(value: float) -> str:
        if task.classes:
            return f"{100 * value:+.1f} points"
        return (
            f"{np.expm1(value):+.1%}"
            if task.scale == "log"
            else f"{value:+,.{0 if abs(value) >= 100 else 3}f}"
        )

    counts, row = rows["verdict"].value_counts(), rows.iloc[rows["between_gap"].abs().argmax()]
    tests = f"tests clustered by {row['clustered_by']} and corrected for their number"
    found = [f"{name} in {counts[name]}" for name in (AGGRAVATED, WIDER, REVERSED) if name in counts]
    if found:
        lead = f"Of {len(rows)} comparisons across {row['column']}, the gap is {' and '.join(found)}, by {tests}."
    else:
        lead = f"None of {len(rows)} comparisons across {row['column']} shows a disparity, by {tests}."
    plain = (rows["plain_verdict"] == AGGRAVATED).sum()
    words = [lead, f"Plain t-tests, which take every row as independent, call {plain} {AGGRAVATED}."]
    if UNTESTED in counts:
        words.append(f"In {counts[UNTESTED]}, one end lies in a single cluster: try a finer --cluster.")
    words.append(
        f"The widest ({row['features']}, {row['tail']}): against {row['second']}, {row['first']} predicts "
        f"{amount(row['high_gap'])} at the top and {amount(row['low_gap'])} at the bottom."
    )
    for which in ("first", "second"):
        high, low = (amount(row[f"{end}_{which}_residual"]) for end in ("high", "low"))
        words.append(f"Against {row[which]}, the observed values there are {high} and {low}.")
    return " ".join(words)
