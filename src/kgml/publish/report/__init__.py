"""A run as one page that works offline."""

import os
from contextlib import suppress
from pathlib import Path

from kgml.base.errors import DataError
from kgml.base.files import writing_file
from kgml.publish.figures.results import Results
from kgml.publish.report.page import page
from kgml.run import Run

NAME = "report.html"
_CHANGING = ("run.json", "tables/*.parquet", "explanations/[!.]*/*")


def _state(folder: Path) -> set[tuple[Path, int, int]]:
    """The files that commands add to a run. Each is put in place by a rename, which changes its inode."""
    state = set()
    for pattern in (*_CHANGING, *(f"groups/*/{name}" for name in _CHANGING)):
        with suppress(FileNotFoundError):
            state |= {(path, (now := path.stat()).st_ino, now.st_mtime_ns) for path in folder.glob(pattern)}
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
