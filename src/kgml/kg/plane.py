"""From longitude and latitude to metres on a local plane, and back to distances on the globe."""

from functools import lru_cache

import numpy as np
import shapely
from pyproj import Geod, Transformer

from kgml.kg.geography import WGS84

EARTH_RADIUS_M = 6_371_009.0
# Within this distance of its centre, the local plane is true to 0.1%.
FLAT_RADIUS_M = 500_000.0


def centres(shapes: np.ndarray) -> np.ndarray:
    """Longitude and latitude of each centroid; of the largest part, for a shape cut by the date line."""
    points = shapely.centroid(shapes)
    west, _, east, _ = shapely.bounds(shapes).T
    for cut in np.flatnonzero(east - west > 180):
        parts = shapely.get_parts(shapes[cut])
        points[cut] = parts[shapely.area(parts).argmax()].centroid
    return shapely.bounds(points)[:, :2]


def on_sphere(degrees: np.ndarray) -> np.ndarray:
    """Three coordinates in metres, whose straight-line distances rank as those on the globe do."""
    lon, lat = np.radians(degrees).T
    return EARTH_RADIUS_M * np.column_stack(
        [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    )


def local_crs(degrees: np.ndarray) -> str:
    """An azimuthal equidistant projection about the middle of the points."""
    x, y, z = np.nanmean(on_sphere(degrees), axis=0)
    lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return f"+proj=aeqd +lat_0={lat:.1f} +lon_0={lon:.1f} +datum=WGS84 +units=m"


@lru_cache(maxsize=16)
def _transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def to_plane(degrees: np.ndarray, crs: str) -> np.ndarray:
    return _moved(degrees, _transformer(WGS84, crs))


def to_degrees(xy: np.ndarray, crs: str) -> np.ndarray:
    return _moved(xy, _transformer(crs, WGS84))


def _moved(points: np.ndarray, transformer: Transformer) -> np.ndarray:
    moved = np.column_stack(transformer.transform(points[:, 0].tolist(), points[:, 1].tolist()))
    return np.where(np.isfinite(moved), moved, np.nan)


def is_flat(xy: np.ndarray) -> bool:
    """Whether distances between these points may be measured on the plane."""
    placed = xy[~np.isnan(xy[:, 0])]
    return not len(placed) or bool(np.hypot(*(placed - placed.mean(axis=0)).T).max() <= FLAT_RADIUS_M)


def geodesic_m(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Distances on the ellipsoid between rows of longitude and latitude."""
    ends = (*a.T, *b.T) if len(a) > 1 else (*a.T.tolist(), *b.T.tolist())
    return np.asarray(Geod(ellps="WGS84").inv(*ends)[2], dtype=float)
