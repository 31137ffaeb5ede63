"""SDMX-CSV, JSON-stat and CSV on the Web."""

import json

import pytest

from kgml.base.errors import DataError
from kgml.kg.vocabulary import MEASURE_TYPE, QB, STATUS, UNIT
from tests.tabular import cube_of, opened, values, write


@pytest.mark.parametrize("name", ["ons-csvw-anxiety", "sdmxcsv-eurostat", "jsonstat-cso-ie"])
def test_published_cubes(data, name):
    cases = json.loads((data / "cubes" / "expected.json").read_text(encoding="utf-8"))
    expected = next(case for case in cases if case["id"] == name)
    cube = cube_of(source=[data / "cubes" / file for file in expected["files"]])
    structure = cube.structure
    area, period = structure.area_dimension, structure.period_dimension
    assert (area, period) == (expected["area_dimension"], expected["period_dimension"])
    found = (len(cube.table), len(cube.codes(area)), len(cube.codes(period)))
    assert found == (expected["observations"], expected["areas"], expected["periods"])
    for spot in expected["spot_values"]:
        where = {d if d in structure.dimensions else MEASURE_TYPE: [code] for d, code in spot["dims"].items()}
        row = cube.select({area: [spot["area"]], **where}).table
        assert row[list(structure.measures)].dropna(axis=1).to_numpy().tolist() == [[spot["value"]]]


SDMX = {
    "codes": "DATAFLOW,REF_AREA,TIME_PERIOD,OBS_VALUE,UNIT_MEASURE,OBS_STATUS\n"
    "X:JOBS(1.0),NA,2020-Q1,5,PS,P\nX:JOBS(1.0),ZA,2020-Q1,NaN,PS,\n",
    "both": "DATAFLOW,REF_AREA: Area,TIME_PERIOD: Time,OBS_VALUE,UNIT_MEASURE: Unit,OBS_STATUS: Status\n"
    "X:JOBS(1.0): Jobs,NA: Namibia,2020-Q1,5,PS: Persons,P: Provisional\n"
    "X:JOBS(1.0): Jobs,ZA: South Africa,2020-Q1,,PS: Persons,\n",
    "names": "STRUCTURE,STRUCTURE_ID,STRUCTURE_NAME,ACTION,REF_AREA,Area,TIME_PERIOD,Time,OBS_VALUE,Value,"
    "UNIT_MEASURE,Unit,OBS_STATUS,Status\n"
    "dataflow,X:JOBS(1.0),Jobs,I,NA,Namibia,2020-Q1,,5,,PS,Persons,P,Provisional\n"
    "dataflow,X:JOBS(1.0),Jobs,I,ZA,South Africa,2020-Q1,,,,PS,Persons,,\n",
}


@pytest.mark.parametrize("form", SDMX)
def test_sdmx_csv(tmp_path, form):
    cube = cube_of("JOBS", source=write(tmp_path, "download.csv", SDMX[form]))
    assert values(cube, "OBS_VALUE") == {("NA", "2020-Q1"): 5}
    assert (cube.codes(UNIT), cube.codes(STATUS), len(cube.table)) == (["PS"], ["P"], 2)
    assert cube.structure.label("NA") == ("NA" if form == "codes" else "Namibia")


def test_sdmx_values_of_different_scales_are_made_alike(tmp_path):
    text = "DATAFLOW,geo,TIME_PERIOD,OBS_VALUE,UNIT_MULT\nX:A(1),AT,2020,2,3\nX:A(1),BE,2020,2,6\n"
    assert values(cube_of(write(tmp_path, "t.csv", text)), "OBS_VALUE", "geo") == {"AT": 2e3, "BE": 2e6}


def jsonstat(**changes):
    return {
        "version": "2.0",
        "class": "dataset",
        "label": "Work",
        "id": ["p", "t", "m"],
        "size": [2, 2, 2],
        "role": {"geo": ["p"], "time": ["t"], "metric": ["m"]},
        "dimension": {
            "p": {"category": {"index": {"B": 1, "A": 0}, "label": {"A": "All"}, "child": {"A": ["B"]}}},
            "t": {"category": {"index": ["2019", "2020"]}},
            "m": {"category": {"label": {"j": "Jobs", "w": "Wage"}, "unit": {"w": {"label": "euro"}}}},
        },
        "value": [0, 1, 2, 3, 4, 5, None, 7],
        "status": {"6": "c"},
    } | changes


def test_jsonstat_runs_fastest_along_its_last_dimension(tmp_path):
    found = opened(write(tmp_path, "t.json", json.dumps(jsonstat())))
    cube = found.source.read(found.target())
    assert values(cube, "w") == {("A", "2019"): 1, ("A", "2020"): 3, ("B", "2019"): 5, ("B", "2020"): 7}
    assert (cube.structure.label("w"), cube.structure.units) == ("Wage", {"w": "euro"})
    assert cube.select({STATUS: ["c"]}).table[["p", "t", MEASURE_TYPE]].to_numpy().tolist() == [
        ["B", "2020", "j"]
    ]
    assert found.source.geography().parents.to_numpy().tolist() == [["B", "A"]]


def test_sparse_jsonstat_in_a_collection(tmp_path):
    items = [jsonstat(value={"5": 9}, status="e"), {"class": "dataset", "href": "http://127.0.0.1:9/other"}]
    cube = cube_of(write(tmp_path, "t.json", json.dumps({"class": "collection", "link": {"item": items}})))
    assert (values(cube, "w"), cube.codes(STATUS)) == ({("B", "2019"): 9}, ["e"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"value": [1, 2]}, 'has 2 of "value"'), ({"size": [2, 4, 1]}, '"size"'), ({"id": ["q"]}, "lacks 'q'")],
)
def test_broken_jsonstat(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        cube_of(write(tmp_path, "t.json", json.dumps(jsonstat(**changes))))


def csvw(null, cube=True):
    columns = [
        {"name": "where", "titles": "Wo", "propertyUrl": "#wo"},
        {"name": "n", "propertyUrl": "#n", "datatype": "decimal", "null": null},
        {"name": "low", "propertyUrl": "#low", "datatype": "decimal"},
    ]
    structure = [
        {"@id": "#c", QB + "dimension": {"@id": "#wo"}, "qb:attribute": [{"@id": "#low"}]},
        {"@id": "#wo", "rdfs:subPropertyOf": {"@id": "sdmx-dimension:refArea"}},
    ]
    described = {"@context": "http://www.w3.org/ns/csvw", "url": "t.csv", "dc:title": "Counts"}
    return json.dumps(described | {"tableSchema": {"columns": columns}, "rdfs:seeAlso": structure * cube})


def test_csvw_metadata_decides_roles_and_nulls_and_is_watched(tmp_path):
    path = write(tmp_path, "t.csv", "Wo,n,low\nA,5,4\nB,-9,1\n")
    metadata = write(tmp_path, "t.csv-metadata.json", csvw("-9"))
    for given in (path, metadata, tmp_path):
        cube = cube_of(given)
        assert values(cube, "n") == {"A": 5}
        assert (cube.structure.title, cube.structure.attributes) == ("Counts", ("low",))
        assert cube.structure.area_dimension == "Wo"
    metadata.write_text(csvw("5", cube=False))
    assert values(cube_of(path), "n") == {"B": -9}


def test_csvw_opens_nothing_outside_its_folder(tmp_path):
    write(tmp_path, "t.csv", "Wo,n,low\nA,5,4\n")
    metadata = write(tmp_path, "inner/m.json", csvw("").replace("t.csv", "../t.csv"))
    with pytest.raises(DataError, match="not beside it"):
        cube_of(metadata)


def test_an_sdmx_code_with_no_label_leaves_the_others_their_codes(tmp_path):
    text = "DATAFLOW,geo,TIME_PERIOD,OBS_VALUE\nX:A(1),AT:Austria,2020,2\nX:A(1),XK,2020,3\n"
    assert values(cube_of(write(tmp_path, "t.csv", text)), "OBS_VALUE", "geo") == {"AT": 2, "XK": 3}
