"""A small cube for tests of remote sources, and what it means for two sources to be equal."""

import pandas as pd
from geopandas.testing import assert_geodataframe_equal

EX = "http://example.org/"
PREFIXES = """
@prefix : <http://example.org/> . @prefix qb: <http://purl.org/linked-data/cube#> .
@prefix dim: <http://purl.org/linked-data/sdmx/2009/dimension#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix geo: <http://www.opengis.net/ont/geosparql#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix year: <http://reference.data.gov.uk/id/year/> .
"""
YEARS = (2014, 2015)


def rent(area, year):
    """Doubles that need all 17 digits."""
    return 300_000 + (area + 1) / 7 + year / 3


def rents(areas=60, name="rents", prefix="Z", blank=False):
    """Turtle, less its prefixes, for a cube of rents by area and year, with code lists and blank geometries."""
    zones = [f":{prefix}{area:03}" for area in range(areas)]
    lines = [
        f':{name} a qb:DataSet ; rdfs:label "{name.title()}"@en ; qb:structure [ qb:component',
        f"[ qb:dimension dim:refArea ; qb:codeList :{name}-areas ],",
        "[ qb:dimension dim:refPeriod ; qb:codeList :years ], [ qb:measure :rent ] ] .",
        f":{name}-areas skos:member {', '.join(zones)} . :years skos:member year:2013, year:2014, year:2015 .",
    ]
    for area, zone in enumerate(zones):
        x, y = area % 10, area // 10
        ring = f"{x} {y}, {x + 1} {y}, {x + 1} {y + 1}, {x} {y + 1}, {x} {y}"
        lines.append(
            f'{zone} rdfs:label "Zone {area}" ; geo:hasGeometry [ geo:asWKT "POLYGON (({ring}))" ] .'
        )
        for year in YEARS:
            subject = "[]" if blank else f":{name}-{area}-{year}"
            said = f"dim:refArea {zone} ; dim:refPeriod year:{year} ; :rent {rent(area, year)!r}e0"
            lines.append(f"{subject} qb:dataSet :{name} ; {said} .")
    return "\n".join(lines) + "\n"


def rows(cube):
    table = cube.table.astype({name: "str" for name in cube.table if cube.table[name].dtype == "category"})
    return table[sorted(table)].sort_values(sorted(table), ignore_index=True)


def assert_same_cube(found, expected):
    assert found.structure == expected.structure
    pd.testing.assert_frame_equal(rows(found), rows(expected), check_exact=True)


def assert_same_places(found, expected):
    assert_geodataframe_equal(found.places, expected.places)
    pd.testing.assert_frame_equal(found.parents, expected.parents)
    pd.testing.assert_frame_equal(found.neighbours, expected.neighbours)
