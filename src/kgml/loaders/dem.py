"""Elevation rasters, as one surface of altitude and slope."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import pandas as pd

from kgml.base.errors import DataError, UsageError
from kgml.base.progress import Note
from kgml.kg.indicator import Indicator
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import DEFAULT_BASE, QUDT
from kgml.loaders.heights import Tile, reading_raster, sample
from kgml.loaders.reading import Reading

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

# GDAL's drivers for formats that hold their own pixels. Others, such as VRT and WMS, name files or servers.
_DRIVERS = [
    *("GTiff", "HFA", "AAIGrid", "GRASSASCIIGrid", "SRTMHGT", "USGSDEM", "DTED", "EHdr", "ENVI", "GSAG"),
    *("GSBG", "GS7BG", "SAGA", "RST", "BT", "HF2", "ZMap", "GPKG", "JP2OpenJPEG", "netCDF", "PCRaster"),
]
_POINTERS = (
    b"<VRTDataset",
    b"<GDAL_WMS",
    b"<GDAL_WMTS",
    b"<WCS_GDAL",
    b"<GDALTileIndexDataset",
    b"<MRF_META",
)
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIDECARS = (".ovr", ".msk", ".aux", ".rrd", ".hdr", ".prj", ".stx")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def _points_elsewhere(path: Path) -> bool:
    return any(mark in _start(path) for mark in _POINTERS)


def _open(path: Path) -> "DatasetReader":
    from rasterio import Env
    from rasterio.errors import NotGeoreferencedWarning
    from rasterio.io import DatasetReader

    with reading_raster(path), Env(), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return DatasetReader(
            str(path.resolve()), driver=["XYZ"] if path.suffix.lower() == ".xyz" else _DRIVERS
        )


def claims(path: Path, reading: Reading) -> bool:
    if path.suffix.lower() in _SIDECARS:
        return False
    if _points_elsewhere(path) or _start(path).startswith(_TIFF):
        return True
    try:
        _open(path).close()
    except DataError:
        return False
    return True


def _tile(path: Path, crs: str | None) -> Tile:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    # GDAL opens a mask beside the raster in whatever format it has.
    masks = [
        p for p in path.resolve().parent.iterdir() if p.name.lower() == f"{path.resolve().name.lower()}.msk"
    ]
    for file in [path] * _points_elsewhere(path) + [m for m in masks if not _start(m).startswith(_TIFF)]:
        raise DataError(f"{file} points to other files or servers, which are not followed. Give the tiles.")
    with _open(path) as raster:
        if raster.count != 1:
            raise DataError(
                f"{path} has {raster.count} bands, and a DEM has one. Give the band of heights alone."
            )
        if raster.transform.is_identity or raster.transform.is_degenerate:
            raise DataError(f"{path} does not say where its pixels are. Keep its world file beside it.")
        stated = raster.crs.to_wkt() if raster.crs else None
        try:
            system = CRS(stated if stated and not CRS(stated).is_engineering else crs or "")
        except CRSError:
            advice = "Keep its .prj file beside it, or give a known one, as in --crs EPSG:5179."
            raise UsageError(f"{path} states no coordinate system. {advice}") from None
        if system.is_geographic and max(abs(raster.bounds.top), abs(raster.bounds.bottom)) > 91:
            raise UsageError(
                f"The coordinates of {path} are not degrees, as {system.name} says. Check --crs."
            )
        return Tile(path.resolve(), raster.driver, system.to_wkt())


@dataclass(frozen=True)
class Terrain:
    """A `Surface`. It holds no pixels: each call of `sample` reads the windows that it needs."""

    tiles: tuple[Tile, ...]

    @property
    def indicators(self) -> Mapping[str, Indicator]:
        cube, measures = f"{DEFAULT_BASE}cube/terrain", f"{DEFAULT_BASE}component/terrain/"
        return {
            name: Indicator(name, cube, measures + name, unit=QUDT + unit, unit_label=label)
            for name, unit, label in (("altitude", "M", "m"), ("slope", "DEG", "degrees"))
        }

    def sample(self, places: gpd.GeoSeries) -> pd.DataFrame:
        return pd.DataFrame(sample(self.tiles, places), index=places.index, columns=list(self.indicators))


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    tiles = tuple(_tile(path, reading.crs) for path in sorted(paths))
    what = tiles[0].path.name if len(tiles) == 1 else f"{len(tiles):,} tiles"
    return Holdings(remarks=(Note("terrain", f"altitude and slope from {what}"),), fields=(Terrain(tiles),))
