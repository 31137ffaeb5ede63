"""A run as one page that works offline."""

import os
from pathlib import Path

from kgml.base.errors import DataError
from kgml.base.files import writing_file
from kgml.publish.figures.results import Results
from kgml.publish.report.page import page
from kgml.run import Run

NAME = "report.html"


def _state(folder: Path) -> set[tuple[str, int, int]]:
    """The files that commands add to a run. Each is put in place by a rename, which changes its inode."""
    state = set()
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "models" and not name.startswith(".")]
        for name in set(names) - {NAME}:
            try:
                status = Path(parent, name).stat()
            except FileNotFoundError:
                continue
            state.add((name, status.st_ino, status.st_mtime_ns))
    return state


def write_report(run: str | os.PathLike[str]) -> Path:
    """Write the run's report.html. If another command changes the run meanwhile, write it again, so that
    whichever ends last leaves a page with the results of both."""
    folder = Run(run).folder
    while True:
        before = _state(folder)
        try:
            text = page(Results(Run(folder)))
        except DataError:
            if _state(folder) == before:
                raise
            continue
        with writing_file(folder / NAME) as partial:
            partial.write_text(text, "utf-8")
        if _state(folder) == before:
            return folder / NAME
