"""The one place where CSV and workbook bytes become cells of text.

for sheet in read_sheets(path, reading.encoding):     # or `head`, to claim a file
    table = sheet.table(sheet.find_header(["price", "date"]))
    prices, days = table.numbers("price"), table.dates("date")
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kgml.base.errors import DataError
from kgml.base.memory import require_memory
from kgml.base.progress import Note
from kgml.loaders import unpack
from kgml.loaders.cache import file_key
from kgml.loaders.tables import spellings

HEAD_ROWS = 100
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
_BYTES_A_BYTE = 6
_TEXT = pa.large_string()
_SEPARATORS = "\t;|^,"
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum)\W*|합계|총계")


def key(name: str) -> str:
    """A header as it is compared: letters and digits only, without regard to case or width."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of text, NaN where empty, indexed by line. A DataFrame's numbers stay numbers."""

    source: str
    """The file and sheet, for messages."""
    cells: pd.DataFrame
    above: tuple[tuple[str, ...], ...] = ()
    """The filled cells of each row before the header."""
    separator: str | None = None
    notes: tuple[Note, ...] = ()

    @property
    def where(self) -> str:
        return f"{self.source}, {'line' if self.separator else 'row'}"

    def find(self, *names: str) -> str | None:
        """The column that has the first of these names, compared by `key`."""
        columns = {key(column): column for column in reversed(self.cells.columns)}
        return next((n if n in self.cells else columns[key(n)] for n in names if key(n) in columns), None)

    def text(self, column: str) -> pd.Series:
        values = self.cells[column]
        return values if values.dtype == "str" else values.map(_cell_text, na_action="ignore").astype("str")

    def numbers(self, column: str, decimal: str | None = None) -> pd.Series:
        """float64. `decimal` is the mark that the format prescribes, if it does."""
        values = self.cells[column]
        if values.dtype != "str":
            return values.astype("float64").replace([np.inf, -np.inf], np.nan)
        return spellings.parse_numbers(values, self.where, decimal or self._decimal)

    def dates(self, column: str) -> pd.Series:
        return spellings.parse_dates(self.text(column), self.where)

    def refusal(self, column: str, value: object, problem: str) -> DataError:
        """The error for a cell: its file, line, value and column, then `problem`."""
        return spellings.refusal(self.cells[column], value, self.where, problem)

    @cached_property
    def _decimal(self) -> str | None:
        if self.separator in (None, ","):
            return "."
        sample = self.cells.iloc[:: len(self.cells) // 1000 + 1]
        marks = set().union(*(spellings.decimal_marks(sample[column]) for column in sample))
        return marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True, eq=False)
class Sheet:
    """Stripped text, NaN where empty, indexed by line from 1, with columns from 0 and no empty rows."""

    path: Path
    name: str
    """Empty for a text file."""
    cells: pd.DataFrame
    separator: str | None = None
    short: Mapping[int, int] = field(default_factory=dict)
    """By line, the number of fields of those that have fewer than most."""

    @property
    def source(self) -> str:
        return f'{self.path}, sheet "{self.name}"' if self.name else str(self.path)

    @cached_property
    def top(self) -> dict[int, tuple[str, ...]]:
        """The filled cells of the first rows, by line."""
        first = self.cells.iloc[:HEAD_ROWS]
        rows = first.to_numpy(dtype=object, na_value=None)
        return {line: tuple(filter(None, row)) for line, row in zip(first.index, rows, strict=True)}

    def find_header(self, names: Collection[str], least: int | None = None) -> int | None:
        """The line of the first row that has `least` of these names; by default, all."""
        wanted = set(map(key, names))
        needed = least or len(wanted)
        return next((n for n, row in self.top.items() if len(wanted & set(map(key, row))) >= needed), None)

    def guess_header(self) -> int | None:
        """The first row that names nearly every column that the rows below it fill."""
        if not self.top:
            return None
        filled = self.cells.iloc[:HEAD_ROWS].notna().to_numpy()
        used = filled[len(filled) // 2 :].mean(axis=0) >= 0.5
        named = filled[:, used].sum(axis=1)
        # An exported index has no name, so the first column may lack one.
        whole = named + (~filled[:, used.argmax()] & (named > 1)) >= used.sum()
        return self.cells.index[np.argmax(whole | (named > max(3, 0.8 * used.sum())))]

    def table(self, header: int | None = None, *, ragged: bool = False) -> Table:
        """The rows below the line `header`, by default the guessed one, without footnotes and a last total.

        With `header=0` every row is data, and columns are named "column 1" and so on. With `ragged`, a line
        may have fewer fields than the header.
        """
        header = self.guess_header() if header is None else header
        if header is None:
            raise DataError(f"{self.source} is empty. Export or download it again.")
        body = self.cells.loc[header + 1 :]
        given = self.cells.loc[header].dropna() if header else pd.Series(dtype="str")
        names = {i: " ".join(name.split()) for i, name in given.items()}
        table = Table(self.source, body, tuple(r for n, r in self.top.items() if n < header), self.separator)
        table = _trimmed(table, names)
        self._check_widths(table, max(names, default=None), {} if ragged else self.short)
        kept = [i for i in body if i in names or table.cells[i].notna().any()]
        cells = table.cells[kept].set_axis([names.get(i, f"column {i + 1}") for i in kept], axis=1)
        if cells.columns.has_duplicates:
            twice = cells.columns[cells.columns.duplicated()][0]
            raise DataError(f'{table.where} {header}: two columns are called "{twice}". Rename one.')
        return replace(table, cells=cells)

    def _check_widths(self, table: Table, last: int | None, short: Mapping[int, int]) -> None:
        if self.separator is None or last is None:
            return
        beyond = table.cells.loc[:, last + 1 :].notna().any(axis=1)
        if beyond.any():
            raise DataError(
                f"{table.where} {beyond.idxmax()} has more fields than the header's {last + 1}. "
                f'Put quotes around values that hold "{self.separator}", or name the extra column.'
            )
        for line, width in short.items():
            if width <= last and line in table.cells.index:
                raise DataError(
                    f"{table.where} {line} has {width} of the header's {last + 1} fields. "
                    "Complete or remove the line. If the file was cut short, fetch it again."
                )


def _trimmed(table: Table, names: Mapping[int, str]) -> Table:
    """Without repeated headers, and the footnotes and totals that follow the data."""
    cells = table.cells
    if len(names) > 1:
        (a, first), (b, second), *_ = names.items()
        again = (cells[a] == first) & (cells[b] == second)
        cells = cells[~again] if again.any() else cells
    end, notes = len(cells), []
    while end > max(1, len(cells) - 30):
        row = cells.iloc[end - 1].dropna().tolist()
        footnote = len(row) == 1 and cells.shape[1] > 1 and re.search(r"[^\W\d] |^[#*※`]|: ", row[0])
        summed = _TOTAL.fullmatch(row[0]) and not cells.iloc[: end - 1].eq(row[0]).any(axis=None)
        if not (footnote and cells.iloc[end - 1].first_valid_index() == min(names, default=0)) and not summed:
            break
        end -= 1
        notes.append(Note("Left out", f'{table.where} {cells.index[end]}, below the data: "{row[0][:60]}"'))
    return replace(table, cells=cells.iloc[:end], notes=tuple(notes))


def read_sheets(path: Path, encoding: str | None = None) -> list[Sheet]:
    """Every sheet of a workbook, or the one of a text file. The content tells which it is."""
    if _is_workbook(path):
        return _workbook(path, None)
    size = len(data := unpack.read_bytes(path))
    advice = "leave out rows or columns, or save it as Parquet"
    require_memory(f"Reading {path}", _BYTES_A_BYTE * size, f"{size / 1e6:,.0f} MB of text", advice)
    text = unpack.decoded(data, path, encoding)
    del data
    return [_delimited(path, text, whole=True)]


def head(path: Path, encoding: str | None = None) -> list[Sheet]:
    """The first rows of each sheet, for `claims`. Kept, as several loaders ask about each file."""
    return _head(path, encoding, str(file_key(path)))


@lru_cache(maxsize=64)
def _head(path: Path, encoding: str | None, _version: str) -> list[Sheet]:
    if _is_workbook(path):
        return _workbook(path, HEAD_ROWS)
    sheet = _delimited(path, unpack.read_head(path, encoding), whole=False)
    return [replace(sheet, cells=sheet.cells.iloc[:HEAD_ROWS], short={})]


def frame_table(frame: pd.DataFrame, source: str) -> Table:
    """A DataFrame without its shapes. An index that has a name, or text, is a column too."""
    if any(frame.index.names) or not pd.api.types.is_numeric_dtype(frame.index):
        names = [name or f"code {n}".removesuffix(" 0") for n, name in enumerate(frame.index.names)]
        frame = pd.DataFrame(frame).reset_index(names=names, drop=not set(names).isdisjoint(frame.columns))
    cells = {}
    for label, values in frame.items():
        name = " ".join(" ".join(map(_cell_text, label if isinstance(label, tuple) else [label])).split())
        if name in cells:
            raise DataError(f'{source} has two columns called "{name}". Rename one.')
        if pd.api.types.is_numeric_dtype(values):
            cells[name] = values.array.astype("uint8") if values.dtype == bool else values.array
        elif values.dtype != "geometry":
            text = (
                values if values.dtype == "str" else values.astype(object).map(_cell_text, na_action="ignore")
            )
            cells[name] = text.astype("str").str.strip().replace("", None).array
    return Table(source, pd.DataFrame(cells, index=pd.RangeIndex(1, len(frame) + 1)))


def _is_workbook(path: Path) -> bool:
    return unpack.read_bytes(path, 4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def _stripped(column: pa.Array) -> pa.Array:
    """Null where empty, without a second copy of the text."""
    text = pc.utf8_trim_whitespace(column)
    filled = pc.binary_length(text).fill_null(0).cast(pa.bool_())
    return pa.Array.from_buffers(text.type, len(text), [filled.buffers()[1], *text.buffers()[1:]])


def _cleaned(columns: list[pa.Array], lines: np.ndarray) -> pd.DataFrame:
    cells = pd.DataFrame({i: pd.array(_stripped(c), dtype="str") for i, c in enumerate(columns)}, index=lines)
    filled = np.flatnonzero(cells.notna().any(axis=1))
    unbroken = len(filled) and filled[-1] - filled[0] == len(filled) - 1
    return cells.iloc[filled[0] : filled[-1] + 1] if unbroken else cells.iloc[filled]


def _dialect(text: str) -> tuple[str, int]:
    """The separator that gives most of the first lines one width, and that width."""
    lines = text[: unpack.HEAD].splitlines()[:HEAD_ROWS]
    best = (0, ",", 1)
    for separator in _SEPARATORS:
        with suppress(csv.Error, IndexError):
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            width, count = Counter(len(row) for row in rows if len(row) > 1).most_common(1)[0]
            best = max(best, (count * min(width, 4), separator, width), key=lambda found: found[0])
    return best[1:]


def _delimited(path: Path, text: str, whole: bool) -> Sheet:
    text = text.replace("\0", "").replace("\xa0", " ")
    text = (
        re.sub(r'\A"?sep=."?(?=\s)', "", text[:8]) + text[8:] if text.startswith(("sep=", '"sep=')) else text
    )
    separator, width = _dialect(text)
    data = text.encode() + b"\n"
    ragged: dict[int, list[str]] = {}

    def keep(row: Any) -> str:
        ragged[row.number] = next(csv.reader([row.text], delimiter=separator, skipinitialspace=True))
        return "skip"

    try:
        parsed = _parsed(data, separator, width, keep)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"{path} is not a table that can be read: {str(error)[:200]}. Check its quotes."
        ) from None
    total, widest = parsed.num_rows + len(ragged), max([width, *map(len, ragged.values())])
    check_cells(path, total, widest)
    full = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in parsed.columns
    ]
    full += [pa.nulls(parsed.num_rows, _TEXT)] * (widest - width)
    if f'{separator} "' in text[: unpack.HEAD]:
        full = [pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1") for column in full]
    odd = [
        pa.array([row[i] if i < len(row) else "" for row in ragged.values()], _TEXT) for i in range(widest)
    ]
    at = np.fromiter(ragged, int) - 1
    parts = ((odd, at), (full, np.delete(np.arange(total), at)))
    # A quoted cell may hold line breaks.
    breaks, ends = np.zeros(total, int), data.count(b"\n")
    for columns, rows in parts if ends > total else ():
        breaks[rows] = sum(pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in columns)
    lines = np.arange(1, total + 1) + np.cumsum(breaks) - breaks
    if whole and breaks[-1]:
        raise DataError(f"{path}, line {lines[-1]}: a quote is opened and never closed. Close or remove it.")
    cells = pd.concat([_cleaned(columns, lines[rows]) for columns, rows in parts]).sort_index()
    short = {lines[i]: len(row) for i, row in zip(at, ragged.values(), strict=True) if len(row) < width}
    return Sheet(path, "", cells, separator, short)


def _parsed(data: bytes, separator: str, width: int, ragged: Callable[[Any], str]) -> pa.Table:
    names = list(map(str, range(width)))
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=ragged
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, _TEXT), check_utf8=False),
    )


def check_cells(path: Path, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"{path} has {rows:,} rows of {columns:,} columns. The limits are {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells. Split it into smaller files."
        )


def _cell_text(value: object) -> str:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).replace("\xa0", " ")
    return str(value).removesuffix(".0").removesuffix(" 00:00:00")


def _workbook(path: Path, rows: int | None) -> list[Sheet]:
    sheets = []
    for name, sheet in _opened(path, str(file_key(path))):
        values = sheet.to_python(skip_empty_area=False, nrows=rows)
        columns = [pa.array(map(_cell_text, column), _TEXT) for column in zip(*values, strict=True)]
        sheets.append(Sheet(path, name, _cleaned(columns, np.arange(1, len(values) + 1))))
    return sheets


@lru_cache(maxsize=1)
def _opened(path: Path, _version: str) -> list[tuple[str, Any]]:
    """A sheet is parsed whole even for its first rows, so the last workbook is kept for `load`."""
    from python_calamine import CalamineError, CalamineWorkbook

    content = io.BytesIO(unpack.read_bytes(path))
    unpack.check_archive(content, path)
    content.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(content)
        sheets = [(name, book.get_sheet_by_name(name, load_merged_cells=False)) for name in book.sheet_names]
    except CalamineError as error:
        raise DataError(
            f"{path} is not a workbook that can be read: {error}. Save it again as .xlsx."
        ) from None
    for _, sheet in sheets:
        check_cells(path, sheet.total_height, sheet.total_width)
    return sheets
