"""Altitude and slope from elevation tiles, read one window at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from pyproj import Geod, Transformer
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from kgml.base.errors import DataError
from kgml.base.progress import step
from kgml.kg.geography import WGS84

WINDOW = 512
# Marks for no height that files often fail to declare, and the heights that the Earth has.
_VOIDS, _LOWEST, _HIGHEST = (-9999, -32767, -32768), -11_000, 9_000
_FEET = {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us survey foot": 1200 / 3937}
_GEOD = Geod(ellps="WGS84")


@dataclass(frozen=True)
class Tile:
    path: Path
    driver: str
    crs: str


@contextmanager
def reading_raster(path: Path) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        cause = error.__cause__ or error
        raise DataError(f"{path} cannot be read: {cause}. If it was downloaded, fetch it again.") from None


def _moved(by: Any, x: Any, y: Any) -> tuple[Any, Any]:
    return by.a * x + by.b * y + by.c, by.d * x + by.e * y + by.f


@cache
def _projection(crs: str) -> Transformer:
    return Transformer.from_crs(WGS84, crs, always_xy=True)


class _Raster:
    """A tile in use. Pixel coordinates run from 0 at its corner, so a pixel's centre ends in .5."""

    def __init__(self, tile: Tile, opened: Callable[[Tile], DatasetReader]) -> None:
        self.tile, self._opened, self._projection = tile, opened, _projection(tile.crs)
        file = opened(tile)
        self.width, self.height, self.transform = file.width, file.height, file.transform
        # Its longitudes and latitudes, with room for the next tile's pixels and for curved edges.
        across, down = (np.linspace(-2, size + 2, 9) for size in (self.width, self.height))
        degrees = np.array(self.to_degrees(np.tile(across, 9), down.repeat(9)))
        bounded = np.isfinite(degrees).all() and np.ptp(degrees[0]) < 90
        self.outline = shapely.box(-360, -90, 360, 90)
        if bounded:
            self.outline = shapely.multipoints(degrees.T).envelope.buffer(np.ptp(degrees, axis=1).max() / 50)

    def to_pixels(self, longitude: Any, latitude: Any) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(invalid="ignore"):
            pixels = _moved(~self.transform, *self._projection.transform(longitude, latitude))
        # A place on the far side of the Earth has no coordinates in most projections.
        return tuple(np.nan_to_num(pixels, nan=-9, posinf=-9, neginf=-9))

    def to_degrees(self, column: Any, row: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._projection.transform(*_moved(self.transform, column, row), direction="INVERSE")

    def spacing(self, column: Any, row: Any) -> tuple[np.ndarray, np.ndarray]:
        """Metres on the ground to the next column and to the next row."""
        here = self.to_degrees(column, row)
        across, down = self.to_degrees(column + 1, row), self.to_degrees(column, row + 1)
        return _GEOD.inv(*here, *across)[2], _GEOD.inv(*here, *down)[2]

    def read(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        """Metres, with NaN for nodata and beyond the edges."""
        file = self._opened(self.tile)
        rows, columns = (max(top, 0), min(bottom, file.height)), (max(left, 0), min(right, file.width))
        with reading_raster(self.tile.path):
            stored = file.read(1, window=(rows, columns), masked=True).astype("float64").filled(np.nan)
        metres = (stored * file.scales[0] + file.offsets[0]) * _FEET.get(str(file.units[0]).lower(), 1)
        metres[np.isin(stored, _VOIDS) | (metres < _LOWEST) | (metres > _HIGHEST)] = np.nan
        margins = (rows[0] - top, bottom - rows[1]), (columns[0] - left, right - columns[1])
        return np.pad(metres, margins, constant_values=np.nan)

    def pixels(self, longitude: np.ndarray, latitude: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each window that has points: their positions, and their pixels' columns and rows."""
        x, y = self.to_pixels(longitude, latitude)
        inside = np.flatnonzero((x >= 0) & (x < self.width) & (y >= 0) & (y < self.height))
        column, row = x[inside].astype(int), y[inside].astype(int)
        windows = row // WINDOW * self.width + column // WINDOW
        for group in pd.Series(windows).groupby(windows).indices.values():
            yield inside[group], column[group], row[group]


def _heights(rasters: Sequence[_Raster], longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """From the first raster that has a height at each point."""
    found = np.full(len(longitude), np.nan)
    for raster in rasters:
        lacking = np.flatnonzero(np.isnan(found))
        for at, column, row in raster.pixels(longitude[lacking], latitude[lacking]) if len(lacking) else ():
            heights = raster.read(column.min(), row.min(), column.max() + 1, row.max() + 1)
            found[lacking[at]] = heights[row - row.min(), column - column.min()]
    return found


def _gradient(around: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """Along the last axis of (n, 3, 3) heights, by Horn's weights. Beside nodata it is one-sided."""
    steps = np.diff(around, axis=2)
    with np.errstate(invalid="ignore"):
        lines = np.nansum(steps, axis=2) / np.isfinite(steps).sum(axis=2)
        weights = np.isfinite(lines) * np.array([1, 2, 1])
        return np.nansum(lines * weights, axis=1) / weights.sum(axis=1) / metres


def _terrain(raster: _Raster, others: Sequence[_Raster], column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Altitude, slope and ground area of some pixels of one window. Other tiles give neighbours it lacks."""
    left, top = column.min() - 1, row.min() - 1
    heights = raster.read(left, top, column.max() + 2, row.max() + 2)
    around = np.lib.stride_tricks.sliding_window_view(heights, (3, 3))[row - top - 1, column - left - 1]
    altitude = around[:, 1, 1].copy()
    pixel, down, across = np.nonzero(np.isnan(around) & np.isfinite(altitude)[:, None, None])
    if others and len(pixel):
        beside = raster.to_degrees(column[pixel] + across - 0.5, row[pixel] + down - 0.5)
        around[pixel, down, across] = _heights(others, *beside)
    # Spacing changes slowly along a row, so that at the middle of the window serves.
    rows = np.arange(top + 1, row.max() + 1) + 0.5
    middle = min(column[0] // WINDOW * WINDOW + WINDOW / 2, raster.width)
    dx, dy = (metres[row - top - 1] for metres in raster.spacing(np.full(len(rows), middle), rows))
    slope = np.degrees(np.arctan(np.hypot(_gradient(around, dx), _gradient(around.swapaxes(1, 2), dy))))
    return np.column_stack([altitude, np.where(np.isnan(altitude), np.nan, slope), dx * dy])


def _reached(
    rasters: Sequence[_Raster], shapes: np.ndarray
) -> Iterator[tuple[_Raster, np.ndarray, list[_Raster], list[_Raster]]]:
    """Each raster that may hold some of the shapes: which, and the rasters beside it that go before and after."""
    places, tiles = shapely.STRtree(shapes), shapely.STRtree([raster.outline for raster in rasters])
    for n, raster in enumerate(rasters):
        if len(near := np.sort(places.query(raster.outline))):
            beside = sorted(tiles.query(raster.outline))
            yield raster, near, [rasters[i] for i in beside if i < n], [rasters[i] for i in beside if i > n]


def _at_points(rasters: Sequence[_Raster], points: np.ndarray) -> np.ndarray:
    longitude, latitude = shapely.get_coordinates(points).T
    found = np.full((len(points), 2), np.nan)
    for raster, near, before, after in _reached(rasters, points):
        lacking = near[np.isnan(found[near, 0])]
        for at, column, row in raster.pixels(longitude[lacking], latitude[lacking]):
            found[lacking[at]] = _terrain(raster, before + after, column, row)[:, :2]
    return found


def _windows(
    raster: _Raster, tree: shapely.STRtree
) -> Iterator[tuple[int, int, tuple[int, int], np.ndarray]]:
    """Each window that touches any shapes: its left, top and opposite corner, and which shapes."""
    lefts = np.arange(0, raster.width, WINDOW)
    rights = np.minimum(lefts + WINDOW, raster.width)
    for top in range(0, raster.height, WINDOW):
        bottom = min(top + WINDOW, raster.height)
        boxes = shapely.box(lefts, top, rights, bottom)
        pairs = tree.query(boxes)
        window, shape = pairs[:, shapely.intersects(tree.geometries[pairs[1]], boxes[pairs[0]])]
        for n in np.unique(window):
            yield int(lefts[n]), top, (int(rights[n]), bottom), np.sort(shape[window == n])


def _covered(raster: _Raster, areas: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For each window: an area's position, a column and a row, for every pixel centre that is in an area."""
    drawn = shapely.transform(areas, raster.to_pixels, interleaved=False)
    shapely.prepare(drawn)
    tree, bounds = shapely.STRtree(drawn), np.floor(shapely.bounds(drawn) + 0.5).astype(int)
    for left, top, corner, near in _windows(raster, tree):
        window = shapely.box(left, top, *corner)
        start, end = np.maximum(bounds[near, :2], (left, top)), np.minimum(bounds[near, 2:], corner)
        wide, high = np.maximum(end - start, 0).T
        which = np.repeat(np.arange(len(near)), wide * high)
        nth = np.arange(len(which)) - (np.cumsum(wide * high) - wide * high)[which]
        column, row = start[which, 0] + nth % wide[which], start[which, 1] + nth // wide[which]
        inside = shapely.covers(drawn[near], window)[which]
        doubt = np.flatnonzero(~inside)
        inside[doubt] = shapely.intersects_xy(
            drawn[near[which[doubt]]], column[doubt] + 0.5, row[doubt] + 0.5
        )
        if inside.any():
            yield near[which[inside]], column[inside], row[inside]


def _over_areas(rasters: Sequence[_Raster], areas: np.ndarray) -> np.ndarray:
    sums, weights = np.zeros((2, len(areas), 2))
    for raster, near, before, after in _reached(rasters, areas):
        for area, column, row in _covered(raster, areas[near]):
            terrain = _terrain(raster, before + after, column, row)
            if before:
                # Where tiles overlap, the ground counts once.
                terrain[np.isfinite(_heights(before, *raster.to_degrees(column + 0.5, row + 0.5)))] = np.nan
            for i in range(2):
                known = np.isfinite(terrain[:, i])
                sums[near, i] += np.bincount(area[known], terrain[known, i] * terrain[known, 2], len(near))
                weights[near, i] += np.bincount(area[known], terrain[known, 2], len(near))
    return sums / np.where(weights > 0, weights, np.nan)


def _open(tile: Tile) -> DatasetReader:
    with reading_raster(tile.path):
        return DatasetReader(str(tile.path), driver=tile.driver)


def sample(tiles: Sequence[Tile], places: gpd.GeoSeries) -> np.ndarray:
    """Altitude in metres and slope in degrees, a row for each place. The finest tile that has data is used.

    A point takes its pixel's values. An area takes the mean of the pixels whose centres it holds, or, if
    there are none, the values of a point inside it.
    """
    shapes = (places.to_crs(WGS84) if places.crs else places).to_numpy()
    found = np.full((len(shapes), 2), np.nan)
    drawn = ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
    with step("Reading heights"), rasterio.Env(GDAL_CACHEMAX=64 * 2**20):
        # A file closes when it leaves the cache, so there can be more tiles than file handles.
        opened = lru_cache(maxsize=16)(_open)
        rasters = [_Raster(tile, opened) for tile in tiles]
        rasters.sort(key=lambda r: round(np.log2(r.spacing(r.width / 2, r.height / 2)[1]) * 4))
        if (areas := drawn & (shapely.get_dimensions(shapes) == 2)).any():
            found[areas] = _over_areas(rasters, shapes[areas])
        rest = drawn & np.isnan(found[:, 0])
        found[rest] = _at_points(rasters, shapely.point_on_surface(shapes[rest]))
    return found
