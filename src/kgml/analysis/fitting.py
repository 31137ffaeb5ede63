"""Models times folds: fit each, and predict what its fold holds out."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.analysis.problem import Problem, Task, View
from kgml.analysis.scores import losses
from kgml.analysis.splits import FINAL, Fold
from kgml.base import progress
from kgml.base.errors import DataError
from kgml.base.workers import Workers
from kgml.models.base import VALUE, Context, Fitted, Model

TUNING_TRIALS = 12


@dataclass(frozen=True, eq=False)
class Trial:
    """One fit to make."""

    name: str
    model: Model
    fold: Fold
    seed: int = 0
    tune_on: Fold | None = None
    """The fold within `fold` on which to search the model's settings first."""


@dataclass(frozen=True, eq=False)
class Outcome:
    trial: Trial
    """With the settings that tuning chose."""
    fitted: Fitted
    rows: pd.DataFrame
    """Predictions for the fold's test nodes, as in a run but with no interval."""
    seconds: float


def context_for(workers: Workers, seed: int) -> Context:
    """`Workers.map` gives each task its threads."""
    return Context(seed, device=workers.chosen_device())


def prediction_rows(
    predicted: pd.DataFrame, target: pd.Series, encoded: pd.Series, task: Task
) -> pd.DataFrame:
    """A model's output in the target's units, beside what was observed: `target`, or its `encoded` class."""
    nodes = predicted.index
    if not task.classes:
        columns = {"observed": target.reindex(nodes), "predicted": task.in_units(predicted[VALUE])}
    else:
        observed, called = encoded.reindex(nodes).astype(float), predicted.to_numpy().argmax(axis=1)
        names = pd.Series(task.classes, dtype="str")
        columns = {
            "observed": observed,
            "predicted": predicted.iloc[:, 1] if len(names) == 2 else predicted.max(axis=1),
            "observed_class": names.reindex(observed.fillna(-1).astype(int)).set_axis(nodes),
            "predicted_class": names.iloc[called].set_axis(nodes),
            **{f"p:{name}": predicted[name] for name in task.classes},
        }
    return pd.DataFrame(columns, nodes).rename_axis("node").reset_index()


def _fit(problem: Problem, view: View, trial: Trial, context: Context) -> tuple[Fitted, pd.DataFrame]:
    fold = trial.fold
    fitted = trial.model.fit(view.training_graph, view.labels, replace(context, seed=trial.seed))
    if len(fold.test):
        predicted = fitted.predict(view.graph, fold.test)
    else:
        predicted = pd.DataFrame(index=fold.test, columns=view.labels.outputs, dtype=float)
    if not np.isfinite(predicted.to_numpy()).all():
        raise DataError(f"{trial.name} did not converge: some predictions are not numbers. Check its --set.")
    rows = prediction_rows(predicted, problem.target, view.observed, problem.task)
    number = pd.array([None if fold.number == FINAL else fold.number] * len(rows), dtype="Int64")
    for position, (column, value) in enumerate(
        {"model": trial.name, "split": fold.split, "fold": number}.items()
    ):
        rows.insert(position + 1, column, value)
    return fitted, rows


def _tuned(problem: Problem, trial: Trial, context: Context) -> Model:
    """The best of the given settings and a seeded sample of the model's grid. What the user set stays."""
    model, inner = trial.model, trial.tune_on
    grid = {key: values for key, values in model.search.items() if key not in model.model_fields_set}
    if inner is None or not grid or len(inner.test) < 2:
        return model
    points = list(itertools.product(*grid.values()))
    sample = np.random.default_rng(trial.seed).permutation(len(points))[: TUNING_TRIALS - 1]
    candidates = [model, *(model.model_copy(update=dict(zip(grid, points[n], strict=True))) for n in sample)]
    view = problem.view(inner)

    def loss(candidate: Model) -> float:
        _, rows = _fit(problem, view, Trial(trial.name, candidate, inner, trial.seed), context)
        return losses(rows, problem.task).mean()

    return min(candidates, key=loss)


def _carry_out(shared: tuple[Problem, Context], trial: Trial, threads: int) -> Outcome:
    problem, context = shared[0], replace(shared[1], threads=threads)
    start = time.perf_counter()
    trial = replace(trial, model=_tuned(problem, trial, context))
    fitted, rows = _fit(problem, problem.view(trial.fold), trial, context)
    return Outcome(trial, fitted, rows, time.perf_counter() - start)


def carry_out(problem: Problem, trials: Sequence[Trial], workers: Workers) -> Iterator[Outcome]:
    """Each trial's outcome, in order."""
    outcomes = workers.map(
        _carry_out, (problem, context_for(workers, 0)), trials, problem.graph.features.size
    )
    for name, same in itertools.groupby(trials, key=lambda trial: trial.name):
        count = len(list(same))
        with progress.step(f"Fitting {name}", count) as advance:
            for outcome in itertools.islice(outcomes, count):
                yield outcome
                advance(1)


def cross_validate(
    problem: Problem,
    models: Mapping[str, Model],
    folds: Sequence[Fold],
    seed: int = 0,
    workers: Workers | None = None,
) -> pd.DataFrame:
    """The held-out predictions of each model on these folds."""
    trials = [Trial(name, model, fold, seed) for name, model in models.items() for fold in folds]
    outcomes = carry_out(problem, trials, workers or Workers())
    return pd.concat([outcome.rows for outcome in outcomes], ignore_index=True)
