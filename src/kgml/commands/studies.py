"""kgml run."""

import os
from typing import Annotated, Any

from typer import Argument

from kgml.commands.learning import show_run
from kgml.commands.options import Many, One, command, flag, worker_flags
from kgml.commands.screen import Screen


def _study_flags(
    data: Annotated[One, flag("DIR", "The folder of the study's files. Default: the study's own.")] = None,
    file: Annotated[Many, flag("NAME=PATH", "The file for an entry of the study's [files]. Repeats.")] = None,
    only: Annotated[Many, flag("RUN", "Carry out only this run of the study. Repeats.")] = None,
    seeds: Annotated[int | None, flag("N", "Repeat each fit with N seeds, whatever the study says.")] = None,
) -> None: ...


@command(_study_flags, worker_flags)
def run(
    screen: Screen,
    study: Annotated[
        str, Argument(metavar="STUDY", help="A study file, or the folder of a run.", show_default=False)
    ],
    output: Annotated[
        One, flag("FOLDER", "The folder to write, or to go on with. Default: NAME-results.", "--output", "-o")
    ] = None,
    **options: Any,
) -> None:
    """Carry out a study file: from raw files to tables, figures and RDF.

    Example: kgml run run/study.toml -o again
    """
    from kgml.api.studies import Results, run

    done = run(study, output=output, **options)
    runs = done.runs if isinstance(done, Results) else {"": done}
    for name, one in runs.items():
        if name:
            screen.say(f"\nRun {name}")
        show_run(screen, one)
    folder = output or os.path.relpath(done.folder)
    if not isinstance(done, Results):
        screen.say(f"\nWritten to {folder}")
        screen.result({"run": done.folder, "best": done.best, "scores": done.scores})
        return
    if "published" in done.tables:
        screen.table(done["published"].round(3).dropna(axis=1, how="all"), "Beside the paper")
    if done.departures:
        screen.say("\nDepartures from the paper:\n" + "\n".join(f"- {text}" for text in done.departures))
    screen.say(f"\nWritten to {folder}. Start with summary.txt.")
    folders = {name: one.folder for name, one in runs.items()}
    about = {"folder": done.folder, "title": done.title, "runs": folders, "departures": done.departures}
    screen.result({**about, **done.tables})
