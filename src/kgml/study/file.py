"""A study file, read and checked key by key. Reading one opens no other file."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from kgml.base.errors import KgmlError, UsageError, unknown
from kgml.base.settings import Settings, Texts
from kgml.base.workers import Workers
from kgml.loaders.files import existing
from kgml.run import FORMAT
from kgml.study.settings import Study

# What can follow training, in the order in which it is done.
STEPS = ("diagnose", "explain", "ablate", "disparity", "publish", "report")
RUN_KEYS = (*Study.model_fields, *STEPS, "each", "all_features", "max_vif")
MOST_BYTES = 1_000_000

_CURLY = "“”„‘’"
_ESCAPES = "In double quotes, a backslash starts an escape. Write paths with / or in 'single quotes'."


class Needed(Settings):
    """Files that a study looks for under --data."""

    find: Texts = Field(min_length=1)
    """Patterns. The first that matches anything gives the files."""
    get: str = ""
    """Where to get them."""
    optional: bool = False


Table = dict[str, Any]
Figure = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Tables = Annotated[tuple[Table, ...], BeforeValidator(lambda one: [one] if isinstance(one, dict) else one)]


class StudyFile(Settings):
    """The parts of a study file. Every other key at its top is a setting that all its runs share."""

    format: int = FORMAT
    title: str | None = None
    paper: str = ""
    departures: Texts = ()
    files: dict[str, Needed] = Field(default_factory=dict)
    alternatives: Tables = ()
    ingest: Table | None = None
    runs: dict[str, Table] = Field(default_factory=dict)
    indicators: dict[str, Texts] = Field(default_factory=dict)
    published: dict[str, dict[str, dict[str, Figure]]] = Field(default_factory=dict)
    """By run, subject and figure."""
    shared: Table = Field(default_factory=dict)

    @property
    def flat(self) -> bool:
        """Whether it holds only what `kgml train` takes."""
        own = self.model_fields_set - {"format", "shared"}
        return not own and self.shared.keys() <= Study.model_fields.keys()


@contextmanager
def at(key: str) -> Iterator[None]:
    """Say where in the study a fault of the enclosed work belongs."""
    try:
        yield
    except KgmlError as error:
        raise type(error)(f"{key}: {error}" if key else str(error)) from None


def study_path(name: str | os.PathLike[str]) -> Path:
    """A folder stands for its study.toml."""
    path = existing(os.fspath(name))
    return existing(path / "study.toml") if path.is_dir() else path


def read_study(path: Path) -> StudyFile:
    with at(str(path)):
        values = _parsed(path)
        if isinstance(version := values.get("format"), int) and version > FORMAT:
            raise UsageError(f"It has format {version}, which needs a newer kgml.")
        own = StudyFile.model_fields.keys() - {"shared"}
        shared = {key: value for key, value in values.items() if key not in own}
        check_keys(shared, (*RUN_KEYS, *own))
        file = StudyFile.parse({key: values[key] for key in own & values.keys()} | {"shared": shared})
        for run, settings in file.runs.items():
            if not re.fullmatch(r"\w[\w-]{0,39}", run):
                raise UsageError(
                    f"runs.{run}: A run's name is a folder's: up to 40 letters, digits, - and _."
                )
            check_keys(settings, RUN_KEYS, f"runs.{run}.")
        for number, settings in enumerate(file.alternatives, 1):
            check_keys(settings, tuple(Study.model_fields), f"alternatives[{number}].")
    return file


def check_keys(table: Mapping[str, Any], known: tuple[str, ...], prefix: str = "") -> None:
    for key in table:
        # A cluster is trusted with code, so someone else's study must not choose one.
        if key in (*Workers.model_fields, "output"):
            raise UsageError(f"{prefix}{key} is no part of a study. Give --{key} to kgml run.")
        if key not in known:
            if prefix and key in StudyFile.model_fields:
                raise UsageError(f"{prefix}{key} belongs at the top of the file, above the first [table].")
            raise unknown("setting", prefix + key, (prefix + name for name in known))


def _parsed(path: Path) -> Table:
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise UsageError("This is no study: a study is a text file of under 1 MB. Data goes in --data.")
    try:
        text = path.read_text("utf-8-sig")
        values = tomllib.loads(text)
        _refuse_escapes(values, "")
    except UnicodeDecodeError:
        raise UsageError("It is not UTF-8, as TOML must be. Save it again as UTF-8.") from None
    except RecursionError:
        raise UsageError("Its brackets are nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"It is not valid TOML. {error}{_diagnosis(text, str(error))}") from None
    return values


def _diagnosis(text: str, error: str) -> str:
    """The line at fault, and its likely cause."""
    number = re.search(r"at line (\d+)", error)
    line = (text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]).strip(" ")
    if set(line) & set(_CURLY):
        cause = 'It has curly quotes, as a word processor makes. Use straight ones: ".'
    elif line.startswith("```"):
        cause = "It is a Markdown fence. Remove it, and the one at the end."
    elif "\\" in line:
        cause = _ESCAPES
    elif "\xa0" in line:
        cause = "It has a no-break space, as text from a web page may. Type the spaces again."
    elif "Invalid value" in error:
        cause = 'Text goes in "quotes", and true and false are in lower case.'
    else:
        cause = ""
    return f":\n    {line[:200]}\n{cause}".rstrip()


def _refuse_escapes(value: object, key: str) -> None:
    r"""TOML takes "data\new.csv" without complaint, as "data", a new line, and "ew.csv"."""
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in ("departures", "paper", "get"):
                _refuse_escapes(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            _refuse_escapes(item, key)
    elif isinstance(value, str) and re.search(r"[\0\b\t\n\f\r]", value):
        raise UsageError(f"{key}: {value!r} holds a control character. {_ESCAPES}")
