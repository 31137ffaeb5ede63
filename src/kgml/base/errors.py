"""Errors that users are meant to read. Each says what was found, where, and what to do."""

import difflib
from collections.abc import Iterable


class KgmlError(Exception):
    """A fault that the command line prints as one message, with no traceback."""

    exit_code = 1


class DataError(KgmlError):
    """The data or its source is at fault."""


class UsageError(KgmlError):
    """The call is at fault: a flag is missing, unknown, or does not fit the data."""

    exit_code = 2


def listed(items: Iterable[object], most: int = 8) -> str:
    """Join items for a message: "a, b, c and 4 more"."""
    words = [str(item) for item in items]
    shown = ", ".join(words[:most])
    return shown if len(words) <= most else f"{shown} and {len(words) - most:,} more"


def unknown(what: str, given: str, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among `known`, offering near matches."""
    names = {name.casefold(): name for name in known}
    wanted = given.casefold()
    near = [name for name in names if wanted in name] or difflib.get_close_matches(wanted, names, n=4)
    if near:
        advice = f"Did you mean: {listed((names[name] for name in near), 5)}?"
    else:
        advice = f"Choose from: {listed(names.values(), 20)}." if names else "There are none."
    return UsageError(f'There is no {what} "{given}". {advice}')
