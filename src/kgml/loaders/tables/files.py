"""The loader of plain tables: CSV, workbooks, Parquet and DataFrames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from kgml.base.errors import DataError, listed
from kgml.base.progress import Note
from kgml.kg.geography import Geography
from kgml.kg.periods import parse_period
from kgml.kg.source import Holdings
from kgml.loaders import unpack
from kgml.loaders.merge import merge_holdings
from kgml.loaders.reading import Reading
from kgml.loaders.tables.areal import area_cube, melted, period_column, unpacked
from kgml.loaders.tables.columns import Column, chosen, columns_of, renamed
from kgml.loaders.tables.located import PRICE, located_cube
from kgml.loaders.tables.places import area_column, qualified, shape_key
from kgml.loaders.tables.points import coordinate_columns, in_degrees, read_shapes, wkt_column
from kgml.loaders.tables.read import Sheet, Table, check_cells, frame_table, head, read_sheets
from kgml.loaders.tables.spellings import is_number
from kgml.loaders.vector import dissolved

# Files that kgml wrote for the user are not picked up from a folder: predictions would give the target away.
_OWN = (("area", "boundary", "suggestion"), ("node", "predicted"))


def _parquet_columns(path: Path) -> list[str]:
    try:
        return pq.read_schema(path).names
    except (pa.ArrowException, OSError):
        return []


def read_parquet(path: Path) -> pd.DataFrame:
    """A GeoDataFrame if the file is GeoParquet."""
    try:
        file = pq.ParquetFile(path)
        check_cells(path, file.metadata.num_rows, file.metadata.num_columns)
        unpack.check_size(
            sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)), path
        )
        return gpd.read_parquet(path) if b"geo" in (file.metadata.metadata or {}) else file.read().to_pandas()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{path} is not Parquet that can be read: {error}") from None


def _is_placed(sheet: Sheet, reading: Reading) -> bool:
    """Whether a sheet has rows, and a column of areas or coordinates."""
    if len(sheet.cells) < 2:
        return False
    header = sheet.guess_header() or 0
    names = sheet.cells.loc[header].dropna().drop_duplicates()
    cells = sheet.cells.loc[header + 1 :, names.index].iloc[:100].set_axis(names.tolist(), axis=1)
    table = renamed(Table(sheet.source, cells, separator=sheet.separator), reading)
    if coordinate_columns(table) or wkt_column(table):
        return True
    return len(names) > 1 and area_column(columns_of(table), reading) is not None


def claims(path: Path, reading: Reading) -> bool:
    if unpack.suffix_of(path) == ".parquet":
        return not any(set(names) <= set(_parquet_columns(path)) for names in _OWN)
    sheets = head(path, reading.encoding)
    return any(_is_placed(sheet, reading) and not any(map(sheet.find_header, _OWN)) for sheet in sheets)


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    return merge_holdings([_load_file(path, reading) for path in paths])


def _load_file(path: Path, reading: Reading) -> Holdings:
    stem = unpack.stem_of(path)
    if unpack.suffix_of(path) == ".parquet":
        return load_frame(read_parquet(path), reading, stem, str(path))
    sheets = read_sheets(path, reading.encoding)
    filled = [sheet for sheet in sheets if len(sheet.cells)]
    placed = [sheet for sheet in filled if len(filled) > 1 and _is_placed(sheet, reading)]
    placed = placed or [max(sheets, key=lambda sheet: sheet.cells.size)]
    names = [stem] if len(placed) == 1 else [f"{stem}-{sheet.name}" for sheet in placed]
    parts = [load_table(sheet.table(), reading, name) for sheet, name in zip(placed, names, strict=True)]
    if passed := [f'"{sheet.name}"' for sheet in filled if sheet not in placed]:
        parts.append(
            Holdings(remarks=(Note("Passed over", f"sheets of {path} with no areas: {listed(passed)}"),))
        )
    return merge_holdings(parts)


def load_frame(frame: pd.DataFrame, reading: Reading, name: str, source: str = "The DataFrame") -> Holdings:
    shapes = None
    if isinstance(frame, gpd.GeoDataFrame) and frame.active_geometry_name:
        shapes = in_degrees(frame, source, reading.crs).geometry.to_numpy()
    return load_table(frame_table(frame, source), reading, name, shapes)


def _stands_for_points(
    area: Column, columns: Sequence[Column], points: tuple[np.ndarray, ...], reading: Reading
) -> bool:
    """Whether the points are those of areas, each with one row a period, and not of sales within areas."""
    if any(column.named(PRICE) for column in columns):
        return False
    period = period_column(columns, area, reading)
    rows = pd.DataFrame({"area": area.codes.array, "at": points[0] + 1j * points[1]})
    if area.codes.isna().any() or rows.dropna().drop_duplicates().area.duplicated().any():
        return False
    if period and (period.kind == "date" or 2 * len(rows) < area.size * period.size):
        return False
    return not rows.assign(at=period.codes.array if period else 0).duplicated().any()


def _with_shapes(geography: Geography, area: Column, shapes: np.ndarray, level: str | None) -> Geography:
    rows = gpd.GeoSeries(shapes, index=area.codes.astype("str").array).dropna()
    if rows.index.has_duplicates:
        rows = rows[~pd.DataFrame({"area": rows.index, "shape": rows.to_wkb().array}).duplicated().to_numpy()]
    outlines = pd.DataFrame({"geometry": dissolved(rows), "level": level})
    return Geography.union([geography, Geography.of(outlines)])


def _require_header(table: Table) -> None:
    """A header may be a year or a class such as 16, but a first row of figures is data."""
    names = pd.Series(table.cells.columns, dtype="str")
    figures = names[is_number(names) & ~names.map(parse_period).astype(bool)]
    counting = len(figures) > 2 and figures.str.isdigit().all() and figures.map(int).is_monotonic_increasing
    if 2 * len(figures) >= max(1, len(names)) and not counting:
        raise DataError(
            f"The first row of {table.source} holds figures, not names: {listed(names, 4)}. Add a header."
        )


def load_table(table: Table, reading: Reading, name: str, shapes: np.ndarray | None = None) -> Holdings:
    """The cube of a table, whose rows may come with shapes in longitude and latitude."""
    table = renamed(unpacked(table), reading)
    _require_header(table)
    if table.cells.empty and (shapes is None or not len(shapes)):
        raise DataError(f"{table.source} has no rows of data below its header. Export it again.")
    shapes = read_shapes(table, reading.crs) if shapes is None else shapes
    spatial = [*(column for pair in coordinate_columns(table) for column in pair), wkt_column(table) or ""]
    at_points = shapes is not None and (shapely.get_type_id(shapes) <= 0).all()
    points = (shapely.get_x(shapes), shapely.get_y(shapes)) if at_points else None
    columns = columns_of(table, spatial)
    area = area_column(columns, reading)
    if points is not None:
        if not (
            area and (chosen(columns, reading.area) or _stands_for_points(area, columns, points, reading))
        ):
            return located_cube(table, columns, points, reading, name)
    elif shapes is not None and not chosen(columns, reading.area):
        area = shape_key(table, columns, area, shapes)
    area = area or next(
        (c for c in columns if c.name == table.cells.columns[0] and c.kind in ("text", "id")), None
    )
    area = area and qualified(area, columns)
    if long := melted(area.table if area else table, columns, area):
        holdings = area_cube(long, columns_of(long), area and Column(long, area.name), reading, name)
    else:
        holdings = area_cube(table, columns, area, reading, name)
    if area and shapes is not None:
        return replace(holdings, places=_with_shapes(holdings.places, area, shapes, None if points else name))
    if not holdings.cubes and area is None:
        raise DataError(
            f"{table.source} has no column of numbers, areas or coordinates. Its columns: {listed(table.cells)}."
        )
    return holdings
