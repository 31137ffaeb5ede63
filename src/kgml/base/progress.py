"""Progress of long steps, and notes on what was decided. The library reports; only a listener prints."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Protocol

Advance = Callable[[float], None]


@dataclass(frozen=True)
class Note:
    """One line of the account of a job: what was chosen, joined or left out, and the flag that changes it."""

    topic: str
    text: str
    flag: str = ""


class Listener(Protocol):
    def step(self, title: str, total: float | None) -> AbstractContextManager[Advance]: ...

    def note(self, note: Note) -> None: ...


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the steps and notes of the enclosed calls to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def is_heard() -> bool:
    """Whether a caller has chosen a listener, or chosen to have none."""
    return _listener in copy_context()


def step(title: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Mark a long step. The value is called with each amount done, out of `total`."""
    listener = _listener.get()
    return listener.step(title, total) if listener else nullcontext(lambda _: None)


def tell(*notes: Note) -> None:
    """Show notes now, ahead of the result that also holds them."""
    if listener := _listener.get():
        for note in notes:
            listener.note(note)
