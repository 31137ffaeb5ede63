"""MOLIT's apartment sales, in any of its layouts, as one located cube."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from kgml.base.errors import DataError, listed
from kgml.base.progress import Note
from kgml.kg.cube import OBSERVATION, Cube
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import DEFAULT_BASE, RECORD, SITE, XSD
from kgml.kg.writer.names import record_iris
from kgml.loaders.files import existing
from kgml.loaders.korea import layouts
from kgml.loaders.korea.addresses import ADDRESS, by_value
from kgml.loaders.korea.deals import live_sales, read_deals, sale_keys
from kgml.loaders.korea.labels import SQUARE_METRES, STOREYS, WON, YEARS, Term, labelled, own
from kgml.loaders.korea.locations import holds_locations, korean_points, locate, read_locations
from kgml.loaders.reading import Reading
from kgml.loaders.tables.columns import renamed
from kgml.loaders.tables.points import sites
from kgml.loaders.tables.read import head
from kgml.loaders.unpack import suffix_of

SALES = own("cube/sales", "Apartment sales", "아파트 매매 실거래가")
_TERMS = {
    name: own(f"component/sales/{name}", english, korean)
    for name, english, korean in (
        ("date", "contract date", "계약일"),
        ("price", "price", "거래금액"),
        ("area", "floor area", "전용면적"),
        ("floor", "floor", "층"),
        ("age", "age", "경과연수"),
        ("built", "year built", "건축년도"),
        ("district", "district", "시군구"),
        ("lot", "lot", "번지"),
        ("complex", "complex", "단지명"),
        ("road", "road address", "도로명"),
        ("span", "days within which the contract fell", "계약 기간"),
    )
}
_UNITS = {"price": WON, "area": SQUARE_METRES, "floor": STOREYS, "age": YEARS}
_POINT = ["longitude", "latitude"]


def _holds_sales(path: Path, reading: Reading) -> bool:
    if suffix_of(path) == ".xml":
        return layouts.is_answer(path, reading)
    return any(layouts.header_line(sheet, reading) for sheet in head(path, reading.encoding))


def claims(path: Path, reading: Reading) -> bool:
    """Sales, and also a table of their locations, as a folder of downloads may hold one."""
    return _holds_sales(path, reading) or (suffix_of(path) != ".xml" and holds_locations(path, reading))


def _stacked(parts: Sequence[layouts.Part], reading: Reading) -> pd.DataFrame:
    downloads = pd.factorize(pd.Series([part.download for part in parts]))[0]
    frames = []
    for part, download in zip(parts, downloads, strict=True):
        deals = read_deals(part).assign(download=download)
        points = korean_points(renamed(part.table, reading), reading)
        deals[_POINT] = np.nan if points is None else points
        frames.append(deals)
    deals = pd.concat([frame.drop(columns=ADDRESS) for frame in frames], ignore_index=True)
    for column in ADDRESS:
        deals[column] = union_categoricals([frame[column] for frame in frames], sort_categories=True)
    return deals.assign(key=sale_keys(deals))


def _placed(sales: pd.DataFrame, tables: Sequence[Path], reading: Reading) -> tuple[pd.DataFrame, Note]:
    """With coordinates from the tables, for the sales that brought none of their own."""
    ways = {"their own coordinates": int(sales["longitude"].notna().sum())}
    if tables:
        position = sales.groupby(ADDRESS, dropna=False, sort=False).ngroup()
        known = pd.concat([read_locations(path, reading) for path in tables], ignore_index=True)
        found = locate(sales[~position.duplicated()].reset_index(drop=True), known)
        found = found.take(position.to_numpy()).set_axis(sales.index)[sales["longitude"].isna()]
        ways |= found["by"].value_counts().to_dict()
        sales = sales.fillna(found[_POINT])
    how = ", ".join(f"{count:,} by {way}" for way, count in ways.items() if count)
    left = sales[sales["longitude"].isna()]
    text = f"{len(sales) - len(left):,} of {len(sales):,} sales have a site" + (f": {how}" if how else "")
    if len(left):
        addresses = len(left[ADDRESS].drop_duplicates())
        text += f". kgml ingest lists the {addresses:,} addresses of the other {len(left):,} for a geocoder"
    return sales, Note("places", text, "--locations FILE" if len(left) else "")


def _cube(sales: pd.DataFrame, site: pd.Categorical, language: str) -> Cube:
    settings, traits = sale_keys(sales, ("price", "area", "floor")), sale_keys(sales, ("price",))
    records = record_iris(f"{DEFAULT_BASE}sale/", sales["key"].to_numpy(), settings=settings, traits=traits)
    values = sales.assign(
        age=sales["date"].dt.year - sales["built"],
        date=by_value(sales["date"], lambda days: days.dt.strftime("%Y-%m-%d").astype("category")),
        built=by_value(sales["built"], lambda years: years.astype(int).astype("str").astype("category")),
    )
    types = {"date": "date", "built": "gYear"} | dict.fromkeys([*ADDRESS, "span"], "string")
    text = {
        _TERMS[name].iri: values[name].astype("category").cat.remove_unused_categories().array
        for name in types
        if values[name].notna().any()
    }
    measures = {
        _TERMS[name]: unit for name, unit in _UNITS.items() if name == "price" or values[name].notna().any()
    }
    date, *attributes = text
    structure = labelled(
        SALES,
        measures,
        [
            Term(RECORD, "record", "기록"),
            Term(SITE, "site", "위치"),
            *(t for t in _TERMS.values() if t.iri in text),
        ],
        language,
        dimensions=(RECORD, date),
        attributes=(SITE, *attributes),
        period_dimension=date,
        default_measure=_TERMS["price"].iri,
        datatypes={_TERMS[name].iri: XSD + kind for name, kind in types.items() if _TERMS[name].iri in text},
        publisher="Ministry of Land, Infrastructure and Transport",
    )
    # A sale is its own observation, so a result about the node leads straight to it.
    table = {
        OBSERVATION: records,
        RECORD: pd.Categorical.from_codes(np.arange(len(records)), records),
        SITE: site,
    }
    numbers = {term.iri: values[name].to_numpy(float) for name, term in _TERMS.items() if term in measures}
    return Cube(structure, pd.DataFrame(table | text | numbers))


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    files = [path for path in paths if _holds_sales(path, reading)]
    tables = [path for path in paths if path not in files]
    if not files:
        from kgml.loaders.tables import files as plain

        return plain.load(tables, reading)
    parts = list(layouts.page_parts([path for path in files if suffix_of(path) == ".xml"], reading))
    parts += [
        part for path in files if suffix_of(path) != ".xml" for part in layouts.sheet_parts(path, reading)
    ]
    notes = [note for part in parts for note in part.table.notes]
    deals = _stacked(parts, reading) if (parts := [part for part in parts if len(part.table.cells)]) else None
    del parts
    if deals is None or deals["cancelled"].all():
        raise DataError(
            f"There are no sales that stand in {listed(files)}. Download another period or district."
        )
    sales, cancelled = live_sales(deals)
    sales = sales.sort_values("key", kind="stable", ignore_index=True)
    repeats = len(deals) - len(sales) - cancelled
    text = f"{len(sales):,} sales from {sales['date'].min():%Y-%m-%d} to {sales['date'].max():%Y-%m-%d}"
    text += f"; {cancelled:,} cancelled deals are left out" if cancelled else ""
    text += f"; {repeats:,} rows repeat those of another file" if repeats else ""
    if spans := sales["span"].notna().sum():
        text += f"; {spans:,} give only a span of ten days, and are dated at its fifth"
    sales, placing = _placed(sales, [*map(existing, reading.locations), *tables], reading)
    site, places = sites(*sales[_POINT].to_numpy().T)
    return Holdings((_cube(sales, site, reading.language),), places, (Note("sales", text), placing, *notes))


def unplaced(cube: Cube) -> pd.DataFrame:
    """The addresses of sales with no site, commonest first. With 경도 and 위도 filled, it suits --locations."""
    table = cube.table[cube.table[SITE].isna()] if SITE in cube.table else cube.table
    given = table.reindex(columns=[_TERMS[name].iri for name in ADDRESS]).set_axis(ADDRESS, axis=1)
    counts = (
        given.astype("str").fillna("").groupby(ADDRESS).size().sort_values(ascending=False, kind="stable")
    )
    district, lot, name, road = (counts.index.get_level_values(part).to_series() for part in ADDRESS)
    spoken = district.str.replace(r" \d{5}\b", "", regex=True).array
    city = pd.Series(spoken).str.replace(r"( \S+[읍면]) \S+리$| \S+[동가로]$", r"\1", regex=True).array
    # The two numbers survive a spreadsheet that turns the lot into a date.
    main, sub = lot.str.extract(r"(\d+)(?:-(\d+))?$").to_numpy().T
    return pd.DataFrame(
        {
            "지번주소": (pd.Series(spoken) + " " + lot.array).str.strip(),
            "도로명주소": (pd.Series(city) + " " + road.array).where(road.array != ""),
            **{"시군구": district.array, "번지": lot.array, "본번": main, "부번": sub},
            **{
                "단지명": name.array,
                "도로명": road.array,
                "sales": counts.array,
                "경도": np.nan,
                "위도": np.nan,
            },
        }
    )
