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
        residual = predicted.rsub(task.modelled(found.groupby("node")["observed"].first()), axis=0)
        for column in columns:
            (unit, cluster), learned = units[column], column in reduced.graph.features
            ends = rankings[column].ends(predicted.index, experiment.tails)
            for first, second in experiment.pairs:
                which = {"features": features, "column": column, "first": first, "second": second}
                for tail, nodes in ends.items():
                    tests = gap_tests(residual[first], residual[second], cluster, *nodes, learned=learned)
                    rows.append({**which, "tail": tail, "clustered_by": unit, **tests})
    return pd.DataFrame(rows), pd.concat(scores, ignore_index=True)


def gap_tests(
    first: pd.Series, second: pd.Series, cluster: pd.Series, low: pd.Index, high: pd.Index, *, learned: bool
) -> dict[str, float]:
    """From two models' residuals: the gap and its tests for each of `TESTS`, and facts about each end.

    Where the models have `learned` from the ranking column, the noise of an end's training labels moves all
    its predictions together, which no comparison of its clusters can see. The gap's true error then lies
    between its own clustered error and that of a mean residual. Their geometric mean is a rule of thumb, which
    in simulations with boosted trees and no gap rejects at most 8% of the time at the 5% level, not 20%.
    """
    ends = {"low": low, "high": high}
    residuals = [
        {end: model[nodes].set_axis(cluster[nodes]) for end, nodes in ends.items()}
        for model in (first, second)
    ]
    gaps = {end: residuals[1][end] - residuals[0][end] for end in ends}

    def test(*compared: str) -> dict[str, float]:
        errors = (mean_test(*map(model.get, compared))["se_clustered"] for model in residuals)
        return mean_test(*(gaps[end] for end in compared), noise=max(errors) if learned else 0.0)

    row: dict[str, float] = {}
    for end, gap in gaps.items():
        facts = {"n": len(gap), "clusters": gap.index.nunique(), "gap": gap.mean(), **test(end)}
        facts |= {"first_residual": residuals[0][end].mean(), "second_residual": residuals[1][end].mean()}
        row |= {f"{end}_{key}": value for key, value in facts.items()}
    between = {"gap": row["high_gap"] - row["low_gap"], **test("high", "low")}
    return row | {f"between_{key}": value for key, value in between.items()}
