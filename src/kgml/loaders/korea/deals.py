"""The deals of MOLIT's tables: their values, and which rows are the same sale."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, UsageError
from kgml.kg.periods import parse_period
from kgml.kg.writer.names import point_keys
from kgml.loaders.korea.addresses import by_value, read_addresses
from kgml.loaders.korea.layouts import FIELDS, Part
from kgml.loaders.tables.read import Table
from kgml.loaders.tables.spellings import is_missing
from kgml.loaders.unpack import stem_of

_SPAN = r"(\d\d?) ?[~∼～] ?(\d\d)"
# No city's median flat costs under 1,000,000 won, or over 100,000,000,000.
_PLAUSIBLE_WON = (1e6, 1e11)


def _with(table: Table, column: str, values: pd.Series) -> Table:
    return replace(table, cells=table.cells.assign(**{column: values}))


def _check(table: Table, column: str, wrong: pd.Series, problem: str) -> None:
    if wrong.any():
        line = wrong.idxmax()
        value = table.text(column).fillna("")[line]
        raise DataError(f'{table.where} {line}: "{value}" in column "{column}" {problem}')


def _whole(part: Part, field: str, least: float, most: float) -> pd.Series:
    """A column of whole numbers, in which a mark before three digits can only group thousands."""
    if field not in part.columns:
        return pd.Series(np.nan, index=part.table.cells.index)
    column = part.columns[field]

    def ungrouped(text: pd.Series) -> pd.Series:
        return text.mask(
            text.str.fullmatch(r"[1-9]\d{0,2}(?:[.,]\d{3})+"), text.str.replace(r"\D", "", regex=True)
        )

    values = _with(part.table, column, by_value(part.table.text(column), ungrouped)).numbers(column)
    # The old files have 0000 for a year of construction that is not known.
    values = values.mask(values == 0) if field == "built" else values
    wrong = (values < least) | (values > most) | (values % 1 > 0)
    _check(part.table, column, wrong, f"cannot be a value of {FIELDS[field][0]}. Correct the row.")
    return values


def _prices(part: Part) -> pd.Series:
    field = "price-won" if "price-won" in part.columns else "price"
    won = _whole(part, field, 1, np.inf) * (10_000 if field == "price" else 1)
    if won.notna().any() and not _PLAUSIBLE_WON[0] <= won.median() <= _PLAUSIBLE_WON[1]:
        raise UsageError(
            f'In {part.table.source}, "{part.columns[field]}" would make the median price {won.median():,.0f} '
            "won. MOLIT's prices are in 10,000 won: use --column HEADER=price for those, price-won for won."
        )
    return won


def _month_number(text: str) -> float:
    period = parse_period(re.sub(r"^(\d{3})[,.' ]?(\d{3})([.,]0+)?$", r"\1\2", text))
    return np.floor(period.start * 12 + 1e-6) if period and period.months <= 1 else np.nan


def _months(part: Part, spans: bool) -> pd.Series:
    """Months since the year 0."""
    table, columns = part.table, part.columns
    if column := columns.get("year-month"):
        months = by_value(table.text(column), lambda text: text.map(_month_number).astype(float))
        _check(table, column, months.isna(), "is not a year and month, such as 202312. Correct the row.")
        return months
    if "year" in columns and "month" in columns:
        return _whole(part, "year", 1990, 2200) * 12 + _whole(part, "month", 1, 12) - 1
    named = re.findall(
        r"(?<!\d)(20\d\d)(?:[-_. ]?|년[_ ]?)(0[1-9]|1[0-2]|[1-9](?=월))(?!\d)", stem_of(part.path)
    )
    if not spans or len(set(named)) != 1:
        advice = (
            "Put them in the file's name, as in 200811.xls" if spans else "Give --column HEADER=year-month"
        )
        raise UsageError(f"{table.source} has days but no year and month (계약년월). {advice}.")
    return pd.Series(int(named[0][0]) * 12 + int(named[0][1]) - 1.0, index=table.cells.index)


def _dates(part: Part) -> tuple[pd.Series, pd.Series]:
    """Each contract's day, and the span where only that is given. A span stands at its fifth day."""
    column = part.columns.get("date") or part.columns["day"]
    table, text = part.table, part.table.text(column)
    spans = by_value(text, lambda t: t.str.replace(_SPAN, r"\1~\2", regex=True).where(t.str.fullmatch(_SPAN)))
    if spans.isna().all() and text.str.len().median() > 5:
        days = table.dates(column)
    else:
        fifth = by_value(
            spans, lambda t: (t.str.replace("~.*", "", regex=True).astype(int) + 4).astype("str")
        )
        day = _with(table, column, fifth.fillna(text)).numbers(column)
        months = _months(part, spans.notna().any()) - 1970 * 12
        sound = (day.between(1, 31) & (day % 1 == 0) & months.notna()).to_numpy()
        month = months.where(sound, 0).to_numpy(int).astype("datetime64[M]")
        found = month.astype("datetime64[D]") + day.where(sound, 1).to_numpy(int) - 1
        days = pd.Series(found, index=text.index).where(sound & (found.astype(month.dtype) == month))
    _check(table, column, days.isna(), "does not make a contract date. Correct the row.")
    return days.astype("datetime64[s]"), spans


def read_deals(part: Part) -> pd.DataFrame:
    """The address, date, span, price (in won), area, floor, built and cancelled of each row."""
    table, columns = part.table, part.columns
    date, span = _dates(part)
    area = table.numbers(columns["area"])
    _check(
        table, columns["area"], (area <= 0) | (area > 5000), "is not a flat's floor area in m². Correct it."
    )
    cancelled = pd.Series(False, index=date.index)
    if "cancelled" in columns:
        marks = by_value(
            table.text(columns["cancelled"]), lambda t: t.mask(is_missing(t) | t.isin(["N", "0"]))
        )
        cancelled = marks.notna()
    numbers = {"floor": _whole(part, "floor", -20, 200), "built": _whole(part, "built", 1800, 2200)}
    deals = read_addresses(table, columns)
    return deals.assign(date=date, span=span, price=_prices(part), area=area, **numbers, cancelled=cancelled)


def sale_keys(deals: pd.DataFrame, without: tuple[str, ...] = ()) -> np.ndarray:
    """A hash of what every layout gives, and later downloads do not change.

    Provinces and complexes are renamed, and the API has no name for a city, so none of these is in it.
    """
    dong = by_value(deals["district"], lambda text: text.astype("str").str.replace(r".* ", "", regex=True))
    parts = {"dong": dong, "lot": deals["lot"], "day": deals["date"].to_numpy("datetime64[D]").astype(int)}
    parts |= {"price": deals["price"], "area": (deals["area"] * 10_000).round(), "floor": deals["floor"]}
    return point_keys(pd.DataFrame(parts), tuple(name for name in parts if name not in without))


def live_sales(deals: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Each sale that stands, once, and the number that were cancelled. `deals` has `key` and `download`.

    Rows of one download that are alike are different flats. Across downloads they are the same sales, of
    which there are as many as any one has, less the most that any one shows as cancelled.
    """
    alike = deals["key"].duplicated(keep=False)
    single, several = deals[~alike], deals[alike]
    counts = several.groupby(["key", "download"])["cancelled"].agg(["size", "sum"]).groupby("key").max()
    # Sorted by content, so that neither the order of files nor that of rows decides which row is kept.
    order = ["key", "cancelled", "district", "complex", "road", "built"]
    several = several.sort_values(order, ascending=[True, True, False, True, True, True])
    several = several.assign(nth=several.groupby(["key", "download"]).cumcount()).drop_duplicates(
        ["key", "nth"]
    )
    standing = several["nth"].to_numpy() < (counts["size"] - counts["sum"])[several["key"]].to_numpy()
    live = pd.concat([single[~single["cancelled"]], several[standing].drop(columns="nth")])
    return live, int(single["cancelled"].sum() + counts["sum"].sum())
