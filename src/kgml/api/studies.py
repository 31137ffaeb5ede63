"""Carry out a study file: from raw files to runs, tables, figures and RDF."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, Field

from kgml.api.ingesting import ingest
from kgml.api.learning import train
from kgml.api.steps import check_steps, take_step
from kgml.base.errors import UsageError, listed, unknown
from kgml.base.files import locked, writing_file
from kgml.base.progress import Note, tell
from kgml.base.settings import Text, several
from kgml.base.spreadsheet import write_table
from kgml.base.workers import Workers
from kgml.loaders.aliases import listing_in
from kgml.run import Run
from kgml.study.choosing import indicator_table, kept_features
from kgml.study.file import STEPS, StudyFile, Table, at, read_study, study_path
from kgml.study.finding import Files
from kgml.study.ledger import Ledger, contents
from kgml.study.plan import Plan, Planned, plan_for
from kgml.study.results import comparison, result_table, summary, tests_between
from kgml.study.settings import Names


def _by_name(value: object) -> object:
    if isinstance(value, Mapping):
        return value
    paths: dict[str, list[str]] = {}
    for item in several(value):
        name, equals, path = str(item).partition("=")
        if not (equals and path):
            raise ValueError(f'"{item}" should have the form NAME=PATH')
        paths.setdefault(name.strip(), []).append(path)
    return paths


class Running(Workers):
    """Each field is the flag of the same name."""

    data: Text | None = None
    file: Annotated[dict[str, Any], BeforeValidator(_by_name)] = Field(default_factory=dict)
    only: Names = ()
    seeds: int | None = Field(default=None, ge=1, le=100)


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What a study made. Tables go by name, as in `results["published"]`."""

    folder: Path
    title: str
    runs: Mapping[str, Run]
    tables: Mapping[str, pd.DataFrame]
    departures: tuple[str, ...]

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    def __repr__(self) -> str:
        return f"<Results of {self.title}>\nRuns: {', '.join(self.runs)}\nTables: {', '.join(self.tables)}"


def run(
    study: str | os.PathLike[str], *, output: str | os.PathLike[str] | None = None, **options: Any
) -> "Results | Run":
    """Carry out a study file. What an earlier call finished in the folder `output` is not done again.

    `data` is the folder of its files, by default the study's own; `file` maps a name in its [files] to a
    path; `only` names some of its runs; `seeds` replaces theirs.

    A file that holds only the settings of `train`, as a run's own
    study.toml does, gives one `Run`.
    """
    asked, path = Running.parse(options), study_path(study)
    file = read_study(path)
    data = Path(asked.data).expanduser() if asked.data else path.parent
    if not data.is_dir():
        raise UsageError(f"--data should name a folder, and {data} is none.")
    folder = Path(f"{path.stem}-results" if output is None else output).expanduser().absolute()
    with at(str(path)):
        files = Files.of(file.files, data.absolute(), asked.file, moved=bool(asked.data))
        plan = plan_for(file, files, folder)
        for planned in plan.runs:
            with at(f"runs.{planned.declared}" if file.runs else ""):
                check_steps(planned)
    chosen = _chosen(plan, asked.only)
    if asked.seeds:
        chosen = [replace(planned, options=planned.options | {"seeds": asked.seeds}) for planned in chosen]
    asked.chosen_device()
    workers = asked.model_dump(include=set(Workers.model_fields), exclude_none=True)
    if file.flat:
        with listing_in(None):
            return train(output=output and folder, **chosen[0].options, **workers)
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Give -o a folder for the study.")
    for name, paths in plan.files.items():
        found = listed(os.path.relpath(path, data) for path in paths)
        tell(Note("files", f"{name}: {found or 'none, which this study allows'}.", f"--file {name}=PATH"))
    with locked(folder / "study", wait_s=0):
        return _results(file.title or path.stem, file, plan, chosen, Ledger(folder), workers)


def _results(
    title: str, file: StudyFile, plan: Plan, chosen: list[Planned], ledger: Ledger, workers: Table
) -> Results:
    folder = ledger.folder
    if plan.ingest is not None:
        with at("ingest"), listing_in(folder):
            ledger.ensure("ingest", [plan.ingest, contents(plan.ingest)], partial(ingest, **plan.ingest))
    runs = {}
    for planned in chosen:
        with at(f"runs.{planned.name}" if file.runs else ""), listing_in(folder):
            runs[planned.name] = _carry_out(planned, ledger, workers)
    results = Results(folder, title, runs, _tables(file, chosen, runs), file.departures)
    ledger.ensure("tables", os.urandom(8), partial(_write, results, file, plan), clear=True)
    return results


def _chosen(plan: Plan, only: tuple[str, ...]) -> list[Planned]:
    names = {name: None for planned in plan.runs for name in (planned.declared, planned.name)}
    for name in only:
        if name not in names:
            raise unknown("run in this study called", name, names)
    return [planned for planned in plan.runs if not only or {planned.declared, planned.name} & set(only)]


def _carry_out(planned: Planned, ledger: Ledger, workers: Table) -> Run:
    name, folder = planned.name, ledger.folder / "runs" / planned.name
    choice = [planned.indicators, planned.max_vif, planned.max_vif and planned.steps["disparity"]]

    def fit() -> None:
        tell(Note("run", f"{name}."))
        keep = {"keep": kept_features(planned)} if planned.indicators or planned.max_vif else {}
        train(output=folder, **planned.options | keep, **workers)

    if not ledger.ensure(f"{name}/train", [planned.options, contents(planned.options), choice], fit):
        tell(Note("run", f"{name} was trained before, with the same settings and files."))
    stamps = [ledger.stamp(f"{name}/train")]
    for step in STEPS:
        # The RDF and the figures show what the steps before them found.
        inputs = [planned.steps[step], stamps if step in ("publish", "report") else stamps[0]]
        with at(step):
            work = partial(take_step, step, planned, Run(folder), ledger.folder, workers)
            ledger.ensure(f"{name}/{step}", inputs, work, clear=True)
        if step not in ("publish", "report"):
            stamps.append(ledger.stamp(f"{name}/{step}"))
    return Run(folder)


def _tables(file: StudyFile, chosen: list[Planned], runs: Mapping[str, Run]) -> dict[str, pd.DataFrame]:
    tables = {"results": result_table(runs)}
    if file.published:
        tables["published"] = comparison(file.published, tables["results"])
    if file.indicators:
        tables["indicators"] = indicator_table(file.indicators, runs[chosen[0].name].graph)
    for declared in dict.fromkeys(planned.declared for planned in chosen):
        same = {p.name: runs[p.name] for p in chosen if p.declared == declared}
        if len(same) < 2:
            continue
        for table in set.intersection(
            *({"descriptives", "disparity"} & r.tables.keys() for r in same.values())
        ):
            parts = {name: run.tables[table] for name, run in same.items()}
            tables[f"{declared}-{table}"] = pd.concat(parts, names=["run"]).reset_index(0)
        if f"{declared}-descriptives" in tables:
            tables[f"{declared}-tests"] = tests_between(same)
    return dict(sorted(tables.items()))


def _write(results: Results, file: StudyFile, plan: Plan) -> None:
    for name, table in results.tables.items():
        write_table(table, results.folder / f"{name}.csv")
    with writing_file(results.folder / "summary.txt") as path:
        path.write_text(summary(results.title, file, plan.files, results.runs, results.tables), "utf-8")
