"""kgml report."""

import os
from typing import Annotated

from kgml.commands.options import Many, One, RunFolder, command, flag
from kgml.commands.screen import Screen


@command()
def report(
    screen: Screen,
    run: RunFolder,
    figures: Annotated[One, flag("FOLDER", "Save every figure here, and every table as CSV.")] = None,
    format: Annotated[Many, flag("png|svg|pdf", "Of the figures. Default: png. Repeats.")] = None,
    node: Annotated[Many, flag("ID", "Draw this place's reasons too, by code, name or IRI. Repeats.")] = None,
) -> None:
    """Write a run's report again, and save its figures and tables for a paper.

    Example: kgml report run --figures figures --format pdf
    """
    from kgml.api.reporting import report

    found = report(run, figures=figures, format=format, node=node)
    screen.say(f"{found.answer}\n\nSee {os.path.join(run, found.path.name)}")  # noqa: PTH118
    if figures is not None:
        tables = sum(path.suffix == ".csv" for path in found.files)
        screen.say(f"{len(found.files) - tables:,} figures and {tables:,} tables are in {figures}")
    screen.result({"report": found.path, "answer": found.answer, "files": found.files})
