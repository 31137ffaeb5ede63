"""Downloads from statistics.gov.scot and data.gov.scot, and the SIMD workbook, on the portal's area IRIs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kgml.base.errors import DataError
from kgml.base.progress import Note
from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.source import Holdings
from kgml.kg.terms import is_iri, local_name
from kgml.kg.vocabulary import MEASURE_TYPE, REF_AREA, REF_PERIOD, UNIT
from kgml.loaders import unpack
from kgml.loaders.merge import merge_holdings
from kgml.loaders.reading import Reading
from kgml.loaders.tables.areal import require_codes
from kgml.loaders.tables.columns import Column, columns_of, cube_iri, measures_of, renamed
from kgml.loaders.tables.long import spread
from kgml.loaders.tables.places import describe_areas
from kgml.loaders.tables.read import Sheet, Table, head, key, read_sheets

PORTAL = "http://statistics.gov.scot/"
_AREAS = f"{PORTAL}id/statistical-geography/"
_MEASURES = f"{PORTAL}def/measure-properties/"
_INTERVALS = "http://reference.data.gov.uk/id/"
_LONG = ("DateCode", "Measurement", "Value")
_MONEY = re.compile(r"(?i)pounds|gbp|£")
_TYPICAL = re.compile(r"(?i)median|mean|average|quartile|percentile")

# The first code of each run, and the portal's collection for it.
_LEVELS = {
    "S01000001": "data-zones-2001",
    "S01006506": "data-zones-2011",
    "S01013482": "data-zones-2022",
    "S02000001": "intermediate-zones-2001",
    "S02001236": "intermediate-zones-2011",
    "S02002515": "intermediate-zones-2022",
    "S08": "health-board-areas",
    "S12": "council-areas",
    "S13": "electoral-wards",
    "S16": "scottish-parliamentary-constituencies",
    "S92": "countries",
}


def _level(code: str) -> str | None:
    return next(
        (_LEVELS[first] for first in reversed(_LEVELS) if first[:3] == code[:3] and first <= code), None
    )


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def _period(text: str) -> str:
    """The portal's IRI for a year, a financial year or a quarter. Another period stays as it is spelt."""
    if re.fullmatch(r"\d{4}", text):
        return f"{_INTERVALS}year/{text}"
    if match := re.fullmatch(r"(\d{4})[- ]?(Q[1-4])", text):
        return f"{_INTERVALS}quarter/{match[1]}-{match[2]}"
    if (match := re.fullmatch(r"(\d{4})/(\d\d|\d{4})", text)) and str(int(match[1]) + 1).endswith(match[2]):
        return f"{_INTERVALS}government-year/{match[1]}-{int(match[1]) + 1}"
    return text


def _mapped(codes: pd.Series, term: Callable[[str], str]) -> pd.Series:
    return codes.map({code: term(code) for code in codes.cat.categories}).astype("category")


def _area(code: str) -> str:
    return code if is_iri(code) else _AREAS + code


def _places(known: Geography, areas: pd.Series) -> Geography:
    """`known` with the codes of `areas` as IRIs, and their levels."""
    terms = {code: _area(code) for code in areas.cat.categories}
    places = known.places
    levels = pd.Series({code: _level(local_name(code)) for code in terms}, dtype="str")
    places = places.assign(level=levels.reindex(places.index).fillna(places.level)).rename(index=terms)
    return Geography.of(places, known.parents.assign(place=known.parents.place.map(terms)))


def _without_withheld(cube: Cube, source: str) -> tuple[Cube, tuple[Note, ...]]:
    """The portal writes a withheld median, mean or quartile of money as 0. A count of 0 is real."""
    table, structure, count = cube.table.copy(), cube.structure, 0
    for measure in filter(lambda term: _TYPICAL.search(structure.label(term)), structure.measures):
        units = table[UNIT].cat.categories if UNIT in table else []
        money = table[UNIT].isin([unit for unit in units if _MONEY.search(unit)]) if UNIT in table else False
        withheld = (table[measure] == 0) & money
        table[measure], count = table[measure].mask(withheld), count + int(withheld.sum())
    note = Note("Withheld", f"{count:,} amounts of money in {source} are written as 0, and read as missing")
    return replace(cube, table=table), (note,) if count else ()


def _slice_header(sheet: Sheet) -> int | None:
    if not any(row[0].startswith(f"{PORTAL}data/") for row in sheet.top.values()):
        return None
    return next((line for line, row in sheet.top.items() if row[0] == REF_AREA), None)


def _slice(sheet: Sheet, header: int) -> Holdings:
    """A row for each area, and a column for each code of one dimension. The lines above fix the others."""
    table = sheet.table(header)
    about = next(row for row in table.above if row[0].startswith(f"{PORTAL}data/"))
    *lines, terms = table.above[table.above.index(about) + 1 :] or [()]
    fixed = {row[0].rstrip(": "): row[1] for row in lines if len(row) > 1}
    cells = fixed.pop("Measure (cell values)", "")
    area, name, *columns = table.cells
    if table.cells.empty or len(terms) != len(columns):
        raise DataError(
            f"{sheet.source} lacks its rows, or the row of IRIs above its header. Download it again."
        )
    codes = Column(table, area).codes
    require_codes(table, {area: codes})
    across = (
        REF_PERIOD
        if terms[0].startswith(_INTERVALS)
        else MEASURE_TYPE
        if terms[0].startswith(_MEASURES)
        else None
    )
    across = across or f"{PORTAL}def/dimension/{local_name(terms[0].rpartition('/')[0])}"
    labels = {
        about[0]: about[-1],
        REF_AREA: name,
        REF_PERIOD: "Reference Period",
        **dict(zip(terms, columns, strict=True)),
    }
    data = {REF_AREA: np.tile(codes, len(terms)), across: np.repeat(terms, len(codes))}
    for dimension, label in fixed.items():
        if key(dimension) == "measuretype":
            data[MEASURE_TYPE] = _MEASURES + _slug(label)
            labels[_MEASURES + _slug(label)] = label
        else:
            data |= (
                {REF_PERIOD: _period(label)} if key(dimension) == "referenceperiod" else {dimension: label}
            )
    if MEASURE_TYPE not in data:
        raise DataError(f'{sheet.source} lacks the line "measure type" above its header. Download it again.')
    unit = {UNIT: cells.partition("(")[2].removesuffix(")").strip()} if "(" in cells else {}
    frame = pd.DataFrame(data | unit).astype("str").astype("category")
    frame["value"] = np.concatenate([table.numbers(column) for column in columns])
    period = REF_PERIOD if REF_PERIOD in data else None
    structure = Structure(about[0], tuple(data), ("value",), tuple(unit), REF_AREA, period, labels=labels)
    cube, notes = _without_withheld(spread(Cube(structure, frame), MEASURE_TYPE, "value"), sheet.source)
    names = table.text(name).set_axis(codes.astype("str"))
    names = names[~names.index.duplicated()]
    known = Geography.of(pd.DataFrame({"code": names.index.map(local_name), "name": names}))
    return Holdings((cube,), _places(known, codes), (*table.notes, *notes))


def _long_header(sheet: Sheet) -> int | None:
    return sheet.find_header([*_LONG, "GeographyCode"]) or sheet.find_header([*_LONG, "FeatureCode"])


def _long(table: Table, name: str) -> Holdings:
    """A row for each value: the successor's files, and the old portal's downloads of a whole cube."""
    if table.cells.empty:
        raise DataError(f"{table.source} has no rows of data below its header. Download it again.")
    period, kind, value = (str(table.find(column)) for column in _LONG)
    area, unit = Column(table, str(table.find("GeographyCode", "FeatureCode"))), table.find("Units", "Unit")
    columns = columns_of(table, [area.name, period, kind, value, unit or "", table.find("_id") or ""])
    about = [column for column in columns if column.named("(geography|feature) ?(name|type)")]
    kinds = Column(table, kind).codes
    data = {REF_AREA: _mapped(area.codes, _area), REF_PERIOD: _mapped(Column(table, period).codes, _period)}
    data[MEASURE_TYPE] = _mapped(kinds, lambda label: _MEASURES + _slug(label))
    require_codes(table, dict(zip((area.name, period, kind), data.values(), strict=True)))
    data |= {column.name: column.filled for column in columns if column not in about}
    labels = {_MEASURES + _slug(label): label for label in kinds.cat.categories}
    labels |= {cube_iri(name): name, REF_AREA: "Reference Area", REF_PERIOD: "Reference Period"}
    units = {UNIT: Column(table, unit).codes} if unit else {}
    frame = pd.DataFrame({**data, **units, "value": table.numbers(value)}).reset_index(drop=True)
    structure = Structure(
        cube_iri(name), tuple(data), ("value",), tuple(units), REF_AREA, REF_PERIOD, labels=labels
    )
    cube, notes = _without_withheld(spread(Cube(structure, frame), MEASURE_TYPE, "value"), table.source)
    return Holdings((cube,), _places(describe_areas(area, about)[0], area.codes), (*table.notes, *notes))


def _simd_year(sheets: Sequence[Sheet]) -> str | None:
    titles = (cell for sheet in sheets for row in list(sheet.top.values())[:3] for cell in row)
    found = (re.search(r"Scottish Index of Multiple Deprivation\D*(\d{4})", title) for title in titles)
    year = next((match[1] for match in found if match), None)
    return year if any(map(_simd_header, sheets)) else None


def _simd_header(sheet: Sheet) -> int | None:
    """The sheet that describes the columns names Data_Zone too, and has no zones below it."""
    header = sheet.find_header(["Data_Zone"])
    below = next((row for line, row in sheet.top.items() if header and line > header), ())
    return header if any(re.fullmatch(r"S01\d{6}", cell) for cell in below) else None


def _simd(table: Table, year: str, name: str) -> Holdings:
    area = Column(table, str(table.find("Data_Zone")))
    require_codes(table, {area.name: area.codes})
    columns = columns_of(table, [area.name])
    known, used = describe_areas(area, columns)
    measures, notes = measures_of(table, [column for column in columns if column not in used])
    period = pd.Series(_period(year), table.cells.index, dtype="category")
    frame = pd.DataFrame({REF_AREA: _mapped(area.codes, _area), REF_PERIOD: period, **measures})
    labels = {cube_iri(name): f"Scottish Index of Multiple Deprivation {year}"}
    structure = Structure(
        cube_iri(name), (REF_AREA, REF_PERIOD), tuple(measures), (), REF_AREA, REF_PERIOD, labels=labels
    )
    return Holdings(
        (Cube(structure, frame.reset_index(drop=True)),), _places(known, area.codes), (*table.notes, *notes)
    )


def claims(path: Path, reading: Reading) -> bool:
    sheets = head(path, reading.encoding)
    return any(_slice_header(sheet) or _long_header(sheet) for sheet in sheets) or bool(_simd_year(sheets))


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    parts = []
    for path in paths:
        sheets, name = read_sheets(path, reading.encoding), unpack.stem_of(path)
        year = _simd_year(sheets)
        for sheet in sheets:
            if header := _slice_header(sheet):
                parts.append(_slice(sheet, header))
            elif header := _long_header(sheet):
                parts.append(_long(renamed(sheet.table(header), reading), name))
            elif year and (header := _simd_header(sheet)):
                parts.append(_simd(renamed(sheet.table(header), reading), year, name))
    return merge_holdings(parts)
