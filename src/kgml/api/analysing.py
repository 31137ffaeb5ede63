"""Diagnostics of the data, and disparities between models: on a run, or straight from a cube."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, Field

from kgml.analysis.diagnostics.diagnosis import WHOLE, diagnosis_by_group
from kgml.analysis.disparity.gaps import Experiment, gap_tables
from kgml.analysis.disparity.groups import Ranking, clusters
from kgml.analysis.disparity.verdicts import in_words, judged
from kgml.analysis.problem import Problem, Task
from kgml.base.errors import DataError, KgmlError, UsageError, listed
from kgml.base.progress import Note, tell
from kgml.base.settings import Settings, Texts, several
from kgml.base.spreadsheet import write_table
from kgml.base.workers import Workers
from kgml.kg.projection import Projection
from kgml.models.registry import MODELS, configured
from kgml.publish.report import write_report
from kgml.run import Run
from kgml.study.prepare import prepare
from kgml.study.settings import Study, settings_by_owner
from kgml.study.training import groups_of, splitters

PathLike = str | os.PathLike[str]

# What a run leaves open: none of these changes its graph or its target.
_BESIDE_A_RUN = {
    "by",
    "model",
    "set",
    "split",
    "group",
    "folds",
    "buffer",
    "test_share",
    *Workers.model_fields,
}
PERMUTATIONS = 999
_FLEXIBLE, _LINEAR = ("random-forest", "xgboost"), ("ols", "slm")


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """Tables by name, as in `findings["vif"]`, and what they say. The group "(all)" is the whole."""

    tables: Mapping[str, pd.DataFrame]
    text: str

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    def __repr__(self) -> str:
        return f"{self.text}\n\nTables: {', '.join(self.tables)}"


class Diagnosing(Settings):
    permutations: int = Field(PERMUTATIONS, ge=0, le=99_999)


def _percents(value: object) -> list[str]:
    return [part.strip(" %") for item in several(value) for part in str(item).split(",")]


class Comparing(Settings):
    across: Texts = ()
    pair: Texts = ()
    tail: Annotated[tuple[Annotated[float, Field(gt=0, le=50)], ...], BeforeValidator(_percents)] = (
        5,
        10,
        20,
    )
    cluster: str | None = None


def diagnose(
    run: PathLike | None = None,
    *,
    permutations: int | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> Findings:
    """Describe the target and features, test them for spatial dependence, and say which model that points to.

    Give a `run`, which keeps the tables, or the keywords of `kgml.train`. With `by` or `regimes`, each group is
    diagnosed too, and the groups are compared. `output` is a folder for the tables as CSV.
    """
    asked = Diagnosing.parse({"permutations": permutations})
    opened, study = _study(run, options, output)
    tables = diagnostics(study, _projection(opened, study), asked.permutations)
    return _kept(tables, tables["diagnosis"], opened, output)


def diagnostics(
    study: Study, projection: Projection, permutations: int = PERMUTATIONS
) -> dict[str, pd.DataFrame]:
    """The tables of `diagnose`, for the whole and for each group."""
    target = projection.target
    if study.task != "classification" and pd.api.types.is_numeric_dtype(target):
        target = Task.of(target, "regression", study.transform).modelled(target)
    else:
        target = target.astype("str")
    parts = {WHOLE: projection, **groups_of(study, projection)}
    graphs = {name: (part.graph, target.loc[part.graph.index]) for name, part in parts.items()}
    return diagnosis_by_group(graphs, permutations, study.seed, study.threads)


def disparity(run: PathLike | None = None, *, output: PathLike | None = None, **options: Any) -> Findings:
    """Test whether one model values the top of the column `across` more highly than another, and the bottom less.

    Give a `run`, which keeps the tables, or the keywords of `kgml.train`. `pair` is "FIRST,SECOND" or a list of
    those, `tail` is in percent, and `cluster` names what counts as one draw. With `by` or `regimes`, each group
    has an experiment of its own. `output` is a folder for the tables as CSV.
    """
    asked = Comparing.parse({key: options.pop(key, None) for key in Comparing.model_fields})
    opened, study = _study(run, options, output)
    settings = settings_by_owner(study.set, MODELS)
    pairs = _pairs(asked.pair, study.model or (opened.model_names if opened else ()))
    models = {name: configured(name, settings.get(name)) for pair in pairs for name in pair}
    projection = _projection(opened, study)
    graph, task = projection.graph, Task.of(projection.target, study.task, study.transform)
    if len(task.classes) > 2:
        raise UsageError("A gap between predictions needs a number or two classes. Use --task above-mean.")
    if not asked.across:
        columns = listed(graph.features.select_dtypes("number").columns, 20)
        raise UsageError(
            f"Name the column whose top and bottom to compare with --across. There are: {columns}."
        )
    # A name that is wrong is refused here, before any fit.
    for column in asked.across:
        clusters(graph, Ranking.of(graph, column), asked.cluster)
    for name, model in list(models.items()):
        if reason := model.refusal(graph, classifying=bool(task.classes)):
            pairs = [pair for pair in pairs if name not in pair]
            if asked.pair or not pairs:
                raise UsageError(f"{name} {reason}. Choose other models with --pair.")
            tell(Note("models", f"{name} is left out: it {reason}."))
            del models[name]
    tell(Note("pairs", f"{'; '.join(' less '.join(pair) for pair in pairs)}.", "--pair"))

    experiment = Experiment(asked.across, models, pairs, sorted(set(asked.tail)), asked.cluster)
    gaps, scores = _by_group(study, projection, task, experiment)
    gaps = judged(gaps)
    tables = {"disparity": gaps, "disparity_scores": scores, "disparity_verdict": in_words(gaps, task)}
    return _kept(tables, tables["disparity_verdict"], opened, output)


def _by_group(study: Study, projection: Projection, task: Task, experiment: Experiment) -> list[pd.DataFrame]:
    """The gaps and the scores. The same study makes the same folds, so on a run they are the run's."""
    groups, found = groups_of(study, projection), []
    for name, part in (groups or {WHOLE: projection}).items():
        problem = Problem(part.graph, part.target, task)
        try:
            Task.of(part.target, study.task, study.transform)
            splitter = splitters(study, problem)[0]
            tables = gap_tables(problem, splitter.folds(), experiment, study.seed, study)
        except KgmlError as error:
            if not groups:
                raise
            tell(Note("groups", f"{name} is left out. {error}"))
            continue
        tell(Note("split", f"{splitter.describe()}.", "--split"))
        found.append([table.assign(group=name)[["group", *table.columns]] for table in tables])
    if not any(len(gaps) for gaps, _ in found):
        raise DataError(
            f"No held-out nodes differ in {listed(experiment.across)}, so there are no ends to compare."
        )
    return [pd.concat(same, ignore_index=True) for same in zip(*found, strict=True)]


def _pairs(asked: Sequence[str], models: Sequence[str]) -> list[tuple[str, str]]:
    """By default, each flexible model of the study against each linear one."""
    pairs = []
    for text in dict.fromkeys(asked):
        first, _, second = (part.strip() for part in text.partition(","))
        if not second or first == second:
            raise UsageError(f'--pair "{text}" should name two models, as in --pair xgboost,ols.')
        pairs.append((first, second))
    traits = {name: set(MODELS[name].traits) for name in models if name != "all"}
    linear = [name for name in traits if "coefficients" in traits[name]]
    flexible = [name for name in traits if not traits[name] & {"coefficients", "baseline"}]
    defaults = (_FLEXIBLE, _LINEAR) if not traits else (["xgboost"], ["ols"])
    return pairs or [(first, second) for first in flexible or defaults[0] for second in linear or defaults[1]]


def _study(
    run: PathLike | None, options: Mapping[str, Any], output: PathLike | None
) -> tuple[Run | None, Study]:
    given = Study.parse(options)
    if output is not None and Path(output).is_file():
        raise UsageError(f"{output} is a file. Give -o a folder for the tables.")
    if run is None:
        if given.cube is None and not given.source:
            raise UsageError("Give the folder of a run, or a cube, as in --cube example:georgia.")
        return None, given
    if fixed := sorted(given.model_fields_set - _BESIDE_A_RUN):
        flags = listed(f"--{key.replace('_', '-')}" for key in fixed)
        raise UsageError(
            f"A run has its graph and target already. Leave out {flags}, or give --cube and no run."
        )
    opened = Run(run)
    stored = Study.parse(opened.study)
    changes = {key: getattr(given, key) for key in given.model_fields_set} | {"set": stored.set | given.set}
    replaced = ({"regimes": ()} if given.by else {}) | ({"group": None} if given.split else {})
    return opened, stored.model_copy(update=replaced | changes)


def _projection(run: Run | None, study: Study) -> Projection:
    if run is not None:
        return run.projection
    return prepare(study)


def _kept(
    tables: Mapping[str, pd.DataFrame], words: pd.DataFrame, run: Run | None, output: PathLike | None
) -> Findings:
    if run is not None:
        run.add_tables(tables)
        write_report(run)
    if output is not None:
        for name, table in tables.items():
            write_table(table, Path(output) / f"{name}.csv")
    paragraphs = [
        row.text if row.group == WHOLE else f"{row.group}: {row.text}" for row in words.itertuples()
    ]
    return Findings(tables, "\n\n".join(paragraphs))
