"""A run's report, and its figures and tables as files."""

import os
from pathlib import Path

from kgml.base.errors import UsageError
from kgml.base.settings import Settings, Text, Texts
from kgml.publish.report import write_report
from kgml.publish.report.notebook import Report, check_formats
from kgml.run import Run
from kgml.study.settings import Names

PathLike = str | os.PathLike[str]


class Reporting(Settings):
    """Each field is the flag of the same name."""

    figures: Text | None = None
    format: Names = ()
    node: Texts = ()


def report(
    run: PathLike,
    *,
    figures: PathLike | None = None,
    format: str | list[str] | tuple[str, ...] | None = None,
    node: str | list[str] | tuple[str, ...] | None = None,
) -> Report:
    """Write a run's report.html afresh. The result has each figure as a method, such as `beeswarm()`.

    `figures` is a folder for every figure, in each `format` (png, svg or pdf; png by default), and for every
    table as CSV. `node` names places, by code, name or IRI, whose top features and subgraphs are drawn too.
    """
    opened, asked = Run(run), Reporting.parse({"figures": figures, "format": format, "node": node})
    formats = [name.lower().removeprefix(".") for name in asked.format or ("png",)]
    check_formats(formats)
    found = Report(opened)
    if asked.figures is None:
        if asked.format or asked.node:
            raise UsageError("--format and --node are for saved figures. Add --figures FOLDER.")
    else:
        folder = Path(asked.figures).expanduser()
        if folder.is_file():
            raise UsageError(f"{folder} is a file. Give --figures a folder.")
        if (folder / "run.json").exists():
            raise UsageError(
                f"{folder} is a run, with a scores.csv of its own. Give --figures another folder."
            )
        found.save(folder, formats, asked.node)
    write_report(opened)
    return found
