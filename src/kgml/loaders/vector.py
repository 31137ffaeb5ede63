"""Layers of shapes with attributes: whatever GeoPandas reads."""

import os
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from kgml.base.errors import DataError
from kgml.kg.source import Holdings
from kgml.loaders import unpack
from kgml.loaders.merge import merge_holdings
from kgml.loaders.reading import Reading
from kgml.loaders.tables.points import in_degrees

# These formats are lists of other files or services, which GDAL would fetch.
_POINTERS = (b"<ogrvrt", b"<ogrwfs", b"wfs_capabilities", b"gdal_streamed_alg")
_GEOMETRY = rb'"geometry"\s*:\s*\{'


def dissolved(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """One shape for each value of the index: the union of its rows."""
    several = shapes.index.duplicated(keep=False)
    if not several.any():
        return shapes
    united = shapes[several].make_valid().groupby(level=0).agg(shapely.union_all)
    return gpd.GeoSeries(pd.concat([shapes[~several], gpd.GeoSeries(united, crs=shapes.crs)]))


@contextmanager
def _offline() -> Iterator[None]:
    """GDAL follows links in many formats, and has no switch for it. Given a proxy of no known kind, it cannot."""
    import pyogrio

    before = {name: pyogrio.get_gdal_config_option(name) for name in ("GDAL_HTTP_PROXY", "GDAL_HTTPS_PROXY")}
    exempt = {name: os.environ.pop(name) for name in ("no_proxy", "NO_PROXY") if name in os.environ}
    pyogrio.set_gdal_config_options(dict.fromkeys(before, "offline://kgml"))
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options(before)
        os.environ.update(exempt)


def read_layers(path: Path, reading: Reading) -> dict[str, gpd.GeoDataFrame]:
    """Each layer that has shapes, in longitude and latitude, by the file's name or, of several, its own."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    suffix, stem = unpack.suffix_of(path), unpack.stem_of(path)
    if suffix == ".parquet":
        from kgml.loaders.tables.files import read_parquet

        frame = read_parquet(path)
        if not isinstance(frame, gpd.GeoDataFrame):
            raise DataError(f"{path} has no geometry. Save it as GeoParquet.")
        return {stem: in_degrees(frame, str(path), reading.crs)}
    content: Path | bytes = path.resolve()
    if path.is_file():
        unpack.check_archive(path, path)
        if any(pointer in unpack.read_bytes(path, 4096).lower() for pointer in _POINTERS):
            raise DataError(f"{path} only points to other data, and kgml does not follow it. Give that data.")
    if suffix in (".geojson", ".json", ".topojson"):
        content = unpack.decoded(unpack.read_bytes(path), path, reading.encoding).lstrip().encode()
        if not content.startswith(b"{") or re.search(
            rb'(?i)"crs"\s*:\s*\{.{0,200}?"(link|url)"', content, re.DOTALL
        ):
            raise DataError(f'{path} is not GeoJSON, or its "crs" is a link. Save it again as plain GeoJSON.')
    elif path.suffix.lower() == ".gz":
        content = unpack.read_bytes(path)
    options = {"encoding": reading.encoding} if reading.encoding and suffix in (".shp", ".zip") else {}
    options |= {"DOWNLOAD_SCHEMA": "NO", "WRITE_GFS": "NO"} if suffix == ".gml" else {}
    try:
        with _offline(), warnings.catch_warnings(action="ignore"):
            single = suffix in (".geojson", ".gml")
            names = [None] if single else [name for name, kind in pyogrio.list_layers(content) if kind]
            layers = {name: pyogrio.read_dataframe(content, layer=name, **options) for name in names}
    except (DataSourceError, DataLayerError, UnicodeError, ValueError) as error:
        reason = str(error).split("; It might help")[0]
        raise DataError(f"{path} is not a layer of shapes that can be read: {reason}") from None
    # GDAL passes over a malformed feature without a word.
    if suffix == ".geojson" and (written := len(re.findall(_GEOMETRY, bytes(content)))) > len(layers[None]):
        raise DataError(
            f'{path} has {written:,} shapes, but only {len(layers[None]):,} are of "type": "Feature".'
        )
    return {
        (stem if len(layers) == 1 else str(name)): in_degrees(layer, str(path), reading.crs)
        for name, layer in layers.items()
    }


def claims(path: Path, reading: Reading) -> bool:
    suffix = unpack.suffix_of(path)
    if suffix == ".zip":
        if not zipfile.is_zipfile(path):
            return False
        with zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith(".shp") for name in archive.namelist())
    return (
        suffix != ".json"
        or re.search(rb'"(Feature|FeatureCollection|Topology)"', unpack.read_bytes(path, unpack.HEAD))
        is not None
    )


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    from kgml.loaders.tables.files import load_frame

    layers = [(path, *named) for path in paths for named in read_layers(path, reading).items()]
    return merge_holdings([load_frame(layer, reading, name, str(path)) for path, name, layer in layers])
