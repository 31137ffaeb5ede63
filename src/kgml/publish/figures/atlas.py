"""The sites on a flat sheet, in whole numbers."""

from dataclasses import dataclass

import numpy as np
import shapely

from kgml.kg.graph import GeoGraph
from kgml.kg.plane import centres
from kgml.publish.figures.style import Spec

# The longer side of the sheet: about 3 m to a unit for a country the size of Scotland.
SIDE = 2**18
MOST_POINTS = 400_000


def _mercator(degrees: np.ndarray, *, wrapped: bool) -> np.ndarray:
    """In radians, with y running south."""
    lon, lat = degrees[:, 0] % 360 if wrapped else degrees[:, 0], degrees[:, 1].clip(-80, 80)
    return np.column_stack([np.radians(lon), -np.arcsinh(np.tan(np.radians(lat)))])


def _lighter(shapes: np.ndarray) -> np.ndarray:
    """Each shape loses detail in proportion to its size, so small areas keep theirs when zoomed to."""
    size = np.sqrt(shapely.area(shapes))
    for share in (1 / 200, 1 / 50, 1 / 12):
        if shapely.get_num_coordinates(shapes).sum() <= MOST_POINTS:
            break
        simple = shapely.simplify(shapes, size * share, preserve_topology=False)
        shapes = np.where(shapely.is_empty(simple), shapes, simple)
    return shapes


@dataclass(frozen=True, eq=False)
class Atlas:
    """On Mercator's projection. A site has rings if it is an area, and else is a dot."""

    centres: np.ndarray
    """x and y of each site; NaN where it has no geometry."""
    points: np.ndarray
    """x and y of every ring's points, ring after ring."""
    ring_sizes: np.ndarray
    ring_sites: np.ndarray
    box: tuple[float, ...] = (0, 0, 1, 1)
    top: float = 0.0
    unit: float = 1.0
    """The sheet's top edge and one of its units, in radians."""

    @classmethod
    def of(cls, graph: GeoGraph) -> "Atlas":
        shapes = np.asarray(graph.sites.geometry.array)
        placed = np.flatnonzero(~shapely.is_missing(shapes) & ~shapely.is_empty(shapes))
        middle = np.full((len(shapes), 2), np.nan)
        if not len(placed):
            return cls(middle, np.zeros((0, 2), int), np.zeros(0, int), np.zeros(0, int))
        middle[placed] = centres(shapes[placed])
        areas = placed[shapely.get_dimensions(shapes[placed]) == 2]
        parts, owner = shapely.get_parts(_lighter(shapes[areas]), return_index=True)
        rings, part = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
        degrees = np.concatenate([middle, shapely.get_coordinates(rings)])
        lon = degrees[~np.isnan(degrees[:, 0]), 0]
        flat = _mercator(degrees, wrapped=np.ptp(lon % 360) + 90 < np.ptp(lon))
        low, high = np.nanmin(flat, axis=0), np.nanmax(flat, axis=0)
        unit = max((high - low).max(), 1e-5) / SIDE
        sheet, (width, height) = ((flat - low) / unit).round(), ((high - low) / unit).round().tolist()
        box = (-SIDE / 50, -SIDE / 50, width + SIDE / 50, height + SIDE / 50)
        outlines = sheet[len(shapes) :].astype(int), shapely.get_num_coordinates(rings), areas[owner[part]]
        return cls(sheet[: len(shapes)], *outlines, box, float(low[1]), float(unit))

    @property
    def placed(self) -> bool:
        return not np.isnan(self.centres).all()

    @property
    def dot_radius(self) -> float:
        """In pixels, with the whole sheet in view."""
        return float(np.clip(120 / np.sqrt(len(self.centres)), 1.2, 6))

    def shapes(self) -> list[Spec]:
        """Each placed site as a GeoJSON feature, whose id is its position."""
        rings: dict[int, list[list[int]]] = {}
        ends = self.ring_sizes.cumsum()
        for site, start, end in zip(self.ring_sites.tolist(), ends - self.ring_sizes, ends, strict=True):
            rings.setdefault(site, []).append(self.points[start:end].tolist())
        return [
            {"type": "Feature", "id": site, "x": x, "y": y}
            | {"geometry": {"type": "Polygon", "coordinates": rings[site]} if site in rings else None}
            for site, (x, y) in enumerate(self.centres.tolist())
            if not np.isnan(x)
        ]
