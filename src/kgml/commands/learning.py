"""kgml train and kgml predict."""

import os
import shlex
from typing import TYPE_CHECKING, Annotated, Any

from kgml.commands.options import (
    TRAIN_FLAGS,
    Many,
    One,
    RunFolder,
    command,
    cube_flag,
    flag,
    reading_flags,
    source_flags,
)
from kgml.commands.screen import Screen

if TYPE_CHECKING:
    from kgml.run import Run

_HEADINGS = {"r2": "R²", "sd": "± folds", "mdape": "median error %", "coverage": "in 90% interval"}
_HEADINGS |= {
    "residual_moran_i": "residual Moran's I",
    **{m: m.upper() for m in ("rmse", "mae", "f1", "auc")},
}
_OWN_COLUMNS = 3


def show_run(screen: Screen, run: "Run") -> None:
    scale = {"log": " on the log scale", "original": "", "class": ""}[run.task.scale]
    for name, part in {"": run, **run.groups}.items():
        table = part.leaderboard().round(3).dropna(axis=1, how="all").rename(columns=_HEADINGS)
        screen.table(table, f"Held-out scores{scale}{name and f': {name}'}")


@command(*TRAIN_FLAGS)
def train(
    screen: Screen,
    output: Annotated[
        One, flag("RUN", "The folder to write. Default: run, run-2, ...", "--output", "-o")
    ] = None,
    **options: Any,
) -> None:
    """Turn a cube into a graph, and fit and score models on it.

    Example: kgml train --cube example:georgia -o run
    """
    from kgml.api.learning import train

    run = train(output=output, **options)
    show_run(screen, run)
    folder = output or os.path.relpath(run.folder)
    screen.say(f"\nBest on the {run.splits[0]} split: {run.best}. See {os.path.join(folder, 'report.html')}")  # noqa: PTH118
    screen.say(
        f"Next: kgml explain {shlex.quote(folder)}, then kgml publish {shlex.quote(folder)} -o results.ttl"
    )
    graph, target = run.graph, run.projection.target
    again = f"kgml predict {shlex.quote(folder)}"
    if target.hasnans:
        screen.say(f"Fill in the {target.isna().sum():,} with no value: {again} -o filled.csv")
    if graph.kind == "panel":
        screen.say(f"Forecast: {again} --period next -o forecast.csv")
    elif graph.kind == "records":
        screen.say(f"Predict others: {again} --source FILE -o predictions.csv")
    sizes = {"nodes": len(graph), "observed": target.notna().sum(), "features": list(graph.features.columns)}
    about = {"run": run.folder, "best": run.best, "target": run.projection.indicator, **sizes}
    screen.result({**about, "scores": run.scores, "account": run.projection.account})


@command(cube_flag, source_flags, reading_flags)
def predict(
    screen: Screen,
    run: RunFolder,
    output: Annotated[
        One, flag("FILE", "A .csv, .parquet, .gpkg or .geojson file.", "--output", "-o")
    ] = None,
    period: Annotated[One, flag("WHEN", "A period, a range A..B, or next.")] = None,
    model: Annotated[Many, flag("NAME", "A model of the run, or all. Default: the best. Repeats.")] = None,
    near: Annotated[Many, flag("FILE", "The places that the run measured distances to. Repeats.")] = None,
    **options: Any,
) -> None:
    """Apply a run to new areas, periods or sales, with intervals.

    Example: kgml predict income --period next -o forecast.csv
    """
    from kgml.api.learning import predict

    table = predict(run, period=period, model=model, output=output, near=near, **options)
    # The file has every column of a record; a screen has room for a few.
    shown = table.iloc[:, : table.columns.get_loc("outside") + 1 + _OWN_COLUMNS].drop(
        columns=["node", "site"]
    )
    shown = shown.mask(shown == "").dropna(axis=1, how="all")
    screen.table(shown.head(10), f"{len(table):,} predictions")
    screen.say(f"\nWritten to {output}" if output else "\nAdd -o predictions.csv to keep them all.")
    screen.result({"output": output, "predictions": len(table)} if output else table)
