"""Progress and notes in a Jupyter notebook, where no command is there to print them."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import Any

from kgml.base.progress import Advance, Note, is_heard, listening

_PAUSE_S = 0.25


@dataclass(eq=False)
class _Bar:
    title: str
    total: float | None
    done: float = 0

    def html(self) -> str:
        share = f' max="{self.total:g}" value="{self.done:g}"' if self.total else ""
        return f"<div><progress{share}></progress> {escape(self.title)}</div>"


class Cell:
    """One output, redrawn in place: the account so far, and a bar for each step under way."""

    def __init__(self, display: Callable[..., Any]) -> None:
        self._display = display
        self._notes: dict[Note, None] = {}
        self._bars: list[_Bar] = []
        self._handle: Any = None
        self._drawn = 0.0

    @contextmanager
    def step(self, title: str, total: float | None) -> Iterator[Advance]:
        bar = _Bar(title, total)

        def advance(amount: float) -> None:
            bar.done += amount
            if time.monotonic() - self._drawn > _PAUSE_S:
                self.draw()

        self._bars.append(bar)
        self.draw()
        try:
            yield advance
        finally:
            self._bars.remove(bar)
            self.draw()

    def note(self, note: Note) -> None:
        if note not in self._notes:
            self._notes[note] = None
            self.draw()

    def draw(self) -> None:
        left = 'style="text-align: left; vertical-align: top"'
        rows = "".join(
            f"<tr><th {left}>{escape(note.topic.capitalize())}</th><td {left}>{escape(note.text)}</td>"
            f"<td {left}><code>{escape(note.flag)}</code></td></tr>"
            for note in self._notes
        )
        # The class keeps Jupyter from typesetting what lies between two dollar signs.
        table = f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>' if rows else ""
        shown = {
            "text/html": table + "".join(bar.html() for bar in self._bars),
            "text/plain": "\n".join(f"{note.topic.capitalize():<10} {note.text}" for note in self._notes),
        }
        if self._handle is None:
            self._handle = self._display(shown, raw=True, display_id=True)
        else:
            self._handle.update(shown, raw=True)
        self._drawn = time.monotonic()


def watched(verb: Callable[..., Any]) -> Callable[..., Any]:
    """The verb, showing its work in the cell that calls it, unless the caller listens already."""

    @functools.wraps(verb)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if is_heard() or sys.modules["IPython"].get_ipython() is None:
            return verb(*arguments, **keywords)
        with listening(Cell(sys.modules["IPython.display"].display)):
            return verb(*arguments, **keywords)

    return call
