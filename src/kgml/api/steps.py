"""What a study does with a run after training. Each step is the verb of its name."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import Field

from kgml.api.ablating import Ablating, ablate
from kgml.api.analysing import Comparing, Diagnosing, diagnose, disparity
from kgml.api.explaining import Explaining, explain
from kgml.api.publishing import publish
from kgml.api.reporting import report
from kgml.base.errors import UsageError, unknown
from kgml.base.progress import Note, tell
from kgml.base.settings import Settings, Texts
from kgml.base.workers import Workers
from kgml.explain.registry import EXPLAINERS, suited
from kgml.kg.terms import is_iri
from kgml.models.registry import MODELS
from kgml.run import Run
from kgml.study.file import Table, at, check_keys
from kgml.study.plan import Planned
from kgml.study.settings import Names, settings_by_owner


class _Publishing(Settings):
    """A study cannot name a server or a path: it writes inside its own folder alone."""

    format: Literal["ttl", "ttl.gz", "nt", "nt.gz", "nq", "nq.gz", "gpkg", "parquet"] = "ttl"
    base: str | None = None


class _Reporting(Settings):
    format: Names = Field(("png",), min_length=1)
    node: Texts = ()


_SETTINGS: dict[str, type[Settings]] = {
    "diagnose": Diagnosing,
    "explain": Explaining,
    "ablate": Ablating,
    "disparity": Comparing,
    "publish": _Publishing,
    "report": _Reporting,
}
_ANALYSES: dict[str, Callable[..., object]] = {
    "diagnose": diagnose,
    "explain": explain,
    "ablate": ablate,
    "disparity": disparity,
}


def check_steps(planned: Planned) -> None:
    """Refuse whatever can be seen to be wrong without the data."""
    models = list(planned.study.models())
    for step, calls in planned.steps.items():
        for call in calls:
            kind = _SETTINGS[step]
            check_keys(
                call, tuple(key for key in kind.model_fields if key not in Workers.model_fields), f"{step}."
            )
            asked = kind.parse(call, owner=step)
            with at(step):
                _check(asked, models)


def _check(asked: Settings, models: list[str]) -> None:
    named = [name for name in getattr(asked, "model", ()) if name != "all"]
    for name in named:
        if name not in models:
            raise unknown("model in this run called", name, models)
    if isinstance(asked, Explaining):
        for method in set(asked.method) - {"all"}:
            EXPLAINERS[method]
            unable = [name for name in named or models if method not in suited(name)]
            if unable and (named or unable == models):
                raise UsageError(
                    f"{method} cannot explain {unable[0]}. Use {' or '.join(suited(unable[0]))}."
                )
        for method, settings in settings_by_owner(asked.set, EXPLAINERS).items():
            if settings:
                EXPLAINERS[method].load().parse(settings, owner=f"set.{method}")
    elif isinstance(asked, Comparing):
        if not asked.across:
            raise UsageError("Name the column whose top and bottom to compare, as across.")
        for pair in asked.pair:
            if len({MODELS[name.strip()] for name in pair.split(",")}) != 2:
                raise UsageError(f'pair: "{pair}" should name two models, as in "xgboost,ols".')
    elif isinstance(asked, _Publishing) and asked.base and not is_iri(asked.base):
        raise UsageError(f'base: "{asked.base}" should be an IRI, as in "https://example.org/kgml/".')
    elif isinstance(asked, _Reporting):
        for format in set(asked.format) - {"png", "svg", "pdf"}:
            raise unknown("format", format, ("png", "svg", "pdf"))


def take_step(step: str, planned: Planned, run: Run, folder: Path, workers: Table) -> None:
    """`folder` is the study's."""
    if planned.steps[step]:
        tell(Note("step", f"{planned.name}: {step}."))
    for call in planned.steps[step]:
        if step == "publish":
            asked = _Publishing.parse(call)
            publish(run, folder / "published" / f"{planned.name}.{asked.format}", base=asked.base)
        elif step == "report":
            report(run, figures=folder / "figures" / planned.name, **dict(_Reporting.parse(call)))
        else:
            _ANALYSES[step](run, **call, **workers)
    if step == "report" and not planned.steps[step]:
        # The page must not go on showing a step that the study no longer has.
        report(run)
