"""A table of observations at points, such as sales, as a cube."""

import re
import shlex
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, UsageError, listed
from kgml.base.progress import Note
from kgml.kg.cube import Cube, Structure
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import DEFAULT_BASE, RECORD, SITE, XSD
from kgml.kg.writer.names import hashes, record_iris
from kgml.loaders.reading import Reading
from kgml.loaders.tables.columns import Column, chosen, cube_iri, measures_of
from kgml.loaders.tables.points import sites
from kgml.loaders.tables.read import Table, key

_DATE = re.compile(
    r"(.* )?(\w?date|(sale|deal|contract)date|datum|fecha|sold on|timestamp)( .*)?|.*(일자|날짜|년월일?)"
)
_OTHER_DATE = re.compile(r".*(built|build|construct|birth|updat|modif|renov|remodel|export|준공|건축|기준).*")
_SALE = re.compile(r".*(sale|sold|deal|contract|transact|transfer|observ|계약|거래).*|s?date")
PRICE = re.compile(r"((sales?|sold|house|property|transaction) ?)?prices?( paid)?( (usd|gbp|eur|krw))?")


def _time_column(table: Table, columns: Sequence[Column], reading: Reading) -> Column | None:
    """The observation's date. A year may be that of construction, so only --time makes one the time."""
    if given := chosen(columns, reading.time):
        return given
    dated = [c for c in columns if c.kind == "date" or (c.named(_DATE) and _may_be_dates(c))]
    dated = [column for column in dated if not column.named(_OTHER_DATE)]
    dated = [column for column in dated if column.named(_SALE)] or dated
    if len(dated) > 1:
        first, *rest = (shlex.quote(column.name) for column in dated)
        raise UsageError(f"{table.source} has several dates. Choose one: --time {first} (or {listed(rest)})")
    return dated[0] if dated else None


def _may_be_dates(column: Column) -> bool:
    return column.whole and column.codes.cat.categories.str.len().max() > 4


def _periods(column: Column) -> tuple[pd.Series, str | None]:
    """The codes of the time column, and their datatype."""
    from kgml.kg.periods import parse_period

    codes = column.codes
    text = codes.cat.categories.to_series()
    if column.kind == "date":
        return codes, XSD + "date"
    if text.str.fullmatch(r"(?:1[6-9]|2[01])\d\d").all():
        return codes, XSD + "gYear"
    if text.str.fullmatch(r"(?:19|20)\d\d[-.]?(?:0[1-9]|1[0-2])").all():
        return codes.map(text.str[:4] + "-" + text.str[-2:]).astype("category"), XSD + "gYearMonth"
    if not column.whole and all(map(parse_period, text)):
        return codes, None
    days = column.table.dates(column.name).astype("category")
    return days.cat.rename_categories(days.cat.categories.strftime("%Y-%m-%d").astype("str")), XSD + "date"


def record_ids(columns: Mapping[str, pd.Series], time: str | None, prices: Sequence[str]) -> pd.Categorical:
    """From each row's values alone. Rows that are alike are counted, so none is lost."""
    parts = {}
    for name in sorted(columns, key=key):
        values = columns[name]
        if isinstance(values.dtype, pd.CategoricalDtype):
            parts[name] = np.append(hashes(values.cat.categories, "record"), np.uint64(0))[values.cat.codes]
        else:
            # Fifteen digits, which is what a spreadsheet keeps, need not round alike. Seven nearly always do.
            parts[name] = np.where(values.isna(), np.nan, values + 0.0).astype("float32")
    table = pd.DataFrame(parts)
    keys, settings, traits = (
        pd.util.hash_pandas_object(part, index=False).to_numpy()
        for part in (table, table[[SITE, time] if time else [SITE]], table.drop(columns=prices))
    )
    ids = record_iris(f"{DEFAULT_BASE}record/", keys, settings=settings, traits=traits)
    return pd.Categorical.from_codes(np.arange(len(ids)), ids)


def located_cube(
    table: Table,
    columns: Sequence[Column],
    points: tuple[np.ndarray, np.ndarray],
    reading: Reading,
    name: str,
) -> Holdings:
    time = _time_column(table, columns, reading)
    measures, notes = measures_of(table, [column for column in columns if column is not time])
    if not measures:
        return Holdings(places=sites(*points)[1], remarks=(*table.notes, *notes))
    site, places = sites(*points)
    data = {SITE: pd.Series(site, table.cells.index), **measures}
    datatypes = {}
    if time:
        data[time.name], datatype = _periods(time)
        datatypes = {time.name: datatype} if datatype else {}
        notes.append(Note("Time", f'the column "{time.name}" of {table.source}', "--time"))
    prices = [column.name for column in columns if column.named(PRICE) and column.kind == "number"]
    records = record_ids(data, time.name if time else None, [name for name in prices if name in measures])
    frame = pd.DataFrame({RECORD: pd.Series(records, table.cells.index), **data})
    if time and (undated := frame[time.name].isna()).any():
        if undated.all():
            raise DataError(f'No row of {table.source} has a date in "{time.name}".')
        notes.append(
            Note("Left out", f"{undated.sum():,} rows with no date, first {table.where} {undated.idxmax()}")
        )
        frame = frame[~undated]
    structure = Structure(
        cube_iri(name),
        (RECORD, time.name) if time else (RECORD,),
        tuple(measures),
        (SITE,),
        period_dimension=time.name if time else None,
        default_measure=prices[0] if len(prices) == 1 else None,
        labels={cube_iri(name): name},
        datatypes=datatypes,
    )
    return Holdings((Cube(structure, frame.reset_index(drop=True)),), places, (*table.notes, *notes))
