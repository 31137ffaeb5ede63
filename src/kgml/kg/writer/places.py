"""A `Geography` as GeoSPARQL."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from kgml.kg.vocabulary import GEO, LABEL, LEVEL, SKOS, TYPE, WITHIN
from kgml.kg.writer.blocks import Block, Column, describe, iris, texts
from kgml.kg.writer.names import Names, hashes, keyed

if TYPE_CHECKING:
    from kgml.kg.geography import Geography

_POINTS_AT_ONCE = 500_000


def place_blocks(geography: "Geography", names: Names) -> Iterator[Block]:
    import shapely

    places = geography.places
    subjects = names.terms(places.index, "area")
    shapes = places.geometry.to_numpy()
    drawn = ~shapely.is_missing(shapes)
    outlines = keyed(f"{names.base}geometry/", hashes(subjects.expanded(), "geometry"))
    yield describe(
        subjects,
        {
            TYPE: iris(GEO + "Feature"),
            SKOS + "notation": texts(places["code"]),
            LABEL: texts(places["name"]),
            LEVEL: texts(places["level"]),
            GEO + "hasGeometry": Column(outlines).where(drawn),
        },
    )
    for predicate, pairs in ((WITHIN, geography.parents), (GEO + "sfTouches", geography.neighbours)):
        place, other = (names.terms(pairs[column], "area") for column in pairs)
        yield describe(place, {predicate: other})
    rows = np.flatnonzero(drawn)
    batches = np.cumsum(shapely.get_num_coordinates(shapes[rows])) // _POINTS_AT_ONCE
    for batch in np.split(rows, np.flatnonzero(np.diff(batches)) + 1):
        # The precision counts decimal places; so many leave GEOS to write the shortest exact digits.
        wkt = texts(shapely.to_wkt(shapes[batch], rounding_precision=30), GEO + "wktLiteral")
        yield describe(outlines.take(batch), {TYPE: iris(GEO + "Geometry"), GEO + "asWKT": wkt})
