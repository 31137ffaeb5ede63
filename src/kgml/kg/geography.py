"""Places, which cubes share and mostly do not publish themselves."""

from collections.abc import Sequence
from dataclasses import dataclass

import geopandas as gpd
import pandas as pd

WGS84 = "EPSG:4326"


def _pairs(table: pd.DataFrame | None, other: str) -> pd.DataFrame:
    columns = ["place", other]
    table = pd.DataFrame(columns=columns) if table is None else table[columns]
    return table.astype("str").drop_duplicates().sort_values(columns, ignore_index=True)


@dataclass(frozen=True, eq=False)
class Geography:
    """Areas, grid cells and sites. Build one with `Geography.of`."""

    places: gpd.GeoDataFrame
    """Indexed by the term that cubes use. Columns code, name, level and geometry (longitude and
    latitude); any may be missing. A level is a short name, such as "data-zones-2011"."""
    parents: pd.DataFrame
    """Columns place and parent: each place that contains it, at any level."""
    neighbours: pd.DataFrame
    """Columns place and neighbour, where the source declares them."""

    @classmethod
    def of(
        cls,
        places: pd.DataFrame | None = None,
        parents: pd.DataFrame | None = None,
        neighbours: pd.DataFrame | None = None,
    ) -> "Geography":
        """Fill in absent columns and sort. A GeoDataFrame is reprojected; bare shapes are taken as WGS 84."""
        places = pd.DataFrame() if places is None else places
        if isinstance(places, gpd.GeoDataFrame) and places.crs is not None:
            shapes = places.geometry.to_crs(WGS84).to_numpy()
        else:
            shapes = places["geometry"].to_numpy() if "geometry" in places else [None] * len(places)
        text = pd.DataFrame(places).reindex(columns=["code", "name", "level"]).astype("str")
        text.index = text.index.astype("str").rename("place")
        table = gpd.GeoDataFrame(text, geometry=gpd.array.from_shapely(shapes, crs=WGS84))
        return cls(table.sort_index(), _pairs(parents, "parent"), _pairs(neighbours, "neighbour"))

    @classmethod
    def union(cls, parts: Sequence["Geography"]) -> "Geography":
        """Every place of every part. For each column, the first part that knows it wins."""
        if len(parts) <= 1:
            return parts[0] if parts else cls.of()
        places = pd.concat([part.places for part in parts])
        if places.index.has_duplicates:
            shapes = places.geometry.dropna()
            places = pd.DataFrame(places.drop(columns="geometry")).groupby(level=0).first()
            places["geometry"] = shapes[~shapes.index.duplicated()].reindex(places.index)
        return cls.of(places, pd.concat([p.parents for p in parts]), pd.concat([p.neighbours for p in parts]))

    def __repr__(self) -> str:
        return (
            f"<Geography: {len(self.places):,} places, {self.places.geometry.notna().sum():,} with geometry>"
        )
