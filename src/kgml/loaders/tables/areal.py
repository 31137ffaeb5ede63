"""A long or wide table of figures for areas as a cube."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, listed
from kgml.base.progress import Note
from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.periods import parse_period, years_in
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import STATUS, UNIT
from kgml.loaders import roles
from kgml.loaders.reading import Reading
from kgml.loaders.tables.columns import Column, chosen, cube_iri, measures_of, numbers_or_advice
from kgml.loaders.tables.long import spread
from kgml.loaders.tables.places import describe_areas
from kgml.loaders.tables.read import Table, key

_VALUE = re.compile(r"(obs(ervation)? ?|data ?)?value|observation|valor|valeur|wert|값")
_MEASURE = re.compile(
    r"(measure(ment)?|indicator|variable|statistic|metric|series)( (type|name|label))?|항목"
)
_UNIT = re.compile(r"units?( (of )?measure)?|단위")
_STATUS = re.compile(r"(obs(ervation)? )?(status|flags?|markers?)|suppressed|withheld")
_REMARK = re.compile(r"(foot)?notes?|comments?|source")
_BOUND = re.compile(
    r".*(confidence|\bci\b|\b[lu]c[il]\b|margin|standard error).*|se|moe|(lower|upper)( (bound|limit))?"
)
_YEAR = re.compile(r"(.* )?(year|yr|date|period|time|jahr|ann[eé]e|a[nñ]o)( .*)?|.*(연도|년도|시점)")
_PART = {"Q": re.compile(r"quarter|qtr"), "M": re.compile(r"month")}
_PERIOD, _VALUES = "period", "value"


def period_column(columns: Sequence[Column], area: Column | None, reading: Reading) -> Column | None:
    """A bare number is a year only by its name, or because the areas repeat."""
    if given := chosen(columns, reading.time):
        return given
    repeats = area is not None and area.codes.duplicated().any()
    fit = [c for c in columns if c is not area and (c.kind in ("text", "date") or c.whole)]
    fit = [c for c in fit if c.named(_YEAR) or c.kind in ("text", "date") or (repeats and _is_key(c, area))]
    found = roles.period_dimension({c.name: c.codes.cat.categories[:2000].tolist() for c in fit})
    return next((column for column in fit if column.name == found), None)


def _is_key(column: Column, area: Column | None) -> bool:
    """Whether its codes recur across the areas, as a dimension's do and a count's do not."""
    return area is not None and 2 * len(column.codes) >= area.size * column.size


def _period_codes(period: Column, columns: Sequence[Column]) -> tuple[pd.Series, list[Column]]:
    """A year and the quarter or month beside it are one period."""
    for letter, pattern in _PART.items():
        for part in (column for column in columns if column is not period and column.named(pattern)):
            number = part.codes.astype("str").str.replace(r"^[QqMm]?(\d\d?)$", rf"{letter}\1", regex=True)
            both = (period.codes.astype("str") + " " + number).astype("category")
            parsed = {code: parse_period(code) for code in both.cat.categories}
            if all(parsed.values()):
                return both.map({c: p.text for c, p in parsed.items() if p}).astype("category"), [
                    period,
                    part,
                ]
    return period.codes, [period]


def _may_be_years(column: Column) -> bool:
    return column.whole and column.numbers.dropna().between(1800, 2200).all()


def _says_again(column: Column, period: Column) -> bool:
    """Whether a column is the period's label, or its year."""
    if period.size < 2 or column.size > period.size or not period.determines(column):
        return False
    pairs = pd.DataFrame({"a": period.codes, "b": column.codes}).drop_duplicates().dropna().to_numpy()
    return all(set(years_in(a)) & set(years_in(b)) for a, b in pairs)


def _repeated(keys: dict[str, pd.Series]) -> int:
    return int(pd.DataFrame({name: codes.cat.codes for name, codes in keys.items()}).duplicated().sum())


def _further_dimensions(
    keys: dict[str, pd.Series], columns: Sequence[Column], area: Column | None
) -> list[Column]:
    """The columns that tell apart rows of one area and period. An id would, and says nothing."""
    found: list[Column] = []
    repeated = _repeated(keys) if keys else len(columns[0].codes) if columns else 0
    text = [c for c in columns if c.kind in ("text", "date") and (area is None or c.codes.duplicated().any())]
    whole = (
        [c for c in columns if c.kind in ("number", "id") and c.whole and _is_key(c, area)]
        if repeated
        else []
    )
    # What tells the area too, such as the id of a series, is the last resort.
    finer = [c for c in text if repeated and area and area.size > 1 and c.determines(area)]
    text = [c for c in text if c not in finer]
    for group in (text, finer, whole):
        for column in sorted(
            group, key=lambda c: (not c.named(_MEASURE), c.size if group is whole else -c.size)
        ):
            more = {**keys, **{c.name: c.codes for c in (*found, column)}}
            if repeated and (left := _repeated(more)) < repeated:
                found.append(column)
                repeated = left
    return found


def _names_series(column: Column, area: Column, further: Sequence[Column]) -> bool:
    """Whether a column is one more id: of the area, or of its series over time."""
    return column.determines(area) and (
        area.determines(column) or (bool(further) and all(map(column.determines, further)))
    )


def require_codes(table: Table, keys: dict[str, pd.Series]) -> None:
    for name, codes in keys.items():
        if codes.isna().any():
            raise DataError(
                f'{table.where} {codes.isna().idxmax()}: the column "{name}" is empty. '
                "Fill it in on every row, or remove the row."
            )


def unpacked(table: Table) -> Table:
    """With a column for each dimension, where one headed "unit,geo\\time" holds them all, as in SDMX's TSV."""
    header = next(iter(table.cells), "")
    if not re.fullmatch(r"\w+(,\w+)*\\\w+", header):
        return table
    names = header.partition("\\")[0].split(",")
    if (odd := table.text(header).str.count(",") != len(names) - 1).any():
        raise DataError(f'{table.where} {odd.idxmax()} lacks a code for each of "{header}". Correct the row.')
    codes = table.text(header).str.split(",", expand=True).set_axis(names, axis=1)
    flagged = table.cells.drop(columns=header)
    values = flagged.apply(lambda cells: cells.str.replace(r" [a-zA-Z@]+$", "", regex=True))
    flags = int((values.ne(flagged) & flagged.notna()).to_numpy().sum())
    notes = [Note("Left out", f"the flags after {flags:,} values of {table.source}")] if flags else []
    return replace(table, cells=pd.concat([codes, values], axis=1), notes=(*table.notes, *notes))


def melted(table: Table, columns: Sequence[Column], area: Column | None) -> Table | None:
    """A table with a column for each period, made long."""
    dated = {c.name: parse_period(re.sub(r"^[XY](?=\d{4}$)| \[.*\]$|\.0$", "", c.name)) for c in columns}
    periods = {
        c: found.text for c in columns if (found := dated[c.name]) and c.kind != "text" and c is not area
    }
    if not periods or len(set(periods.values())) < len(periods):
        return None
    # A total or a change over the years would carry later values back to earlier rows.
    figures = [c for c in columns if c not in periods and c.kind == "number" and c is not area]
    names = [c.name for c in (*filter(None, [area]), *columns) if c not in periods and c not in figures]
    kept = table.cells[list(dict.fromkeys(names))]
    if {_PERIOD, _VALUES} & set(map(key, kept)):
        return None
    rows = np.tile(np.arange(len(kept)), len(periods))
    values = np.concatenate([numbers_or_advice(column) for column in periods])
    cells = kept.iloc[rows].assign(
        **{_PERIOD: pd.Series(list(periods.values()), dtype="str").repeat(len(kept)).array, _VALUES: values}
    )
    left = f"{listed(c.name for c in figures)} of {table.source}: beside a column for each period, they have none"
    return replace(
        table, cells=cells, notes=(*table.notes, Note("Left out", left)) if figures else table.notes
    )


def area_cube(
    table: Table, columns: Sequence[Column], area: Column | None, reading: Reading, name: str
) -> Holdings:
    rest = [column for column in columns if area is None or column.name != area.name]
    period = period_column(rest, area, reading)
    keys = {area.name: area.codes} if area else {}
    if period:
        keys[period.name], used = _period_codes(period, rest)
        coded = [c for c in rest if c not in used and (c.kind != "number" or _may_be_years(c))]
        used += [column for column in coded if _says_again(column, period)]
        rest = [column for column in rest if column not in used]
    require_codes(table, keys)
    places, used = describe_areas(area, rest) if area else (Geography.of(), [])
    rest = [column for column in rest if column not in used]

    value = next((c for c in rest if c.named(_VALUE) and c.kind in ("number", "id")), None)
    attributes = {}
    for term, pattern in ((UNIT, _UNIT), (STATUS, _STATUS)) if value else ():
        if found := next(
            (c for c in rest if c.named(pattern) and (c.kind == "text" or term == STATUS)), None
        ):
            attributes[term] = found.codes
            rest.remove(found)
    bounds = [c for c in rest if value and c.named(_BOUND) and c.kind == "number"]
    attributes |= {column.name: numbers_or_advice(column) for column in bounds}
    rest = [
        c for c in rest if c is not value and c not in bounds and not (c.named(_REMARK) and c.kind == "text")
    ]
    further = _further_dimensions(keys, rest, area)
    kinds = [c for c in (*further, *rest) if value and c.named(_MEASURE) and c.kind == "text"][:1]
    for column in dict.fromkeys((*further, *kinds)):
        keys[column.name] = column.filled
        rest.remove(column)
    # A code's label, or a word that is the same on every row, is nothing to learn from.
    rest = [c for c in rest if c.kind != "text" or (c.size > 1 and not any(d.determines(c) for d in further))]
    if area and len(area.codes) > area.size > 2:
        rest = [c for c in rest if c.kind != "text" or not _names_series(c, area, further)]
    measures, notes = measures_of(table, rest)
    measures = {value.name: numbers_or_advice(value), **measures} if value else measures
    if not any(values.dtype == "float64" for values in measures.values()) and not (measures and area):
        return Holdings(places=places, remarks=(*table.notes, *notes))
    if area:
        notes.append(Note("Area", f'the column "{area.name}" of {table.source}', "--area"))
    structure = Structure(
        cube_iri(name),
        tuple(keys),
        tuple(measures),
        tuple(attributes),
        area_dimension=area.name if area else None,
        period_dimension=period.name if period else None,
        default_measure=value.name if value else None,
        labels={cube_iri(name): name},
    )
    frame = pd.DataFrame({term: values.array for term, values in {**keys, **attributes, **measures}.items()})
    cube = Cube(structure, frame)
    if value and kinds:
        cube = spread(cube, kinds[0].name, value.name)
    return Holdings((cube,), places, (*table.notes, *notes))
