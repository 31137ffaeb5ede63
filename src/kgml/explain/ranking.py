"""Which features matter most, by any explanation."""

from collections.abc import Mapping

import pandas as pd

from kgml.explain.base import Explanation
from kgml.models.base import NEIGHBOURS


def sizes(explanation: Explanation) -> pd.Series:
    """How much each feature counts, by node and feature or by feature. Of several terms, the largest stands."""
    values = explanation.values
    size = values["size"] if "size" in values else values["value"].abs()
    keys = ["node", "feature"] if explanation.local else ["feature"]
    if "term" in values or "at" in values:
        return size.groupby([values[key] for key in keys], observed=True).max()
    return size.set_axis(values.set_index(keys).index)


def importance(explanation: Explanation) -> pd.Series:
    """By feature, its mean size, largest first. What other nodes' features add is one entry."""
    mean = sizes(explanation).groupby(level="feature", observed=True).mean()
    mean.index = mean.index.astype("str")
    values = explanation.values
    if explanation.spills:
        mean[NEIGHBOURS] = values.groupby("node", observed=True)["neighbours"].sum().abs().mean()
    return mean.sort_values(ascending=False, kind="stable")


def ranking(explanations: Mapping[tuple[str, str], Explanation]) -> pd.DataFrame:
    """A row per feature, with its rank by each model and method. The best mean rank comes first."""
    ranks = pd.DataFrame(
        {
            f"{model} {method}": importance(explanation)
            .loc[lambda size: size > 0]
            .rank(ascending=False, method="min")
            for (model, method), explanation in explanations.items()
        }
    )
    order = ranks.fillna(len(ranks)).mean(axis=1).sort_values(kind="stable").index
    return ranks.loc[order].astype("Int64").rename_axis("feature").reset_index()
