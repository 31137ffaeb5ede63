"""The experiment: refit with and without the ranking columns, and test the gaps between models in the tails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from kgml.analysis.disparity.groups import Ranking, clusters
from kgml.analysis.fitting import cross_validate
from kgml.analysis.problem import Problem
from kgml.analysis.scores import score_table
from kgml.analysis.significance import mean_test
from kgml.analysis.splits import Fold
from kgml.base.workers import Workers
from kgml.models.base import Model

TESTS = ("low", "high", "between")


@dataclass(frozen=True)
class Experiment:
    across: Sequence[str]
    """The ranking columns, as `Ranking.of` reads them."""
    models: Mapping[str, Model]
    pairs: Sequence[tuple[str, str]]
    """A gap is the first model's prediction less the second's, on the modelling scale."""
    tails: Sequence[float] = (5, 10, 20)
    cluster: str | None = None


def feature_sets(features: pd.Index, columns: Sequence[str]) -> dict[str, tuple[list[str], list[str]]]:
    """For each set, by name: the features that it lacks, and the columns whose tails are tested on it."""
    inside = [name for name in columns if name in features]
    if not inside:
        return {"all features": ([], list(columns))}
    sets = {
        f"{name} only" if len(inside) > 1 else f"with {name}": ([n for n in inside if n != name], [name])
        for name in inside
    }
    return sets | {
        {1: f"without {inside[0]}", 2: "neither"}.get(len(inside), "none"): (inside, list(columns))
    }


def gap_tables(
    problem: Problem, folds: Sequence[Fold], experiment: Experiment, seed: int, workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per feature set, column, pair and tail, from held-out predictions; and the scores of each set."""
    graph, task = problem.graph, problem.task
    rankings = {
        ranking.name: ranking for ranking in (Ranking.of(graph, asked) for asked in experiment.across)
    }
    units = {name: clusters(graph, ranking, experiment.cluster) for name, ranking in rankings.items()}
    rows, scores = [], []
    for features, (dropped, columns) in feature_sets(graph.features.columns, list(rankings)).items():
        reduced = problem.with_features(graph.features.drop(columns=dropped))
        found = cross_validate(reduced, experiment.models, folds, seed, workers)
        scores.append(score_table(found, task).assign(features=features))
        predicted = task.modelled(found.pivot(index="node", columns="model", values="predicted"))
        observed = task.modelled(found.groupby("node")["observed"].first())
        for column in columns:
            unit, cluster = units[column]
            ends = rankings[column].ends(predicted.index, experiment.tails)
            for first, second in experiment.pairs:
                which = {"features": features, "column": column, "first": first, "second": second}
                for tail, nodes in ends.items():
                    tests = gap_tests(predicted[first], predicted[second], observed, cluster, *nodes)
                    rows.append({**which, "tail": tail, "clustered_by": unit, **tests})
    return pd.DataFrame(rows), pd.concat(scores, ignore_index=True)


def gap_tests(
    first: pd.Series,
    second: pd.Series,
    observed: pd.Series,
    cluster: pd.Series,
    low: pd.Index,
    high: pd.Index,
) -> dict[str, float]:
    """For each of `TESTS`, the gap and its tests. For each end, its size and each model's mean residual."""
    row, gaps = {}, {}
    for end, nodes in {"low": low, "high": high}.items():
        gap = gaps[end] = (first[nodes] - second[nodes]).set_axis(cluster[nodes])
        facts = {"n": len(gap), "clusters": gap.index.nunique(), "gap": gap.mean(), **mean_test(gap)}
        facts["first_residual"] = (observed[nodes] - first[nodes]).mean()
        facts["second_residual"] = (observed[nodes] - second[nodes]).mean()
        row |= {f"{end}_{key}": value for key, value in facts.items()}
    between = {"gap": row["high_gap"] - row["low_gap"], **mean_test(gaps["high"], gaps["low"])}
    return row | {f"between_{key}": value for key, value in between.items()}
