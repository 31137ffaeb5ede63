"""Flags that several commands share. A group is a function whose parameters are its flags."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from kgml.commands.screen import Screen

Command = Callable[..., None]


def flag(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


def one_of(metavar: str, help: str, *words: str) -> Any:
    """A flag whose usual values the shell can complete."""
    return Option(metavar=metavar, help=help, show_default=False, autocompletion=lambda: list(words))


def switch(name: str, help: str) -> Any:
    return Option(name, help=help, show_default=False)


def _model_names() -> list[str]:
    from kgml.models.registry import MODELS

    return [*MODELS, "all"]


One = str | None
Many = list[str] | None
RunFolder = Annotated[
    str, Argument(metavar="RUN", help="The folder that kgml train wrote.", show_default=False)
]


def cube_flag(
    cube: Annotated[One, flag("CUBE", "An IRI, last segment or label; a file; or example:georgia.")] = None,
) -> None: ...


def source_flags(
    source: Annotated[Many, flag("SOURCE", "An endpoint URL, a file or a folder. Repeats.")] = None,
    refresh: Annotated[bool, switch("--refresh", "Read the sources again, whatever is cached.")] = False,
    offline: Annotated[bool, switch("--offline", "Use the cache alone, and never the network.")] = False,
) -> None: ...


def reading_flags(
    boundaries: Annotated[Many, flag("FILE", "Shapes for areas that have none. Repeats.")] = None,
    aliases: Annotated[One, flag("FILE", "Matches for the areas that --boundaries left unmatched.")] = None,
    locations: Annotated[Many, flag("FILE", "Coordinates by lot, complex or road address. Repeats.")] = None,
    area: Annotated[One, flag("DIM", "The dimension or column that holds the area.")] = None,
    time: Annotated[One, flag("DIM", "The dimension or column that holds the period or date.")] = None,
    crs: Annotated[One, flag("SYSTEM", "The CRS of coordinates that state none, as in EPSG:5179.")] = None,
    column: Annotated[
        Many, flag("HEADER=NAME", "What a renamed column was called, or ignore. Repeats.")
    ] = None,
    encoding: Annotated[One, flag("NAME", "The encoding of text files, if not the format's own.")] = None,
    language: Annotated[One, flag("TAG", "The language of labels. Default: en.")] = None,
) -> None: ...


def slice_flags(
    measure: Annotated[One, flag("NAME", "The measure, by IRI, last segment or label.")] = None,
    period: Annotated[One, flag("WHEN", "One period, a range A..B, or all.")] = None,
    where: Annotated[Many, flag("DIM=CODE", "Fix another dimension. Repeats.")] = None,
) -> None: ...


def projection_flags(
    per: Annotated[One, flag("MEASURE", "Divide the target by this, as by floor area.")] = None,
    features: Annotated[Many, flag("CUBE", "Take features from these cubes only. Repeats.")] = None,
    keep: Annotated[Many, flag("FEATURE", "Use only these features. Repeats; * is a wildcard.")] = None,
    drop: Annotated[Many, flag("FEATURE", "Leave a feature out. Repeats; * is a wildcard.")] = None,
    static: Annotated[
        Many, flag("CUBE", "A cube that does not change, so any period serves. Repeats.")
    ] = None,
    near: Annotated[Many, flag("FILE", "Add the distance to the nearest of these places. Repeats.")] = None,
    level: Annotated[One, flag("NAME", "The level of areas to use as nodes, or to roll sales up to.")] = None,
    statistic: Annotated[
        One,
        one_of(
            "NAME",
            "For rolling up: mean, median, sum, count, min or max.",
            "mean",
            "median",
            "sum",
            "count",
            "min",
            "max",
        ),
    ] = None,
    edges: Annotated[
        One, flag("RULE", "contiguity, nearest:K, knn:K, band:METRES, hierarchy or none.")
    ] = None,
    absent: Annotated[
        One, one_of("zero|missing", "What the gaps in a count mean.", "zero", "missing")
    ] = None,
    missing: Annotated[
        Many, flag("VALUE|none", "A value of the target that means no value. Repeats.")
    ] = None,
    seed: Annotated[int | None, flag("N", "Seeds ties, folds and models. Default: 0.")] = None,
) -> None: ...


def training_flags(
    task: Annotated[
        One,
        one_of(
            "NAME", "regression, above-mean or classification.", "regression", "above-mean", "classification"
        ),
    ] = None,
    transform: Annotated[
        One, one_of("log|logged", "Model the target's logarithm; or it is one already.", "log", "logged")
    ] = None,
    model: Annotated[
        Many,
        Option(
            metavar="NAME",
            help="A model from `kgml models`, or all. Repeats.",
            show_default=False,
            autocompletion=_model_names,
        ),
    ] = None,
    set: Annotated[Many, flag("MODEL.KEY=VALUE", "Change a model's setting. Repeats.")] = None,
    tune: Annotated[bool, switch("--tune", "Search each model's settings on validation data.")] = False,
    split: Annotated[
        Many,
        one_of(
            "NAME",
            "random, holdout, grouped, blocks or temporal. Repeats.",
            "random",
            "holdout",
            "grouped",
            "blocks",
            "temporal",
        ),
    ] = None,
    group: Annotated[One, flag("LEVEL", "What grouped folds keep together: site, or a parent level.")] = None,
    folds: Annotated[int | None, flag("K", "The number of folds. Default: 5.")] = None,
    buffer: Annotated[float | None, flag("METRES", "Around blocks. Default: the median edge.")] = None,
    test_share: Annotated[float | None, flag("SHARE", "Of a holdout. Default: 0.2.")] = None,
    seeds: Annotated[int | None, flag("N", "Repeat each fit with N seeds, to show their spread.")] = None,
    regimes: Annotated[One, flag("A,B", "Cluster on these features, and model each regime too.")] = None,
    regime_count: Annotated[int | None, flag("K", "The number of regimes. Default: 2.")] = None,
    by: Annotated[One, flag("COLUMN", "Model each city, council or other group too.")] = None,
) -> None: ...


def worker_flags(
    jobs: Annotated[int | None, flag("N", "The cores to use. Default: all.")] = None,
    device: Annotated[One, flag("cpu|cuda", "Default: a GPU where there is one.")] = None,
    scheduler: Annotated[One, flag("ADDRESS", "Spread the work over this Dask cluster.")] = None,
) -> None: ...


def _json_flag(
    json: Annotated[bool, switch("--json", "Print one JSON value; all else goes to standard error.")] = False,
) -> None: ...


# Everything that `kgml.project` takes.
GRAPH_FLAGS = (cube_flag, source_flags, slice_flags, projection_flags, reading_flags)
TRAIN_FLAGS = (*GRAPH_FLAGS, training_flags, worker_flags)


def command(*groups: Callable[..., None]) -> Callable[[Command], Command]:
    """Make a command of `def name(screen, own flags..., **options)`.

    It gains --json and the groups' flags. Those that the user gave arrive in `options`.
    """

    def decorate(function: Command) -> Command:
        own = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD][1:]
        shared = [p for group in (*groups, _json_flag) for p in inspect.signature(group).parameters.values()]
        names = {p.name for p in own}

        @functools.wraps(function)
        def run(json: bool, **values: Any) -> None:
            given = {k: v for k, v in values.items() if k in names or (v is not None and v is not False)}
            with Screen(as_json=json).open() as screen:
                function(screen, **given)

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate
