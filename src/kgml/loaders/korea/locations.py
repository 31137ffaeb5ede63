"""Coordinates for addresses, from tables that give them by lot, complex or road address."""

from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, listed
from kgml.loaders.korea.addresses import ADDRESS, address_keys, read_addresses, split_addresses
from kgml.loaders.korea.layouts import fields_of
from kgml.loaders.reading import Reading
from kgml.loaders.tables.columns import renamed
from kgml.loaders.tables.points import coordinate_columns, read_points
from kgml.loaders.tables.read import Table, head, read_sheets

_WRITTEN_OUT = (
    "지번주소",
    "소재지지번주소",
    "법정동주소",
    "도로명주소",
    "소재지도로명주소",
    "주소",
    "address",
)
# Rows that agree on a key but lie further apart than this, about 300 m, cannot both be right.
_SAME_PLACE_DEGREES = 0.003
_WEST, _SOUTH, _EAST, _NORTH = 124, 32.5, 132.5, 39

# The keys that are tried, in order, and what each is called.
_DONG = ("province", "city", "dong")
_RULES = (
    ("lot", (*_DONG, "number", "complex")),
    ("lot", (*_DONG, "lot")),
    ("road address", ("province", "city", "road", "complex")),
    ("road address", ("province", "city", "road")),
    ("complex", (*_DONG, "complex")),
    ("complex", ("province", "city", "complex")),
    # The API names a city by its code alone, and some tables leave out the province or all of the district.
    ("lot", ("province", "dong", "number", "complex")),
    ("lot", ("city", "dong", "lot")),
    ("lot", ("province", "dong", "lot")),
    ("road address", ("city", "road")),
    ("road address", ("province", "road")),
    ("lot", ("dong", "lot")),
    ("road address", ("road",)),
    ("complex", ("complex",)),
)


def korean_points(table: Table, reading: Reading) -> np.ndarray | None:
    """Longitude and latitude of each row, if columns hold them."""
    points = read_points(table, reading.crs)
    if points is None:
        return None
    longitude, latitude = points
    abroad = (longitude < _WEST) | (longitude > _EAST) | (latitude < _SOUTH) | (latitude > _NORTH)
    if abroad.any():
        row = abroad.argmax()
        raise DataError(
            f"{table.where} {table.cells.index[row]}: longitude {longitude[row]:g}, latitude {latitude[row]:g} "
            "is not in Korea. Correct the row, or leave its coordinates empty; if all are so, check --crs."
        )
    return np.column_stack(points)


def _has_addresses(table: Table, reading: Reading) -> bool:
    fields = fields_of(table.cells, reading)
    return bool(table.find(*_WRITTEN_OUT) or {"lot", "lot-main", "complex", "road"} & set(fields))


def holds_locations(path: Path, reading: Reading) -> bool:
    """Whether a file that --locations did not name is plainly a table of lots or complexes."""
    for sheet in head(path, reading.encoding):
        line = sheet.find_header(["시군구", "법정동", "번지", "본번", "단지명", "도로명"], 2)
        names = Table(
            sheet.source, pd.DataFrame(columns=list(dict.fromkeys(sheet.top[line] if line else ())))
        )
        if coordinate_columns(names):
            return True
    return False


def read_locations(path: Path, reading: Reading) -> pd.DataFrame:
    """The keys of each row that has coordinates, with columns longitude and latitude."""
    found, headers = [], []
    for table in (
        renamed(sheet.table(), reading) for sheet in read_sheets(path, reading.encoding) if sheet.top
    ):
        headers += list(table.cells)
        if not _has_addresses(table, reading) or (points := korean_points(table, reading)) is None:
            continue
        given = read_addresses(table, fields_of(table.cells, reading)).astype("str")
        written = [
            split_addresses(table.text(column)) for column in filter(None, map(table.find, _WRITTEN_OUT))
        ]
        for addresses in [
            given,
            *(parts.reindex(columns=ADDRESS).astype("str").fillna(given) for parts in written),
        ]:
            found.append(address_keys(addresses).assign(longitude=points[:, 0], latitude=points[:, 1]))
    if not found:
        raise DataError(
            f"{path} is not a table of locations: its columns are {listed(headers) or 'none'}. It needs 경도 and 위도 "
            "(or longitude and latitude), and 시군구 with 번지, 단지명 or 도로명, or else 주소."
        )
    return pd.concat(found, ignore_index=True).dropna(subset="longitude")


def _lookup(wanted: pd.DataFrame, known: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The coordinates of the wanted rows for which the keys name one place."""
    known = known.dropna(subset=keys).sort_values(["longitude", "latitude"])
    groups = known.groupby(keys)[["longitude", "latitude"]]
    points = groups.first()[(groups.max() - groups.min()).max(axis=1) <= _SAME_PLACE_DEGREES]
    return wanted.join(points, on=keys, how="inner")[["longitude", "latitude"]]


def _states(keys: pd.DataFrame, part: str) -> pd.Series:
    """Whether each row gives this part of its address. A city's code is not its name."""
    return keys[part].str.match(r"\D|$") if part == "city" else keys[part].notna()


def locate(addresses: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Columns longitude, latitude and by (the kind of key) for each address, NaN where none is known.

    A key that leaves out part of the district serves only where one side lacks that part, and only if it
    tells the addresses' own districts apart. So too a road address, which several lots can share.
    """
    wanted = address_keys(addresses[ADDRESS])
    found = pd.DataFrame({"longitude": np.nan, "latitude": np.nan, "by": None}, index=wanted.index)
    for name, rule in _RULES:
        if found["by"].notna().all():
            break
        keys = list(rule)
        omitted = [part for part in _DONG if part not in keys and not (part == "dong" and "road" in keys)]
        left = wanted.dropna(subset=keys)
        if omitted:
            left = left[left.groupby(keys)[omitted].transform("nunique").le(1).all(axis=1)]
        left = left[found["by"][left.index].isna()]
        omitted += ["lot"] if keys[-1] == "road" else []
        for stated, rows in left.groupby([np.zeros(len(left)), *(_states(left, part) for part in omitted)]):
            others = known
            for part in compress(omitted, stated[1:]):
                others = others[~_states(others, part)]
            points = _lookup(rows, others, keys)
            found.loc[points.index] = points.assign(by=name)
    return found
