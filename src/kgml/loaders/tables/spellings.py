"""Numbers and dates as people spell them. Each distinct spelling is parsed once.

`cells` is a column of text, named by its header and indexed by line. `where` opens an error, as in
"sales.csv, line". What could mean two things is refused.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from kgml.base.errors import DataError

_MISSING = (
    r"(?i)[-–—−*.:?…x]+|n/?a|n\.a\.?|nan|null|none|<na>|\[[a-z]{1,3}\]|< ?\d+"
    r"|#(?:n/a|div/0!|name\?|(?:value|ref|num|null)!)"
)
_CURRENCY = r"[$£€¥₩]"
_UNIT = r"%|k?m[2]?|ha|kg|sq ?ft|min|EUR|GBP|USD|KRW"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_SPELT = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"
    for mark, group in (".,", ",.")
}
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_RESAVE = "Remove the thousands separators or, if these are decimals, show one place more."


def refusal(cells: pd.Series, value: object, where: str, problem: str) -> DataError:
    """The error for the first of `cells` that holds `value`."""
    line = cells.index[np.argmax((cells == value).to_numpy())]
    return DataError(f'{where} {line}: "{value}" in column "{cells.name}" {problem}')


def is_missing(cells: pd.Series) -> pd.Series:
    """Empty, or a mark such as "-", "*", "..", "n/a", "[x]", "<5" or a spreadsheet's error."""
    return cells.isna() | cells.str.fullmatch(_MISSING)


def distinct(cells: pd.Series) -> pd.Series:
    """Each spelling that is not a mark for no value, in order of appearance, indexed by itself."""
    values = pd.Series(cells.dropna().unique(), dtype="str")
    values = values[~is_missing(values)]
    return values.set_axis(pd.Index(values))


def _spread(cells: pd.Series, parsed: pd.Series) -> pd.Series:
    codes, values = pd.factorize(cells)
    taken = parsed.reindex(values).array.take(codes, allow_fill=True)
    return pd.Series(taken, index=cells.index, name=cells.name)


def _floats(text: pd.Series) -> np.ndarray:
    return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _bare(values: pd.Series) -> pd.Series:
    """Without a currency sign or a unit that all share, and with the minus in front."""
    if not values.str.isascii().all():
        values = values.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)
    if values.str.contains(_CURRENCY).any() and values.str.extract(f"({_CURRENCY})")[0].nunique() == 1:
        values = values.str.replace(f" ?{_CURRENCY} ?", "", regex=True)
    unit = re.search(rf"\d ?({_UNIT})$", values.iloc[0]) if len(values) else None
    if unit and values.str.endswith(unit[1]).all():
        values = values.str.removesuffix(unit[1]).str.rstrip()
    return values.str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2", regex=True)


def is_number(values: pd.Series) -> pd.Series:
    """Whether each spelling is that of a number, with either decimal mark."""
    return _bare(values).str.fullmatch("|".join(f"(?:{spelt})" for spelt in _SPELT.values()))


def decimal_marks(cells: pd.Series) -> set[str]:
    """The decimal marks that a column of numbers proves."""
    bare = _bare(distinct(cells))
    point, comma = (bare.str.fullmatch(_SPELT[mark]) for mark in ".,")
    proofs = {".": point & ~comma, ",": comma & ~point} if (point | comma).all() else {}
    return {mark for mark, proof in proofs.items() if proof.any()}


def plain_numbers(cells: pd.Series) -> pd.Series | None:
    """The numbers, if all are spelt as a program writes them."""
    try:
        # A cast that fails is slow, and most fail at once.
        _floats(cells.iloc[:20])
        numbers = _floats(cells)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(numbers).any() else pd.Series(numbers, index=cells.index, name=cells.name)


def parse_numbers(cells: pd.Series, where: str, decimal: str | None = ".") -> pd.Series:
    """float64, with NaN for no value. `decimal` settles 1,234 and 1.234 where the column itself does not."""
    if decimal == "." and (plain := plain_numbers(cells)) is not None:
        return plain
    bare = _bare(distinct(cells))
    fits = {mark: bare.str.fullmatch(spelt) for mark, spelt in _SPELT.items()}
    if not (known := fits["."] | fits[","]).all():
        raise refusal(cells, known.idxmin(), where, "is not a number. Correct it, or leave the cell empty.")
    marks = [mark for mark in fits if fits[mark].all()]
    if not marks:
        odd, usual = sorted(fits, key=lambda mark: fits[mark].sum())
        problem = f'has another decimal mark than "{fits[odd].idxmin()}". Use one mark for the whole column.'
        raise refusal(cells, fits[usual].idxmin(), where, problem)
    mark = marks[0] if len(marks) == 1 else decimal
    # Among decimal commas in a file that otherwise has points, 1.234 is still in doubt.
    if mark is None or (mark, decimal) == (",", "."):
        doubtful = bare.str.fullmatch(_EITHER if mark is None else _EITHER.replace("[.,]", r"\."))
        if doubtful.any():
            raise refusal(cells, doubtful.idxmax(), where, f"may have decimals or thousands. {_RESAVE}")
    text = bare.str.replace(r"[. '’]" if mark == "," else r"[, '’]", "", regex=True).str.replace(",", ".")
    numbers = pd.Series(_floats(text), index=bare.index)
    if not (finite := np.isfinite(numbers)).all():
        raise refusal(cells, finite.idxmin(), where, "is too large. Correct it, or leave the cell empty.")
    return _spread(cells, numbers)


# Each shape of date, after its separators have become "-", and the orders that it can have.
_DATES = {
    r"\d{4}-\d\d?-\d\d?": ["%Y-%m-%d"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?-\d\d?-\d\d": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    r"\d\d?-[A-Za-z]{3}-\d{4}": ["%d-%b-%Y"],
    r"\d\d?-[A-Za-z]{3}-\d\d": ["%d-%b-%y"],
    r"[A-Za-z]{3}-\d\d?-\d{4}": ["%b-%d-%Y"],
    r"\d{8}": ["%Y%m%d"],
    r"\d{6}": ["%y%m%d"],
}
_CLOCK = r"[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AP]M|Z|UTC|[+-]\d\d:?\d\d)?$"


def _dashed(values: pd.Series) -> pd.Series:
    text = values.str.replace(_CLOCK, "", regex=True).str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    text = text.str.replace(r"([A-Za-z]{3})[a-z]+", r"\1", regex=True)
    return text.str.replace(r"[-/., 년월일]+", "-", regex=True).str.rstrip("-")


def is_date(values: pd.Series) -> pd.Series:
    """Whether each spelling has the three parts of a date. Digits alone do not count."""
    text = _dashed(values)
    return text.str.fullmatch("|".join(f"(?:{shape})" for shape in _DATES if "-" in shape)) & ~is_number(
        values
    )


def _readings(text: pd.Series, orders: list[str]) -> list[pd.Series]:
    return [pd.to_datetime(text, format=order, errors="coerce").astype("datetime64[s]") for order in orders]


def parse_dates(cells: pd.Series, where: str) -> pd.Series:
    """Days as datetime64, with NaT for no value. The order of day and month is the one that fits every row.

    Digits alone are YYYYMMDD, YYMMDD or a spreadsheet's serial number.
    """
    values = distinct(cells)
    text = _dashed(values)
    days = pd.Series(pd.NaT, index=text.index, dtype="datetime64[s]")
    groups = []
    if text.str.fullmatch(r"\d{3,6}").all() and (text.str.len() < 6).any():
        # A spreadsheet strips the zeros from 050123, and shows a date without its format as 38375.
        readings = _readings(text.str.zfill(6), ["%y%m%d"])
        if (text.str.len() == 5).all():
            readings.append(
                pd.to_datetime(text.astype(int), unit="D", origin="1899-12-30").astype(days.dtype)
            )
        groups.append(readings)
    else:
        for shape, orders in _DATES.items():
            if (fits := text.str.fullmatch(shape)).any():
                dotted = values[fits].str.match(r"\d\d?\. ?\d\d?\. ?\d{4}").all()
                groups.append(_readings(text[fits], orders[:1] if dotted else orders))
    for readings in groups:
        best, *others = sorted(readings, key=lambda reading: reading.isna().sum())
        for other in others:
            if other.notna().all() and (differ := other != best).any():
                value = differ.idxmax()
                problem = (
                    f"may be {best[value]:%Y-%m-%d} or {other[value]:%Y-%m-%d}. Write dates as YYYY-MM-DD."
                )
                raise refusal(cells, value, where, problem)
        days[best.index] = best
    if days.isna().any():
        problem = "is not a date like the others. Write dates as YYYY-MM-DD."
        raise refusal(cells, days.isna().idxmax(), where, problem)
    return _spread(cells, days)
