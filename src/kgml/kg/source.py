"""What the projector asks of a source, and the source that simply holds everything."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import geopandas as gpd
import pandas as pd

from kgml.base.progress import Note
from kgml.kg.cube import Cube, Slice, Structure
from kgml.kg.geography import Geography
from kgml.kg.indicator import Indicator


@dataclass(frozen=True)
class Origin:
    """A file or endpoint that was read: its path or URL, a hash of the content, and when it was fetched."""

    location: str
    digest: str | None = None
    fetched: str | None = None


class Surface(Protocol):
    """Something with a value everywhere: a DEM, or the distance to the nearest station."""

    @property
    def indicators(self) -> Mapping[str, Indicator]:
        """By the name of each column that `sample` gives."""

    def sample(self, places: gpd.GeoSeries) -> pd.DataFrame:
        """Values at points or over polygons, with the index of `places`. NaN where there is none."""


class Source(Protocol):
    """Cubes and places. Only `read` and `geography` may be slow: an endpoint fetches what they ask for."""

    def titles(self) -> Mapping[str, str]:
        """The title of every cube, by IRI."""

    def structure(self, cube: str) -> Structure: ...

    def periods(self, cube: str) -> Sequence[str]:
        """The codes of the period dimension that observations use, in no order."""

    def covering(self, places: Collection[str]) -> Sequence[str]:
        """The cubes that may have values for these places. It can list too many, never too few."""

    def read(self, cube: str, where: Slice | None = None) -> Cube:
        """Every observation of the slice, or an error."""

    def geography(self) -> Geography: ...

    def surfaces(self) -> Sequence[Surface]: ...

    def origins(self) -> Sequence[Origin]:
        """What has been read so far."""

    def notes(self) -> Sequence[Note]:
        """What was decided or left out while reading, so far."""


@dataclass(frozen=True, eq=False)
class Holdings:
    """A `Source` in memory: what a file loader gives."""

    cubes: tuple[Cube, ...] = ()
    places: Geography = field(default_factory=Geography.of)
    remarks: tuple[Note, ...] = ()
    inputs: tuple[Origin, ...] = ()
    fields: tuple[Surface, ...] = ()

    def titles(self) -> Mapping[str, str]:
        return {cube.structure.iri: cube.structure.title for cube in self.cubes}

    def structure(self, cube: str) -> Structure:
        return self.read(cube).structure

    def periods(self, cube: str) -> Sequence[str]:
        return self.read(cube).codes(self.structure(cube).period_dimension)

    def covering(self, places: Collection[str]) -> Sequence[str]:
        return list(self.titles())

    def read(self, cube: str, where: Slice | None = None) -> Cube:
        return {held.structure.iri: held for held in self.cubes}[cube].select(where or {})

    def geography(self) -> Geography:
        return self.places

    def surfaces(self) -> Sequence[Surface]:
        return self.fields

    def origins(self) -> Sequence[Origin]:
        return self.inputs

    def notes(self) -> Sequence[Note]:
        return self.remarks
