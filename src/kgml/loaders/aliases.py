"""The file in which a user says which boundary an area is."""

import difflib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path

import pandas as pd

from kgml.base.errors import DataError
from kgml.base.files import writing_file
from kgml.base.spreadsheet import spreadsheet_csv
from kgml.loaders.matching import match_keys
from kgml.loaders.tables.read import Table, read_sheets

AREA, BOUNDARY = "area", "boundary"
_MOST_SUGGESTED = 250_000
_folder: ContextVar[Path | None] = ContextVar("aliases", default=Path())


def read_aliases(path: Path, encoding: str | None) -> Table:
    """The rows that are filled in, as columns `AREA` and `BOUNDARY`."""
    sheet = read_sheets(path, encoding)[0]
    if (header := sheet.find_header([AREA, BOUNDARY])) is None:
        raise DataError(f'{path} needs the columns "{AREA}" and "{BOUNDARY}", with a row for each match.')
    table = sheet.table(header, ragged=True)
    cells = pd.DataFrame({name: table.text(str(table.find(name))) for name in (AREA, BOUNDARY)}).dropna()
    # The apostrophe kept a code such as "-" from being a formula.
    cells = cells.apply(lambda column: column.str.replace(r"^'([=+@-])", r"\1", regex=True))
    return Table(table.source, cells, separator=table.separator)


def _suggestions(names: pd.Series, spare: Collection[str]) -> list[str]:
    if len(names) * len(spare) > _MOST_SUGGESTED:
        return [""] * len(names)
    keys = match_keys(pd.Series(list(spare), index=list(spare), dtype="str"))
    by_key = dict(zip(keys, keys.index, strict=True))

    def nearest(name: str) -> str:
        inside = [key for key in by_key if len(key) > 3 and key in name]
        found = sorted(inside, key=len, reverse=True) or difflib.get_close_matches(name, by_key, 1, 0.8)
        return by_key[found[0]] if found else ""

    return [nearest(name) for name in match_keys(names).reindex(names.index).fillna("")]


@contextmanager
def listing_in(folder: Path | None) -> Iterator[None]:
    """Have the enclosed work list its unmatched areas in `folder`, or nowhere."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def write_aliases(stem: str, areas: pd.Series, spare: Collection[str]) -> Path | None:
    """List the unmatched areas' names, by term, in the working folder. No other file is ever replaced."""
    if (folder := _folder.get()) is None:
        return None
    # The stem can be the name of a level, which comes from the data.
    stem = re.sub(r"[/\\:]", "-", stem)
    rows = {AREA: areas.index, "name": areas.array, BOUNDARY: "", "suggestion": _suggestions(areas, spare)}
    content = spreadsheet_csv(pd.DataFrame(rows)).encode("utf-8-sig")
    paths = (folder / f"{stem}-aliases{f'-{n}' if n > 1 else ''}.csv" for n in count(1))
    try:
        path = next(p for p in paths if not p.exists() or (p.is_file() and p.read_bytes() == content))
        if not path.exists():
            with writing_file(path) as partial:
                partial.write_bytes(content)
    except OSError:
        return None
    return path
