"""Every score, from the one table of held-out predictions."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from kgml.analysis.diagnostics import moran_i
from kgml.analysis.problem import Task
from kgml.analysis.splits import Fold
from kgml.kg.graph import GeoGraph

SCORE_COLUMNS = ["model", "split", "metric", "scale", "value", "sd"]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _errors(observed: pd.Series, predicted: pd.Series) -> dict[str, float]:
    error = observed - predicted
    return {
        "r2": 1 - _ratio((error**2).sum(), ((observed - observed.mean()) ** 2).sum()),
        "rmse": np.sqrt((error**2).mean()),
        "mae": error.abs().mean(),
    }


def _regression(rows: pd.DataFrame, task: Task) -> dict[tuple[str, str], float]:
    observed, predicted = rows["observed"], rows["predicted"]
    scores: dict[tuple[str, str], float] = {}
    if task.transform:
        on_log = _errors(task.modelled(observed), task.modelled(predicted))
        scores |= {(metric, "log"): value for metric, value in on_log.items()}
    amount, estimate = task.original(observed), task.original(predicted)
    plain = _errors(amount, estimate)
    plain["mdape"] = 100 * ((estimate - amount) / amount.where(amount != 0)).abs().median()
    if "lower" in rows and rows["lower"].notna().any():
        plain["coverage"] = observed.between(rows["lower"], rows["upper"])[rows["lower"].notna()].mean()
    return scores | {(metric, "original"): value for metric, value in plain.items()}


def _classification(rows: pd.DataFrame, task: Task) -> dict[tuple[str, str], float]:
    each = {}
    for name in task.classes:
        actual, called = (
            (rows["observed_class"] == name).to_numpy(),
            (rows["predicted_class"] == name).to_numpy(),
        )
        hits, members = (actual & called).sum(), actual.sum()
        if not members and not called.any():
            continue
        # Mann and Whitney's statistic: the chance that a member outranks a non-member.
        wins = rows[f"p:{name}"].rank()[actual].sum() - members * (members + 1) / 2
        each[name] = {
            "precision": hits / max(called.sum(), 1),
            "recall": hits / max(members, 1),
            "f1": 2 * hits / (members + called.sum()),
            "auc": _ratio(wins, members * (len(rows) - members)),
        }
    table = pd.DataFrame(each).reindex(columns=list(task.classes))
    overall = table.iloc[:, 1] if len(task.classes) == 2 else table.mean(axis=1)
    scores = {"accuracy": (rows["observed_class"] == rows["predicted_class"]).mean(), **overall.to_dict()}
    scores |= {f"{metric}:{name}": value for name in each for metric, value in each[name].items()}
    return {(metric, "class"): value for metric, value in scores.items()}


def metrics(rows: pd.DataFrame, task: Task) -> dict[tuple[str, str], float]:
    """By metric and scale, for held-out rows of one model.

    Of two classes, precision, recall, F1 and AUC are the second's; of more, the mean over classes.
    """
    return (_classification if task.classes else _regression)(rows, task)


def losses(rows: pd.DataFrame, task: Task) -> pd.Series:
    """By node, a loss whose mean is 1 minus the lead metric."""
    rows = rows.set_index("node")
    if task.classes:
        return (rows["observed_class"] != rows["predicted_class"]).astype(float)
    observed = task.modelled(rows["observed"])
    return (observed - task.modelled(rows["predicted"])) ** 2 / observed.var(ddof=0)


def held_out(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions[predictions["fold"].notna()]


def score_table(predictions: pd.DataFrame, task: Task, graph: GeoGraph | None = None) -> pd.DataFrame:
    """Pooled scores with their standard deviation over folds; with a graph, Moran's I of the residuals too."""
    table = []
    for (split, model), rows in held_out(predictions).groupby(["split", "model"], sort=False):
        spread = pd.DataFrame([metrics(part, task) for _, part in rows.groupby("fold")]).std().to_dict()
        table += [(model, split, *key, value, spread.get(key)) for key, value in metrics(rows, task).items()]
        if graph is not None and len(graph.edges) and len(task.classes) <= 2:
            residuals = task.modelled(rows["observed"]) - task.modelled(rows["predicted"])
            value = moran_i(residuals.set_axis(pd.Index(rows["node"])), graph)
            table.append((model, split, "residual_moran_i", task.scale, value, np.nan))
    return pd.DataFrame(table, columns=SCORE_COLUMNS).astype({"value": float, "sd": float})


def independent_units(graph: GeoGraph, fold: Fold) -> pd.Series:
    """By node, what counts as one draw in a paired comparison: its held-out group, else its site."""
    return graph.nodes["site"] if fold.groups is None else fold.groups


def paired_difference(
    first: pd.DataFrame, second: pd.DataFrame, task: Task, units: pd.Series
) -> dict[str, float]:
    """How much higher the lead metric of `first` is, on the same held-out nodes.

    The 95% interval treats each of `units` (by node: its site, group or block) as one draw. It covers
    the choice of test places, and not the chance in training.
    """
    gain = losses(second, task) - losses(first, task)
    sums = (gain - gain.mean()).groupby(units.loc[gain.index].to_numpy()).sum()
    freedom = max(len(sums) - 1, 1)
    error = np.sqrt((sums**2).sum() * len(sums) / freedom) / len(gain)
    reach = stdtrit(freedom, 0.975) * error
    by_fold = gain.groupby(first.set_index("node")["fold"]).mean()
    return {
        "difference": gain.mean(),
        "lower": gain.mean() - reach,
        "upper": gain.mean() + reach,
        "p": 2 * stdtr(freedom, -abs(_ratio(gain.mean(), error))),
        "folds_won": int((by_fold > 0).sum()),
        "folds": len(by_fold),
    }


def comparisons(predictions: pd.DataFrame, task: Task, units: Mapping[str, pd.Series]) -> pd.DataFrame:
    """The paired difference of every two models on each split, the better one first. `units` is by split."""
    table = []
    for split, rows in held_out(predictions).groupby("split", sort=False):
        models = dict(iter(rows.groupby("model", sort=False)))
        loss = {name: losses(part, task).mean() for name, part in models.items()}
        for better, worse in combinations(sorted(loss, key=loss.__getitem__), 2):
            names = {"split": split, "model": better, "against": worse, "metric": task.lead_metric}
            table.append(names | paired_difference(models[better], models[worse], task, units[str(split)]))
    return pd.DataFrame(table)
