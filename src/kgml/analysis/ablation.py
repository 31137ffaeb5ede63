"""What a model loses without some features, on the same folds and the same graph."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import pandas as pd

from kgml.analysis.fitting import cross_validate
from kgml.analysis.problem import Problem
from kgml.analysis.scores import independent_units, losses, paired_difference
from kgml.analysis.splits import Fold
from kgml.base.errors import unknown
from kgml.base.workers import Workers
from kgml.kg.graph import GeoGraph
from kgml.kg.terms import folded, local_name
from kgml.models.base import Model

# With more features than this, the default is to drop a cube at a time.
MOST_SINGLY = 15


def feature_groups(graph: GeoGraph, asked: Sequence[str] = ()) -> dict[str, list[str]]:
    """The features of each group. A group is names, labels, cubes or wildcards, joined by commas."""
    names = list(graph.features.columns)
    aliases = {name: [name] for name in names}
    cubes = defaultdict(list)
    for name in names:
        indicator = graph.indicators.get(name)
        if indicator:
            aliases[name] += [
                indicator.label,
                *([indicator.cube, local_name(indicator.cube)] if indicator.cube else []),
            ]
        cubes[local_name(indicator.cube) if indicator and indicator.cube else name].append(name)
    if not asked:
        return (
            dict(cubes) if len(names) > MOST_SINGLY and len(cubes) > 2 else {name: [name] for name in names}
        )

    def matching(pattern: str) -> list[str]:
        wanted = folded(pattern)
        return [
            n for n in names if any(wanted == a or fnmatchcase(a, wanted) for a in map(folded, aliases[n]))
        ]

    groups = {}
    for group in asked:
        found = {part: matching(part) for part in ([group] if matching(group) else group.split(","))}
        if absent := [part for part, members in found.items() if not members]:
            raise unknown("feature", absent[0], names)
        groups[group] = sorted({name for members in found.values() for name in members})
    return groups


def without(problem: Problem, dropped: Sequence[str]) -> Problem:
    """Where sales lose the feature "time", models must not find it again in their dates."""
    graph = problem.graph.with_features(problem.graph.features.drop(columns=list(dropped)))
    if graph.kind == "records" and "time" in dropped:
        first = graph.nodes.iloc[0]
        graph = replace(graph, nodes=graph.nodes.assign(time=first["time"], period=first["period"]))
    return replace(problem, graph=graph)


def ablation(
    problem: Problem,
    models: Mapping[str, Model],
    folds: Sequence[Fold],
    groups: Mapping[str, Sequence[str]],
    full: pd.DataFrame,
    seed: int,
    workers: Workers,
) -> pd.DataFrame:
    """A row per model and group: the lead metric without it, and its paired change from the `full` predictions."""
    task, units, table = problem.task, independent_units(problem.graph, folds[0]), []
    for group, dropped in groups.items():
        predictions = cross_validate(without(problem, dropped), models, folds, seed, workers)
        for model, rows in predictions.groupby("model", sort=False):
            whole = full[full["model"] == model]
            names = {"model": model, "split": folds[0].split, "dropped": group, "features": len(dropped)}
            scores = {"full": 1 - losses(whole, task).mean(), "value": 1 - losses(rows, task).mean()}
            table.append(
                names | {"metric": task.lead_metric} | scores | paired_difference(rows, whole, task, units)
            )
    return pd.DataFrame(table).sort_values(["model", "difference"], ignore_index=True)
