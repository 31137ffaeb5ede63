"""All that a command prints: progress and notes on standard error, its result on standard output."""

import json
import math
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kgml.base.errors import KgmlError
from kgml.base.progress import Advance, Note, listening

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console
    from rich.progress import Progress

# Labels come from other people's data, and must not steer the terminal.
_CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - {9, 10}, "\ufffd")


def printable(text: object) -> str:
    return str(text).translate(_CONTROLS)


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        return _plain(value.astype(object).where(value.notna(), None).to_dict("records"))
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return printable(value)


def _console(*, stderr: bool) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 200
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


class Screen:
    """With `as_json`, standard output gets `result` or {"error": ...} alone, and all else goes to standard error."""

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self._told: set[Note] = set()
        self._answered = False

    @cached_property
    def _err(self) -> "Console":
        return _console(stderr=True)

    @cached_property
    def _out(self) -> "Console":
        return self._err if self.as_json else _console(stderr=False)

    @cached_property
    def _bars(self) -> "Progress":
        from rich import progress as p

        title = p.TextColumn("{task.description}", markup=False)
        columns = (title, p.BarColumn(), p.TaskProgressColumn(), p.TimeElapsedColumn())
        return p.Progress(*columns, console=self._err, transient=True, disable=not self._err.is_terminal)

    @contextmanager
    def open(self) -> Iterator["Screen"]:
        try:
            with listening(self):
                yield self
        except (KgmlError, OSError, MemoryError) as error:
            if not self._answered:
                self.result({"error": str(error) or "out of memory"})
            raise

    @contextmanager
    def step(self, title: str, total: float | None) -> Iterator[Advance]:
        bars = self._bars
        task = bars.add_task(printable(title), total=total)
        bars.start()
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)
            if not bars.tasks and not bars.disable:
                bars.stop()

    def note(self, note: Note) -> None:
        """Print a line of the account, once."""
        from rich.text import Text

        if note not in self._told:
            self._told.add(note)
            lines = textwrap.wrap(printable(note.text), max(self._err.width - 12, 40), break_long_words=False)
            topic = (f"{note.topic.capitalize():<10} ", "bold")
            hint = (f"  [{printable(note.flag)}]" if note.flag else "", "dim")
            self._err.print(Text.assemble(topic, ("\n" + " " * 11).join(lines), hint), soft_wrap=True)

    def say(self, text: str = "") -> None:
        self._out.print(printable(text), soft_wrap=True)

    def table(self, frame: "pd.DataFrame", title: str = "") -> None:
        """Print the columns of a table, not its index."""
        from rich import box
        from rich.table import Table

        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for name, dtype in frame.dtypes.items():
            table.add_column(
                printable(name), justify="right" if dtype.kind in "iuf" else "left", overflow="fold"
            )
        for row in _plain(frame):
            table.add_row(*map(_cell, row.values()))
        self._out.print(f"\n{printable(title)}" if title else "", style="bold")
        self._out.print(table)

    def result(self, value: Any) -> None:
        """The one JSON value of the command. A table becomes a list of rows."""
        self._answered = True
        if self.as_json:
            sys.stdout.write(json.dumps(_plain(value), ensure_ascii=False, default=str) + "\n")
