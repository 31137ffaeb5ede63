"""From a study file to the runs that it asks for, each with whole paths and valid settings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from kgml.base.errors import UsageError, listed, unknown
from kgml.base.settings import Assignments, Settings, several
from kgml.kg.edges import EdgeRule
from kgml.kg.terms import folded
from kgml.loaders.reading import Reading
from kgml.loaders.unpack import stem_of
from kgml.models.registry import MODELS
from kgml.study.file import STEPS, StudyFile, Table, at, check_keys
from kgml.study.finding import Files, references
from kgml.study.settings import Study, settings_by_owner

MAIN = "main"
INGESTED = "ingested"


@dataclass(frozen=True, eq=False)
class Planned:
    name: str
    declared: str
    """Its name in the file, which the runs of one `each` share."""
    options: Table
    """The keywords of `train`."""
    steps: Mapping[str, tuple[Table, ...]]
    """For each of `STEPS`, the keywords of each call."""
    indicators: Mapping[str, tuple[str, ...]]
    """If there are any, the run keeps only their features."""
    max_vif: float | None

    @property
    def study(self) -> Study:
        return Study.parse(self.options)


@dataclass(frozen=True, eq=False)
class Plan:
    ingest: Table | None
    """The keywords of `ingest`."""
    runs: tuple[Planned, ...]
    files: Mapping[str, list[Path]]
    """Those that are used."""


class _Own(Settings):
    each: str | None = None
    all_features: bool = False
    max_vif: float | None = Field(default=None, gt=1)
    set: Assignments = {}  # noqa: RUF012


def plan_for(file: StudyFile, files: Files, folder: Path) -> Plan:
    """`folder` is the study's output, which holds what it ingests."""
    ingest = None
    if file.ingest is not None:
        check_keys(file.ingest, tuple(key for key in Reading.model_fields if key != "cube"), "ingest.")
        files = replace(files, found={**files.found, INGESTED: [folder / f"{INGESTED}.nt"]})
    tables = {f"runs.{name}": own for name, own in file.runs.items()} | {"ingest": file.ingest or {}}
    chosen = _alternative(file, files, {"": file.shared, **tables})
    if file.ingest is not None:
        with at("ingest"):
            ingest = files.resolved(file.ingest)
            if not Reading.parse(ingest).source:
                raise UsageError("Name the files to read, as source.")
            ingest["output"] = files.found[INGESTED][0]
    shared = _merged(file.shared, chosen)
    _check({key: value for key, value in shared.items() if key in Study.model_fields and value is not False})
    runs: list[Planned] = []
    for name, own in (file.runs or {MAIN: {}}).items():
        with at(f"runs.{name}" if file.runs else ""):
            runs += _planned(name, shared, own, files, file)
    names = [folded(run.name) for run in runs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f'runs: Two would be called "{twice[0]}". Rename a run or a file.')
    for name in file.published:
        if not set(name) & set("*?") and folded(name) not in names:
            with at("published"):
                raise unknown("run", name, (run.name for run in runs))
    used = {name for table in (shared, *tables.values()) for name in references(table)}
    return Plan(ingest, tuple(runs), {name: files.found[name] for name in file.files if name in used})


def _alternative(file: StudyFile, files: Files, tables: Mapping[str, Table]) -> Table:
    """The first alternative whose files are all there. Every file that is missing is reported at once."""
    lacking, choices = [], []
    for key, table in tables.items():
        with at(key):
            lacking += files.lacking(table)
    for number, table in enumerate(file.alternatives, 1):
        with at(f"alternatives[{number}]"):
            choices.append(files.lacking(table))
            _check(table)
    parts = [files.where_to_get(dict.fromkeys(lacking))] if lacking else []
    if choices and all(choices):
        parts += [
            f"{'Or' if n else 'Either'}\n{files.where_to_get(names)}" for n, names in enumerate(choices)
        ]
    if parts:
        advice = "Give their folder with --data DIR, or name one with --file NAME=PATH."
        raise UsageError(
            "\n".join([f"The study needs files that are not in {files.folder}.", *parts, advice])
        )
    return file.alternatives[choices.index([])] if choices else {}


def _merged(shared: Mapping[str, Any], own: Mapping[str, Any]) -> Table:
    """Tables merge key by key. A step is replaced whole."""
    merged = {**shared, **own}
    for key in shared.keys() & own.keys():
        if key not in STEPS and isinstance(shared[key], dict) and isinstance(own[key], dict):
            merged[key] = _merged(shared[key], own[key])
    return merged


def _check(options: Table) -> Study:
    """Each setting by itself."""
    study = Study.parse(options)
    with at("edges"):
        EdgeRule.parse(study.edges or "none")
    with at("model"):
        for name in study.model if study.model != ("all",) else ():
            MODELS[name]
    return study


def _planned(name: str, shared: Table, own: Table, files: Files, file: StudyFile) -> Iterator[Planned]:
    merged = {key: value for key, value in _merged(shared, own).items() if value is not False}
    asked = _Own.parse({key: merged.get(key) for key in _Own.model_fields.keys() - {"set"}})
    tables = ({} if own.get("set") is False else shared, own)
    sets = [_Own.parse({"set": table.get("set") or None}).set for table in tables]
    options = {key: value for key, value in merged.items() if key in Study.model_fields and key != "set"}
    study = _check(options)
    if study.cube is None and not study.source:
        raise UsageError('Name the data, as in cube = "example:georgia".')
    if study.regimes and study.by:
        raise UsageError("Give regimes or by, not both.")
    if study.group and study.split and "grouped" not in study.split:
        raise UsageError('group is for grouped folds. Add "grouped" to split, or leave it out.')
    with at("set"):
        # A shared setting may be for a model that only another run has.
        models = study.models()
        given = _merged(settings_by_owner(sets[0], MODELS), settings_by_owner(sets[1], models))
        if settings := {model: given[model] for model in models if given[model]}:
            options["set"] = settings
        Study.parse(options).models()
    steps = {step: _calls(step, merged.get(step, [])) for step in STEPS}
    each, variants = asked.each, {name: files}
    if each is not None:
        if each not in references(options):
            raise unknown('each: "{NAME}" in this run called', each, references(options))
        words = {path: re.sub(r"\W+", "-", stem_of(path)).strip("-")[:60] for path in files.found[each]}
        if len(set(words.values())) < len(words):
            raise UsageError(f"each: These files need names of their own: {listed(words)}.")
        variants = {f"{name}-{w}": replace(files, found={**files.found, each: [p]}) for p, w in words.items()}
    indicators = {} if asked.all_features or "keep" in options else file.indicators
    for label, found in variants.items():
        yield Planned(label, name, found.resolved(options), steps, indicators, asked.max_vif)


def _calls(step: str, given: Any) -> tuple[Table, ...]:
    calls = [{} if call is True else call for call in several(given)]
    if not all(isinstance(call, dict) for call in calls):
        raise UsageError(f"{step} should be true, false, a table of its flags, or a list of such tables.")
    return tuple(calls)  # type: ignore[arg-type]
