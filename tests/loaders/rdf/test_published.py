"""Cubes by other publishers, read with no option."""

import json

import pandas as pd
import pytest

import kgml
from kgml.kg.vocabulary import REF_AREA, REF_PERIOD
from kgml.loaders.rdf.files import load
from kgml.loaders.reading import Reading

CUBES = [
    *("w3c-life-expectancy", "aragon-dwellings", "aragon-cooling", "aragon-protected", "dclg-dwellings"),
    *("eurostat-270a-population", "table2qb-regional-trade", "serbia-gva", "webindex-digital-content"),
    *("openbudgets-aragon", "cubelink-kita"),
]


def published(data, name):
    expected = next(e for e in json.loads((data / "cubes/expected.json").read_text()) if e["id"] == name)
    return expected, load([data / "cubes" / file for file in expected["files"]], Reading())


@pytest.mark.parametrize("name", CUBES)
def test_counts_dimensions_and_spot_values(data, name):
    expected, held = published(data, name)
    cube = held.read(expected["dataset"])
    area, period = cube.structure.area_dimension, cube.structure.period_dimension
    found = (len(cube.table), area, len(cube.codes(area)), period, len(cube.codes(period)))
    keys = ("observations", "area_dimension", "areas", "period_dimension", "periods")
    assert found == tuple(expected[key] for key in keys)
    for spot in expected["spot_values"]:
        where = {dimension: [code] for dimension, code in spot["dims"].items()}
        cell = cube.select(where | ({area: [spot["area"]]} if area else {}))
        assert cell.values(spot["measure"])[spot["measure"]].tolist() == [spot["value"]]


@pytest.mark.parametrize(("name", "drawn"), [("webindex-digital-content", 138), ("cubelink-kita", 16)])
def test_their_areas_have_geometry(data, name, drawn):
    expected, held = published(data, name)
    areas = held.read(expected["dataset"]).codes(expected["area_dimension"])
    assert held.places.places.geometry[areas].notna().sum() == drawn


def test_the_portals_own_cube(data):
    (cube,) = load(sorted((data / "scotland/portal-rdf").iterdir()), Reading()).cubes
    structure = cube.structure
    assert (len(cube.table), structure.area_dimension, structure.period_dimension) == (
        152,
        REF_AREA,
        REF_PERIOD,
    )
    assert (structure.title, len(cube.codes(REF_AREA))) == ("Healthy Life Expectancy", 1)
    where = {"gender": "female", "confidenceInterval": "all"}
    assert kgml.pull(source=data / "scotland/portal-rdf", period="1980", where=where).value.tolist() == [65.9]


def test_prices_equal_the_table_that_they_were_made_from(data, dundee):
    pulled = kgml.pull("house-sales-prices", source=dundee("nq"), measure="median")
    prices = pulled.set_index(pulled.area.astype("str").str[-9:]).value
    table = pd.read_csv(data / "scotland/tables/house_prices.csv.gz").query("year == 2015").set_index("area")
    assert len(prices) > 190
    assert prices.to_dict() == table["median"][prices.index].to_dict()
