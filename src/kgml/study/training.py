"""Carry out a study on its projection, and write the run."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import tomli_w

from kgml.analysis.fitting import Outcome, Trial, carry_out
from kgml.analysis.intervals import with_intervals
from kgml.analysis.problem import Problem, Task
from kgml.analysis.scores import comparisons, held_out, independent_units, score_table
from kgml.analysis.splits import DEFAULT_SPLIT, FINAL, INNER, Fold, Splitter
from kgml.base import storage
from kgml.base.errors import KgmlError, UsageError
from kgml.base.progress import Note, tell
from kgml.kg.projection import Projection
from kgml.models.base import HasHistory, HasSummary, Model
from kgml.run import FORMAT, Folds, Run, model_path, safe_name, write_manifest
from kgml.study.accounts import figure
from kgml.study.settings import Study

MOST_GROUPS = 100
_LIBRARIES = ("kgml", "numpy", "pandas", "scipy", "shapely", "scikit-learn", "xgboost", "torch")
_FIRST_COLUMNS = ["node", "model", "split", "fold", "observed", "predicted", "lower", "upper"]


def splitters(study: Study, problem: Problem) -> list[Splitter]:
    if study.group and study.split and "grouped" not in study.split:
        raise UsageError("--group is for grouped folds. Add --split grouped, or leave it out.")
    names = study.split or ("grouped" if study.group else DEFAULT_SPLIT[problem.graph.kind],)
    labelled = problem.target.notna().to_numpy()
    options = (study.folds, study.group, study.buffer, study.test_share, study.seed)
    return [Splitter(problem.graph, labelled, name, *options) for name in names]


def write_run(study: Study, projection: Projection, folder: Path, title: str | None = None) -> Run:
    """Fit every model on every fold, and fill the empty `folder`."""
    started = datetime.now(UTC)
    task = Task.of(projection.target, study.task, study.transform)
    problem = Problem(projection.graph, projection.target, task)
    splits = splitters(study, problem)
    groups = groups_of(study, projection)
    models, notes = _able(study, problem)
    notes = [_task_note(problem), *(Note("split", f"{s.describe()}.", "--split") for s in splits), *notes]
    tell(*notes)

    folds: dict[str, list[Fold]] = {splitter.split: splitter.folds() for splitter in splits}
    trials = [t for name, model in models.items() for t in _trials(study, name, model, splits, folds, task)]
    rows: dict[int, list[pd.DataFrame]] = defaultdict(list)
    details: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for outcome in carry_out(problem, trials, study):
        trial = outcome.trial
        rows[trial.seed].append(outcome.rows)
        if trial.seed == study.seed and trial.fold.number != INNER:
            for name, table in _details(outcome, tuned=study.tune).items():
                details[name].append(table)
            if trial.fold.split == splits[0].split:
                storage.save(outcome.fitted, model_path(folder, trial.name, trial.fold))

    predictions = _with_intervals(pd.concat(rows.pop(study.seed), ignore_index=True), task)
    scores = score_table(predictions, task, problem.graph)
    tables = {name: pd.concat(parts, ignore_index=True) for name, parts in details.items()}
    if rows:
        scores = _with_seed_spread(scores, [pd.concat(parts) for parts in rows.values()], task)
    if len(models) > 1:
        units = {name: independent_units(problem.graph, split[0]) for name, split in folds.items()}
        tables["comparisons"] = comparisons(predictions, task, units)
    notes += _warnings(tables.get("summaries"))

    title = title or projection.indicator.label
    done = _write_groups(study, groups, folder, title, notes)
    tell(*notes)
    stored = study.stored()
    content = (
        json.dumps([title, sorted(models)]).encode()
        + pd.util.hash_pandas_object(predictions).to_numpy().tobytes()
    )
    manifest = {
        "format": FORMAT,
        "id": hashlib.sha256(content).hexdigest()[:16],
        "title": title,
        "started": started.isoformat(timespec="seconds"),
        "ended": datetime.now(UTC).isoformat(timespec="seconds"),
        "study": stored,
        "target": asdict(projection.indicator),
        "task": asdict(task),
        "splits": {splitter.split: splitter.describe() for splitter in splits},
        "models": {name: model.model_dump(mode="json") for name, model in models.items()},
        "groups": done,
        "inputs": [asdict(origin) for origin in projection.origins],
        "versions": {name: version(name) for name in _LIBRARIES},
    }
    storage.save(replace(projection, account=(*projection.account, *notes)), folder / "graph.zip")
    storage.save(
        Folds((*(f for split in folds.values() for f in split), splits[0].final())), folder / "folds.zip"
    )
    storage.save_table(predictions, folder / "predictions.parquet")
    scores.to_csv(folder / "scores.csv", index=False)
    (folder / "study.toml").write_text(tomli_w.dumps({"format": FORMAT, **stored}), "utf-8")
    write_manifest(folder, manifest)
    run = Run(folder)
    run.add_tables(tables)
    return run


def _task_note(problem: Problem) -> Note:
    task, values = problem.task, problem.target.dropna()
    if task.name == "above-mean":
        mean = task.original(values).mean()
        return Note(
            "task",
            f"Above or below the mean of each fold's training labels (about {figure(float(mean))}).",
            "--task",
        )
    if task.classes:
        return Note("task", f"Classification into {len(task.classes)} classes.", "--task")
    if task.transform:
        return Note("task", "Regression on the log scale.", "--task, --transform")
    skewed = values.min() > 0 and values.skew() > 1
    advice = " The target is skewed, so its logarithm may fit better." if skewed else ""
    return Note("task", f"Regression.{advice}", "--transform log" if skewed else "--task")


def _able(study: Study, problem: Problem) -> tuple[dict[str, Model], list[Note]]:
    """The models that can do the job. One that was asked for by name must."""
    able, notes = {}, []
    for name, model in study.models().items():
        reason = model.refusal(problem.graph, classifying=bool(problem.task.classes))
        if reason is None:
            able[name] = model
        elif name in study.model:
            raise UsageError(f"{name} {reason.rstrip('.')}.")
        else:
            notes.append(Note("models", f"{name} is left out: it {reason.rstrip('.')}."))
    return able, [Note("models", f"{', '.join(able)}.", "--model"), *notes]


def _trials(
    study: Study,
    name: str,
    model: Model,
    splits: Sequence[Splitter],
    folds: Mapping[str, list[Fold]],
    task: Task,
) -> list[Trial]:
    trials = []
    for splitter in splits:
        tests = folds[splitter.split]
        fits = [(fold, study.seed + n) for n in range(study.seeds) for fold in tests]
        if splitter is splits[0]:
            fits.append((splitter.final(), study.seed))
        trials += [Trial(name, model, f, seed, splitter.inner(f) if study.tune else None) for f, seed in fits]
        # These splits have no other fold, or no earlier one, to take the first intervals from.
        if splitter.split in ("holdout", "temporal") and not task.classes and len(tests[0].validation):
            trials.append(Trial(name, model, splitter.inner(tests[0]), study.seed))
    return trials


def _with_intervals(rows: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Each fold's intervals come from the errors in the other folds; in a temporal split, the earlier ones."""
    parts = []
    for (_, split), same in rows.groupby(["model", "split"], sort=False):
        number = same["fold"].fillna(FINAL)
        for fold, part in same[number != INNER].groupby(number[number != INNER], sort=False):
            usable = (number < fold) if split == "temporal" and fold != FINAL else (number != fold)
            parts.append(with_intervals(part, held_out(same[usable]), task))
    table = pd.concat(parts, ignore_index=True)
    return table[[*_FIRST_COLUMNS, *table.columns.drop(_FIRST_COLUMNS)]]


def _with_seed_spread(scores: pd.DataFrame, repeats: Sequence[pd.DataFrame], task: Task) -> pd.DataFrame:
    keys = ["model", "split", "metric", "scale"]
    values = pd.concat([scores, *(score_table(rows, task) for rows in repeats)]).groupby(keys)["value"]
    return scores.join(values.agg(mean_seeds="mean", sd_seeds="std"), on=keys)


def _details(outcome: Outcome, *, tuned: bool) -> dict[str, pd.DataFrame]:
    trial, fitted = outcome.trial, outcome.fitted
    facts = {
        "seconds": round(outcome.seconds, 2),
        **(fitted.summary() if isinstance(fitted, HasSummary) else {}),
    }
    if tuned:
        facts |= {f"tuned {key}": getattr(trial.model, key) for key in trial.model.search}
    tables = {"summaries": pd.DataFrame({"fact": list(facts), "value": list(map(str, facts.values()))})}
    if isinstance(fitted, HasHistory) and len(fitted.history):
        tables["history"] = fitted.history
    which = {"model": trial.name, "split": trial.fold.split, "fold": trial.fold.number}
    return {name: table.assign(**which)[[*which, *table.columns]] for name, table in tables.items()}


def _warnings(summaries: pd.DataFrame | None) -> list[Note]:
    if summaries is None:
        return []
    warned = summaries[summaries["fact"] == "warning"].drop_duplicates("model", keep="last")
    return [Note("warning", f"{row.model}: {row.value}") for row in warned.itertuples()]


def groups_of(study: Study, projection: Projection) -> dict[str, Projection]:
    if (column := study.grouping) is None:
        return {}
    graph = projection.graph
    values = graph.column(column).dropna()
    if not 2 <= values.nunique() <= MOST_GROUPS:
        raise UsageError(f"--by needs 2 to {MOST_GROUPS} groups, and {column} has {values.nunique():,}.")
    members = {str(value): part.index for value, part in values.groupby(values, observed=True)}
    names = [graph.labels.get(value, value) for value in members]
    return {
        name if names.count(name) == 1 else value: replace(
            projection, graph=graph.subgraph(nodes), target=projection.target.loc[nodes]
        )
        for name, (value, nodes) in zip(names, members.items(), strict=True)
    }


def _write_groups(
    study: Study, groups: Mapping[str, Projection], folder: Path, title: str, notes: list[Note]
) -> list[str]:
    """Give each group a run of its own. `notes` gains those that are too small for one."""
    done = []
    alone = study.model_copy(update={"regimes": (), "by": None})
    for name, projection in groups.items():
        place = folder / "groups" / safe_name(name)
        try:
            task = Task.of(projection.target, study.task, study.transform)
            for splitter in splitters(study, Problem(projection.graph, projection.target, task)):
                splitter.folds()
        except KgmlError as error:
            notes.append(Note("groups", f"{name} has no run of its own. {error}"))
            continue
        place.mkdir(parents=True)
        write_run(alone, projection, place, f"{title}: {name}")
        # A group is made again by the study of the whole, and by no study of its own.
        (place / "study.toml").unlink()
        done.append(name)
    return done
