"""Cells of the national grid, in EPSG:5179.

Two letters name a 100 km block. The rest, half for each axis, narrows it: each digit to a tenth, and then
each "a" or "b" to the lower or upper half. So 다사468423 is a cell of 100 m, and 다바00a25b one of 500 m.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from kgml.kg.geography import Geography
from kgml.kg.writer import Names

CRS = "EPSG:5179"
_LETTERS = "가나다라마바사아"
_AXES = [rf"\d{{{digits}}}[ab]{{{halves}}}" for digits in range(1, 5) for halves in range(3)]
CODE = f"[{_LETTERS[:-1]}][{_LETTERS}](?:{'|'.join(axis * 2 for axis in _AXES)})?".replace(r"\d", "[0-9]")


def _offset(axis: str) -> tuple[float, float]:
    offset, size = 0.0, 100_000.0
    for character in axis:
        size /= 10 if character.isdigit() else 2
        offset += size * (int(character) if character.isdigit() else "ab".index(character))
    return offset, size


def corners(codes: pd.Series) -> pd.DataFrame:
    """Columns x, y (the south-west corner) and size, in metres, for codes that match `CODE`."""
    found = pd.DataFrame(np.nan, index=codes.index, columns=["x", "y", "size"])
    for length, alike in codes.groupby(codes.str.len()):
        half = (length - 2) // 2
        for i, (axis, origin) in enumerate((("x", 700_000), ("y", 1_300_000))):
            block = alike.str[i].map({letter: n for n, letter in enumerate(_LETTERS)}).to_numpy(float)
            position, parts = pd.factorize(alike.str[2 + i * half : 2 + (i + 1) * half])
            offset, size = np.array([_offset(part) for part in parts])[position].T
            found.loc[alike.index, axis] = origin + 100_000 * block + offset
        found.loc[alike.index, "size"] = size
    return found


def size_name(metres: float) -> str:
    return f"{metres / 1000:g}km" if metres >= 1000 else f"{metres:g}m"


def cell_iris(codes: pd.Series) -> pd.Series:
    """The same as a plain table's area codes get, so that the two join."""
    return pd.Series(Names().terms(codes, "area").expanded(), index=codes.index, dtype="str")


def cell_geography(codes: pd.Series) -> Geography:
    """The squares of distinct codes, at levels such as "grid-500m"."""
    x, y, size = corners(codes).to_numpy().T
    levels = pd.Series(size).map({side: f"grid-{size_name(side)}" for side in np.unique(size)})
    columns = {"code": codes.array, "level": levels.array}
    shapes = shapely.box(x, y, x + size, y + size)
    return Geography.of(gpd.GeoDataFrame(columns, index=pd.Index(cell_iris(codes)), geometry=shapes, crs=CRS))
