"""--near: the distance to the nearest place of each file, as a surface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import Geod, Transformer

from kgml.base.errors import DataError, UsageError
from kgml.base.progress import Note
from kgml.kg.geography import WGS84
from kgml.kg.indicator import Indicator
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import DEFAULT_BASE, QUDT
from kgml.loaders.reading import Reading
from kgml.loaders.registry import LOADERS
from kgml.loaders.tables.columns import renamed
from kgml.loaders.tables.points import read_points
from kgml.loaders.tables.read import read_sheets
from kgml.loaders.unpack import stem_of, suffix_of
from kgml.loaders.vector import read_layers


def _nearest_point(shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The nearest through the Earth is the nearest over it."""
    from scipy.spatial import KDTree

    solid = Transformer.from_crs(WGS84, "EPSG:4978", always_xy=True).transform
    places = shapely.get_coordinates(shapes)
    tree, wanted = (np.column_stack(solid(xy[:, 0], xy[:, 1], np.zeros(len(xy)))) for xy in (places, points))
    return places[KDTree(tree).query(wanted)[1]]


def _nearest_on_shape(shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """In a conformal plane at the middle of the shapes, where each is searched as its single segments."""
    west, south, east, north = shapely.total_bounds(shapes)
    plane = f"+proj=stere +lon_0={(west + east) / 2} +lat_0={(south + north) / 2} +ellps=WGS84"
    project = Transformer.from_crs(WGS84, plane, always_xy=True).transform
    parts = shapely.get_parts(shapely.get_parts(shapely.transform(shapes, project, interleaved=False)))
    wanted = shapely.points(*project(*points.T))
    areas, spots = shapely.get_dimensions(parts) == 2, shapely.get_dimensions(parts) == 0
    xy, line = shapely.get_coordinates(
        [*parts[~areas & ~spots], *shapely.get_rings(parts[areas])], return_index=True
    )
    segments = shapely.linestrings(np.stack([xy[:-1], xy[1:]], axis=1)[line[:-1] == line[1:]])
    pieces = np.concatenate([segments, parts[spots]])
    ends = shapely.get_point(
        shapely.shortest_line(wanted, pieces[shapely.STRtree(pieces).nearest(wanted)]), 1
    )
    nearest = np.column_stack(project(shapely.get_x(ends), shapely.get_y(ends), direction="INVERSE"))
    inside = shapely.STRtree(wanted).query(parts[areas], "intersects")[1]
    nearest[inside] = points[inside]
    return nearest


@dataclass(frozen=True, eq=False)
class Distance:
    """A `Surface`: metres over the ellipsoid to the nearest of `shapes`. An area is measured from its centroid."""

    name: str
    shapes: np.ndarray

    @property
    def indicators(self) -> Mapping[str, Indicator]:
        label, scope = f"distance to {self.name}", quote(f"near-{self.name}", safe="")
        measure = f"{DEFAULT_BASE}component/{scope}/{quote(f'distance-to-{self.name}', safe='')}"
        indicator = Indicator(label, f"{DEFAULT_BASE}cube/{scope}", measure, unit=QUDT + "M", unit_label="m")
        return {f"distance-to-{self.name}": indicator}

    def sample(self, places: gpd.GeoSeries) -> pd.DataFrame:
        centres = shapely.centroid((places.to_crs(WGS84) if places.crs else places).to_numpy())
        points, drawn = shapely.get_coordinates(centres, return_index=True)
        metres = np.full(len(places), np.nan)
        if len(points):
            search = _nearest_on_shape if shapely.get_dimensions(self.shapes).any() else _nearest_point
            metres[drawn] = Geod(ellps="WGS84").inv(*points.T, *search(self.shapes, points).T)[2]
        return pd.DataFrame(dict.fromkeys(self.indicators, metres), index=places.index)


def _shapes(path: Path, reading: Reading) -> np.ndarray:
    if suffix_of(path) == ".parquet" or suffix_of(path) not in LOADERS["table"].traits:
        found = [layer.geometry.to_numpy() for layer in read_layers(path, reading).values()]
    else:
        tables = [
            renamed(sheet.table(), reading) for sheet in read_sheets(path, reading.encoding) if sheet.top
        ]
        located = filter(None, (read_points(table, reading.crs) for table in tables))
        found = [np.where(np.isnan(x), None, shapely.points(x, y)) for x, y in located]
    return np.concatenate([np.empty(0, dtype=object), *found])


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    surfaces: dict[str, Distance] = {}
    notes = []
    for path in dict.fromkeys(paths):
        shapes, name = _shapes(path, reading), stem_of(path)
        drawn = ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
        if not drawn.any():
            raise DataError(
                f"{path} has no places. Give --near shapes, or a table with longitude and latitude."
            )
        if name in surfaces:
            raise UsageError(f'Two files of --near are called "{name}", which names the feature. Rename one.')
        surfaces[name] = Distance(name, shapes[drawn])
        lacking = f"; {(~drawn).sum():,} rows have no coordinates" if not drawn.all() else ""
        notes.append(Note("near", f"metres to the nearest of {drawn.sum():,} places in {path.name}{lacking}"))
    return Holdings(remarks=tuple(notes), fields=tuple(surfaces.values()))
