"""What a column holds, judged by its name and its values."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, listed
from kgml.base.progress import Note
from kgml.kg.terms import IRI_PATTERN, as_iri
from kgml.loaders.reading import Reading
from kgml.loaders.tables import spellings
from kgml.loaders.tables.read import Table, key

Kind = Literal["number", "date", "text", "id", "empty"]

MAX_CLASSES = 50
_IGNORE = "ignore"
_ID = re.compile(
    r"(.* )?(id|uid|uuid|key|code|cd|fips|zip|zipcode|postcode|pin|apn)( \d+)?|.*(번호|코드)|순번|연번|id .*"
    r"|(object|geo|[fgo])id( \d+)?|index|idx|no|nr|(row|record|serial|case|obs|parcel|sale) ?(no|nr|num|number|names?)"
    r"|row|column 1|unnamed \d+|level 0|"
)
_FREE = re.compile(r".*(name|address|street|title|label|description|명|주소)")
_CLASS = r"(?i)\d+ ?(?:\+|(?:-|to) ?\d+|(?:or|and) \w+)|total|all|other"


def words(name: str) -> str:
    """A header as lower-case words: "dataZone_ID" is "data zone id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def cube_iri(name: str) -> str:
    return as_iri(name, "cube")


def _commonest(spelt: pd.Index, counts: np.ndarray) -> pd.Index:
    """Words that differ only in case, width or a last full stop take the spelling that most rows have."""
    plain = spelt if spelt.str.isascii().all() else spelt.str.normalize("NFKC")
    folded = (
        plain.str.lower().str.rstrip(".").where((spelt.str.len() > 1) & ~spelt.str.match(IRI_PATTERN), spelt)
    )
    if folded.is_unique:
        return spelt
    ranked = pd.DataFrame({"rare": -counts, "length": spelt.str.len(), "spelt": spelt}, index=folded)
    return folded.map(
        ranked.sort_values(list(ranked), ascending=[True, True, False]).groupby(level=0).spelt.first()
    )


@dataclass(frozen=True, eq=False)
class Column:
    table: Table
    name: str

    def named(self, pattern: re.Pattern[str] | str) -> bool:
        return re.fullmatch(pattern, words(self.name)) is not None

    @cached_property
    def codes(self) -> pd.Series:
        """The cells as a categorical of text. 2015.0 is 2015, "BRICK" is "brick", and dates are YYYY-MM-DD."""
        if self.kind == "date":
            codes, values = pd.factorize(self.table.dates(self.name))
            text = values.strftime("%Y-%m-%d")
        elif self.kind == "number" and self.whole and not self.numbers.hasnans:
            codes, values = pd.factorize(self.numbers)
            text = values.astype("int64")
        else:
            codes, values = pd.factorize(self.table.text(self.name))
            text = values.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True).str.replace(
                r"\s+", " ", regex=True
            )
            text = _commonest(text, np.bincount(codes[codes >= 0])) if self.kind == "text" else text
        merged, distinct = pd.factorize(text.astype("str"), sort=True)
        codes = pd.api.extensions.take(merged, codes, allow_fill=True, fill_value=-1)
        return pd.Series(pd.Categorical.from_codes(codes, distinct), self.table.cells.index, name=self.name)

    @property
    def filled(self) -> pd.Series:
        """The codes, with one for empty cells, as a dimension needs."""
        return (
            self.codes.astype("str").fillna("(blank)").astype("category")
            if self.codes.hasnans
            else self.codes
        )

    @property
    def size(self) -> int:
        return len(self.codes.cat.categories)

    @cached_property
    def numbers(self) -> pd.Series:
        return self.table.numbers(self.name)

    @cached_property
    def _spelt(self) -> pd.Series:
        return spellings.distinct(self.table.cells[self.name])

    @cached_property
    def whole(self) -> bool:
        """Whether every value is an integer, so that it can be a code."""
        try:
            values = self.numbers.dropna()
        except DataError:
            return False
        return bool(((values % 1 == 0) & (values.abs() < 2**62)).all())

    @cached_property
    def kind(self) -> Kind:
        """Numbers with a few odd cells are numbers still, so that those cells are refused and not hidden."""
        cells = self.table.cells[self.name]
        if (plain := spellings.plain_numbers(cells) if cells.dtype == "str" else cells) is not None:
            return "empty" if plain.isna().all() else "id" if self._is_id() else "number"
        if self._spelt.empty:
            return "empty"
        sample = self._spelt.sort_values().iloc[:: len(self._spelt) // 500 + 1]
        number = spellings.is_number(sample)
        if number.all():
            return "id" if self._is_id() else "number"
        if spellings.is_date(sample).mean() > 0.5:
            return "date"
        if number.any() and not self.named(_ID) and not sample[~number].str.fullmatch(_CLASS).all():
            odd = cells.isin(self._spelt[~spellings.is_number(self._spelt)]).sum()
            filled = cells.isin(self._spelt).sum()
            if odd <= max(1, filled / 10) and filled > 2 * odd:
                return "number"
        return "text"

    def _is_id(self) -> bool:
        cells = self.table.cells[self.name]
        if not self.whole and not self.named(r"(.* )?id"):
            return False
        if self.named(_ID) or (cells.dtype == "str" and cells.str.match(r"0\d{3}").any()):
            return True
        # Row numbers under any name. A rank looks the same, and is data.
        first = self.name == self.table.cells.columns[0]
        if len(cells) < (5 if first else 100) or self.named(r".*(rank|순위).*") or not cells.is_unique:
            return False
        return self.numbers.min() in (0, 1) and self.numbers.max() - self.numbers.min() == len(cells) - 1

    @property
    def is_class(self) -> bool:
        """Text with few enough values to learn from: not a name, an address or an id."""
        if self.kind != "text" or len(self._spelt) > 4 * MAX_CLASSES:
            return False
        most = min(MAX_CLASSES, max(1 if self.named(_FREE) else 8, self.codes.count() // 2))
        return self.size <= most and not self.named(r"(.* )?(id|uid|uuid)")

    def determines(self, other: "Column") -> bool:
        """Whether each of its codes goes with only one of the other's."""
        pairs = pd.DataFrame({"a": self.codes.cat.codes, "b": other.codes.cat.codes}).drop_duplicates()
        return not pairs.a[pairs.b >= 0].duplicated().any()


def columns_of(table: Table, without: Iterable[str] = ()) -> list[Column]:
    """The columns that hold anything, in an order that the file's does not change."""
    columns = (
        Column(table, name) for name in sorted(set(table.cells) - set(without), key=lambda n: (key(n), n))
    )
    return [column for column in columns if column.kind != "empty"]


def chosen(columns: Iterable[Column], given: str | None) -> Column | None:
    """The column that a flag names. The flag may be meant for another table, so none is no error."""
    return next((column for column in columns if given and key(column.name) == key(given)), None)


def renamed(table: Table, reading: Reading) -> Table:
    """With the names that --column gives, and without those that it calls "ignore"."""
    names = {found: name for header, name in reading.column.items() if (found := table.find(header))}
    cells = table.cells.drop(columns=[c for c, name in names.items() if key(name) == _IGNORE]).rename(
        columns=names
    )
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()][0]
        raise DataError(
            f'With --column, {table.source} has two columns called "{twice}". Rename the other too.'
        )
    return replace(table, cells=cells)


def measures_of(table: Table, columns: Iterable[Column]) -> tuple[dict[str, pd.Series], list[Note]]:
    """Numbers and classes by name, in the file's order, with notes on what is left out."""
    measures, notes = {}, []
    left: dict[str, list[str]] = {"ids or row numbers": [], "names or free text": [], "dates": []}
    for column in sorted(columns, key=lambda column: table.cells.columns.get_loc(column.name)):
        if column.kind == "number":
            measures[column.name] = numbers_or_advice(column)
        elif column.is_class:
            measures[column.name] = column.codes
        else:
            left[{"id": "ids or row numbers", "text": "names or free text"}.get(column.kind, "dates")].append(
                column.name
            )
    for why, names in left.items():
        notes += [Note("Left out", f"{listed(names)} of {table.source}: {why}")] if names else []
    return measures, notes


def numbers_or_advice(column: Column) -> pd.Series:
    try:
        return column.numbers
    except DataError as error:
        flag = shlex.quote(f"{column.name}={_IGNORE}")
        raise DataError(f"{error} To do without the column: --column {flag}") from None
