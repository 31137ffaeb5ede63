"""Small tables written from scratch, and what they load as."""

from pathlib import Path

import geopandas as gpd
import shapely

from kgml.kg.vocabulary import MEASURE_TYPE
from kgml.loaders.reading import Reading
from kgml.loaders.sources import open_sources


def write(folder: Path, name: str, text: str, encoding="utf-8") -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def opened(cube=None, **options):
    return open_sources(Reading.parse({"cube": cube, **options}))


def cube_of(cube=None, **options):
    found = opened(cube, **options)
    return found.source.read(found.target())


def values(cube, measure, *keys):
    """The measure's values by their codes, which are by default those of every dimension."""
    rows = cube.values(measure).dropna(subset=measure)
    keys = list(keys or (d for d in cube.structure.dimensions if d != MEASURE_TYPE))
    assert not rows.duplicated(keys).any()
    return rows.set_index(keys)[measure].to_dict()


def told(source):
    return " | ".join(f"{note.topic}: {note.text} {note.flag}" for note in source.notes())


def squares(crs="EPSG:4326", **columns):
    """A row of unit squares, from longitude 0, with these attributes."""
    count = len(next(iter(columns.values())))
    shapes = [shapely.box(n, 50, n + 1, 51) for n in range(count)]
    return gpd.GeoDataFrame(columns, geometry=shapes, crs="EPSG:4326").to_crs(crs)
