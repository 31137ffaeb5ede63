"""Statistics on the national grid: SGIS text files and NGII shapefiles. Each cell size is a cube.

A cell with no row has no observation. A masked or empty value is NaN, with a status that says which.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kgml.base.errors import DataError
from kgml.base.progress import Note
from kgml.kg.cube import Cube
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import DEFAULT_BASE, REF_AREA, REF_PERIOD, STATUS, XSD
from kgml.loaders.korea.cells import CODE, cell_geography, cell_iris, corners, size_name
from kgml.loaders.korea.labels import COUNT, PERSONS, Term, labelled, own
from kgml.loaders.reading import Reading
from kgml.loaders.tables.read import Sheet, Table, head, read_sheets
from kgml.loaders.unpack import stem_of, suffix_of

_ITEM = r"[a-z][a-z0-9]*(?:_[a-z0-9]+)+"
_ROW = re.compile(rf"([^\t]*\t)?{CODE}\t{_ITEM}(\t[^\t]*)?", re.IGNORECASE)
_DATA = re.compile(rf"{CODE}|[a-z_]+_\d+", re.IGNORECASE)
_KEY = ["year", "cell", "item"]
_PUBLISHERS = {"SGIS": "Statistics Korea", "NGII": "National Geographic Information Institute"}
_ITEMS = {
    "to_in_001": ("population", "인구", PERSONS),
    "to_in_007": ("men", "남자 인구", PERSONS),
    "to_in_008": ("women", "여자 인구", PERSONS),
    "to_ga_001": ("households", "가구", COUNT),
    "to_ho_001": ("dwellings", "주택", COUNT),
    "to_fa_010": ("establishments", "사업체", COUNT),
    "to_em_020": ("workers", "종사자", PERSONS),
}
_MASKED = own("status/masked", "masked, as the count is small", "비공개")
_EMPTY = own("status/empty", "empty", "값 없음")
_WHICH = own("component/grid/masked", "masked measures", "비공개 항목")


def _first_row(sheet: Sheet) -> int | None:
    """Where the data of an SGIS sheet starts, below any title or header. A damaged row is data too."""
    if not any(_ROW.fullmatch("\t".join(row)) for row in sheet.top.values()):
        return None
    return next(line for line, row in sheet.top.items() if any(map(_DATA.fullmatch, row)))


def _layer(path: Path, reading: Reading, rows: int | None = None) -> pd.DataFrame:
    import pyogrio

    # The DBF is UTF-8, and often comes without the .cpg file that says so.
    stated = any(path.with_suffix(suffix).exists() for suffix in (".cpg", ".CPG"))
    encoding = reading.encoding or (None if stated else "utf-8")
    layer = pyogrio.read_dataframe(path, read_geometry=False, max_features=rows, encoding=encoding)
    return layer.rename(columns=str.lower)


def claims(path: Path, reading: Reading) -> bool:
    if suffix_of(path) != ".shp":
        return any(_first_row(sheet) for sheet in head(path, reading.encoding))
    with path.open("rb") as file:
        if file.read(4) != b"\0\0\x27\x0a":
            return False
    try:
        first = _layer(path, reading, 1)
    except (RuntimeError, UnicodeError):
        return False
    return {"gid", "val"} <= set(first) and bool(first["gid"].astype("str").str.fullmatch(CODE).any())


def _require(table: Table, column: str, pattern: str, what: str) -> pd.Series:
    text = table.text(column).fillna("")
    if not (fits := text.str.fullmatch(pattern)).all():
        raise table.refusal(column, text[fits.idxmin()], f"is not {what}. Correct or remove the row.")
    return text


def _sgis(sheet: Sheet, first: int) -> pd.DataFrame:
    table = replace(sheet, cells=sheet.cells.loc[first:]).table(0)
    if table.cells.shape[1] != 4:
        raise DataError(f"{table.source} should have four columns: year, cell, item and value.")
    for line in table.cells.index.intersection([n for n, width in sheet.short.items() if width < 4])[:1]:
        raise DataError(
            f"{table.where} {line} has too few fields. If the file was cut short, fetch it again."
        )
    table = replace(
        table, cells=table.cells.set_axis([*_KEY, "value"], axis=1).fillna({"cell": "", "item": ""})
    )
    value, year = table.numbers("value"), table.numbers("year")
    if (odd := ~year.isin(range(1900, 2200))).any():
        raise DataError(f"{table.where} {odd.idxmax()} does not start with a year. Correct the row.")
    columns = {
        "year": year.astype(int).astype("str"),
        "cell": _require(table, "cell", CODE, "a cell of the national grid, such as 다사4642"),
        "item": _require(table, "item", f"(?i){_ITEM}", "an item, such as to_in_001").str.lower(),
        "value": value,
        "masked": value.isna() & table.text("value").notna(),
    }
    return pd.DataFrame(columns).assign(source=table.source, publisher="SGIS")


def _ngii(path: Path, reading: Reading) -> pd.DataFrame:
    try:
        layer = _layer(path, reading)
    except (RuntimeError, UnicodeError) as error:
        raise DataError(f"{path} cannot be read: {error}. If it was downloaded, fetch it again.") from None
    table = Table(str(path), layer.set_axis(np.arange(1, len(layer) + 1)).fillna({"gid": ""}))
    masked = table.text("lbl") == "N/A" if "lbl" in layer else False
    # Only the file's name says what is counted: nlsp_, three digits for the size, and six for the item.
    named = re.search(r"nlsp_\d{3}(\d{6})", stem_of(path))
    item = "value" if not named else "to_in_001" if named[1] == "001001" else f"nlsp_{named[1]}"
    columns = {"cell": _require(table, "gid", CODE, "a cell of the national grid"), "masked": masked}
    values = pd.DataFrame(columns).assign(year="", item=item, source=str(path), publisher="NGII")
    return values.assign(value=table.numbers("val").mask(values["masked"]))


def _once(values: pd.DataFrame) -> pd.DataFrame:
    """Downloads for neighbouring districts repeat border cells, which must agree."""
    values = values.drop_duplicates([*_KEY, "value", "masked"])
    clashing = values[values.duplicated(_KEY, keep=False)].sort_values(_KEY, kind="stable")
    if len(clashing):
        a, b = clashing.iloc[:2].itertuples()
        raise DataError(
            f"Cell {a.cell} has {a.item} {a.value:g} in {a.source} and {b.value:g} in {b.source}. "
            "If the files are of different years or items, read them one at a time."
        )
    return values


def _measure(name: str, item: str) -> tuple[Term, Term | None]:
    english, korean, unit = _ITEMS.get(item, (item, item, None))
    return own(f"component/{name}/{english}", english, korean), unit


def _cube(values: pd.DataFrame, publisher: str, metres: float, language: str) -> Cube:
    size, dated = size_name(metres), publisher == "SGIS"
    name = f"{publisher.lower()}-{size}"
    wide = values.astype({"masked": float}).pivot(index=["cell", "year"], columns="item")
    numbers, masked = wide["value"].astype(float), wide["masked"] == 1
    known = [item for item in _ITEMS if item in numbers]
    items = {item: _measure(name, item) for item in dict.fromkeys([*known, *numbers])}
    cells, years = (wide.index.get_level_values(level).to_series() for level in ("cell", "year"))
    columns = {REF_AREA: cell_iris(cells)} | ({REF_PERIOD: f"{DEFAULT_BASE}period/" + years} if dated else {})
    dimensions = tuple(columns)
    status = pd.Series(np.nan, numbers.index, "str").mask(numbers.isna().all(axis=1), _EMPTY.iri)
    if (status := status.mask(masked.any(axis=1), _MASKED.iri)).notna().any():
        columns[STATUS] = status
    if len(items) > 1 and masked.any(axis=None):
        words = (
            masked[masked.any(axis=1)].astype(object).dot([f"{items[item][0].english} " for item in masked])
        )
        columns[_WHICH.iri] = words.astype("str").str.strip().reindex(numbers.index)
    structure = labelled(
        own(f"cube/{name}", f"{publisher} {size} grid", f"{publisher} {size} 격자"),
        dict(items.values()),
        [_MASKED, _EMPTY] * (STATUS in columns) + [_WHICH] * (_WHICH.iri in columns),
        language,
        dimensions=dimensions,
        attributes=tuple(columns)[len(dimensions) :],
        area_dimension=REF_AREA,
        period_dimension=REF_PERIOD if dated else None,
        default_measure=items["to_in_001"][0].iri if "to_in_001" in items else None,
        datatypes={_WHICH.iri: XSD + "string"} if _WHICH.iri in columns else {},
        publisher=_PUBLISHERS[publisher],
    )
    table = {term: pd.Categorical(column.array) for term, column in columns.items()}
    table |= {measure.iri: numbers[item].to_numpy() for item, (measure, _) in items.items()}
    return Cube(structure, pd.DataFrame(table))


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    parts = [_ngii(path, reading) for path in paths if suffix_of(path) == ".shp"]
    for path in (path for path in paths if suffix_of(path) != ".shp"):
        sheets = read_sheets(path, reading.encoding)
        parts += [_sgis(sheet, first) for sheet in sheets if (first := _first_row(sheet))]
    values = pd.concat(parts, ignore_index=True)
    position, distinct = pd.factorize(values["cell"])
    sizes = corners(pd.Series(distinct))["size"].to_numpy()[position]
    cubes, notes = [], []
    for (publisher, metres), part in values.groupby(["publisher", sizes]):
        part = _once(part)
        cubes.append(_cube(part[[*_KEY, "value", "masked"]], publisher, metres, reading.language))
        masked, empty = part["masked"].sum(), (part["value"].isna() & ~part["masked"]).sum()
        gaps = f"; {masked:,} masked and {empty:,} empty values are not zeros" if masked or empty else ""
        notes.append(Note("grid", f"{cubes[-1].structure.title}: {part['cell'].nunique():,} cells{gaps}"))
    return Holdings(tuple(cubes), cell_geography(pd.Series(distinct)), tuple(notes))
