import gzip
from pathlib import Path

import pandas as pd
import pytest

from kgml.base.errors import DataError
from tests.tabular import opened, squares, told, write

JOBS = pd.DataFrame(
    {"code": ["01", "02", "03", "-"], "name": ["Àird", "Brae", "Cove and Bay", "Dale"], "jobs": 1}
)


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wests(boundaries, cube=JOBS, **options):
    """The western edge of each place, which tells the squares apart."""
    places = opened(cube, boundaries=boundaries, **options).source.geography().places
    return places.geometry.dropna().bounds["minx"].round(6).to_dict()


@pytest.mark.parametrize(
    "columns",
    [
        {"OBJECTID": [1, 2, 3], "key": [3, 1, 2]},
        {"OBJECTID": [1, 2, 3], "title": ["COVE & BAY", "aird", " Brae"]},
        {"rank": [1, 2, 3], "title": ["Cove and Bay", "Aird", "Brae"]},
    ],
)
def test_the_matching_column_is_found(columns):
    assert wests(squares("EPSG:3857", **columns)) == {"03": 0, "01": 1, "02": 2}


def test_every_kind_of_file(tmp_path):
    layer = squares(code=["02", "01"])
    (tmp_path / "b.geojson.gz").write_bytes(gzip.compress(layer.to_json().encode()))
    layer.to_crs("EPSG:27700").to_file("b.gpkg")
    layer.to_file("b.shp.zip")
    layer.to_parquet("b.parquet")
    write(tmp_path, "b.csv", "code,lon,lat\n02,0,50\n01,1,50\n")
    geo = "http://www.opengis.net/ont/geosparql#"
    rows = zip(layer.code, layer.geometry, strict=True)
    write(
        tmp_path,
        "b.ttl",
        "".join(f'<urn:x:{c}> <{geo}hasGeometry> [<{geo}asWKT> "{s}"] .\n' for c, s in rows),
    )
    for name in ("b.geojson.gz", "b.gpkg", "b.shp.zip", "b.parquet", "b.csv", "b.ttl"):
        assert wests(name) == wests(name) == {"02": 0, "01": 1}


def test_the_rows_of_one_area_are_united():
    places = opened(JOBS, boundaries=squares(code=["01", "02", "01"])).source.geography().places
    assert places.geometry["01"].bounds == (0, 50, 3, 51)


def test_a_name_that_two_shapes_have_matches_neither():
    assert wests(squares(ref=["X1", "X2", "X3", "X4"], name=["Aird", "Brae", "Dale", "Dale"])) == {
        "01": 0,
        "02": 1,
    }


def test_aliases_are_listed_filled_in_and_never_overwritten():
    layer = squares(name=["Aird", "Brae", "Cove", "Glen", "Bay"])
    source = opened(JOBS, boundaries=layer).source
    source.geography()
    assert "2 areas have no boundary: Dale, Cove and Bay" in told(source)
    path = Path("boundaries-aliases.csv")
    assert f"--aliases {path}" in told(source)
    assert pd.read_csv(path).set_index("area").suggestion["03"] == "Cove"
    wests(layer)
    assert list(Path().glob("*.csv")) == [path]

    filled = path.read_text("utf-8").replace(",,Cove", ",Cove,").replace("Dale,,", "Dale,glen,") + "3,,Bay\n"
    path.write_text(filled, "utf-8")
    places = opened(JOBS, boundaries=layer, aliases=path).source.geography().places
    assert places.geometry["03"].bounds == (2, 50, 5, 51)
    assert places.geometry["-"].bounds[0] == 3
    wests(layer)
    assert path.read_text("utf-8") == filled
    assert Path("boundaries-aliases-2.csv").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("area,boundary\n03,Coev\n", 'line 2: "Coev" in column "boundary" is no boundary'),
        ("area,boundary\n99,Cove\n", 'line 2: "99" in column "area"'),
        ("a,b\n03,Cove\n", "needs the columns"),
    ],
)
def test_a_wrong_alias_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        wests(squares(name=["Aird", "Cove"]), aliases=write(tmp_path, "a.csv", text))


def test_boundaries_that_match_nothing_are_an_error():
    with pytest.raises(DataError, match=r"No area matches .* --aliases boundaries-aliases.csv"):
        wests(squares(name=["North", "South"]))


def test_beside_sales_they_are_a_level_named_after_the_file():
    squares(ward=["W1", "W2"], name=["Aird", "Brae"]).to_file("wards.geojson")
    sales = pd.DataFrame({"price": [1, 2], "lon": [0.5, 1.5], "lat": 50.5})
    places = opened(sales, boundaries="wards.geojson").source.geography().places
    assert places[places["level"] == "wards"][["code", "name"]].to_numpy().tolist() == [
        ["W1", "Aird"],
        ["W2", "Brae"],
    ]
    with pytest.raises(DataError, match="swapped"):
        wests("wards.geojson", sales.rename(columns={"lon": "lat", "lat": "lon"}))


def test_irish_counties(data):
    cubes = data / "cubes"
    found = opened(cubes / "jsonstat-cso-ie", boundaries=cubes / "geohive-counties" / "county.ttl.gz")
    assert found.source.geography().places.geometry.notna().sum() == 21
    assert "21 areas by name" in told(found.source)
    suggested = pd.read_csv("county-aliases.csv").suggestion
    assert set(suggested) == {"CORK", "GALWAY", "LIMERICK", "WATERFORD", "TIPPERARY"}
