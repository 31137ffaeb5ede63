import hashlib
import os

import pandas as pd
import pyoxigraph
import pytest
import rdflib
import shapely

from kgml.base.errors import DataError, UsageError
from kgml.kg.vocabulary import REF_AREA, REF_PERIOD
from kgml.loaders.cache import cache_folder
from kgml.loaders.examples import example_file
from kgml.loaders.joined import Joined
from kgml.loaders.tables import files as tables
from tests.tabular import cube_of, opened, squares, told, values, write

JOBS = "zone,year,jobs\nA,2019,1\nB,2019,2\n"


@pytest.fixture
def loads(monkeypatch):
    """A list that grows each time that the table loader really runs."""
    calls, load = [], tables.load
    monkeypatch.setattr(tables, "load", lambda *arguments: calls.append(1) or load(*arguments))
    return calls


def test_a_folder_passes_over_what_a_named_file_may_not(tmp_path):
    write(tmp_path, "deep/jobs.csv", JOBS)
    write(tmp_path, "README.txt", "These are jobs, by zone.\nAsk the office.\n")
    other = write(tmp_path, "notes.pdf", "%PDF-1.4")
    write(tmp_path, ".hidden/old.csv", JOBS)
    found = opened(source=tmp_path)
    assert list(found.source.titles().values()) == ["jobs"]
    assert "Passed over: README.txt, notes.pdf" in told(found.source)
    with pytest.raises(DataError, match="none of the kinds of file"):
        opened(source=other)


def test_a_cube_by_iri_name_or_file(tmp_path):
    jobs, _ = write(tmp_path, "jobs.csv", JOBS), write(tmp_path, "homes.csv", JOBS)
    iri = opened(jobs).cube
    assert {opened(name, source=tmp_path).cube for name in (iri, "JOBS", jobs)} == {iri}
    with pytest.raises(UsageError, match="Did you mean: jobs"):
        opened("jbos", source=tmp_path)
    with pytest.raises(UsageError, match=r"Did you mean: .*jobs\.csv"):
        opened(tmp_path / "job.csv")
    with pytest.raises(UsageError, match=r"--cube homes \(or jobs\)"):
        opened(source=tmp_path).target()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--source"),
        ({"cube": "jobs" * 100}, "--source"),
        ({"source": 3}, "type int is not a source"),
        ({"cube": "example:georgie"}, "example:georgia"),
    ],
)
def test_calls_that_name_no_data(options, message):
    with pytest.raises(UsageError, match=message):
        opened(**options)


def test_parts_of_a_cube_are_merged_without_doubling(tmp_path):
    write(tmp_path, "a/jobs.csv", JOBS)
    write(tmp_path, "b/jobs.csv", "zone,year,jobs,pay\nB,2019,2,8\nB,2020,3,9\n")
    cube = cube_of(source=tmp_path)
    assert values(cube, "jobs") == {("A", "2019"): 1, ("B", "2019"): 2, ("B", "2020"): 3}
    assert (len(cube.table), values(cube, "pay")["B", "2019"]) == (3, 8)
    write(tmp_path, "c/jobs.csv", "zone,year,jobs\nA,2019,5\n")
    assert sorted(cube_of(source=tmp_path).select({"zone": ["A"]}).table["jobs"]) == [1, 5]
    write(tmp_path, "d/jobs.csv", "zone,jobs\nA,5\n")
    with pytest.raises(DataError, match="one by zone, year and one by zone"):
        opened(source=tmp_path)


def test_the_cache_serves_until_something_changes(tmp_path, loads):
    path = write(tmp_path, "jobs.csv", JOBS)
    assert values(cube_of(path), "jobs") == values(cube_of(path, offline=True), "jobs")
    assert len(loads) == 1
    before = path.stat()
    path.write_text(JOBS.replace(",2\n", ",7\n"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert values(cube_of(path), "jobs")["B", "2019"] == 7
    assert cube_of(path, column="jobs=posts").structure.measures == ("posts",)
    opened(path, refresh=True)
    for entry in cache_folder().glob("*.zip"):
        entry.write_bytes(entry.read_bytes()[:50])
    (origin,) = opened(path).source.origins()
    assert (len(loads), origin.digest) == (5, hashlib.sha256(path.read_bytes()).hexdigest())


def test_the_cache_watches_the_parts_of_a_shapefile(tmp_path):
    for name, jobs in (("l", [1, 2]), ("other/l", [3, 4])):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        squares(code=["A", "B"], jobs=jobs).to_file(tmp_path / f"{name}.shp")
    assert values(cube_of(tmp_path / "l.shp"), "jobs") == {"A": 1, "B": 2}
    (tmp_path / "other/l.dbf").replace(tmp_path / "l.dbf")
    assert values(cube_of(tmp_path / "l.shp"), "jobs") == {"A": 3, "B": 4}


@pytest.mark.parametrize("codes", [[13001, 13003], ["appling", "ATKINSON"]])
def test_bare_codes_and_names_join_the_iris_of_other_sources(codes):
    found = opened(pd.DataFrame({"county": codes, "jobs": [1, 2]}), source="example:georgia")
    areas = values(found.source.read(found.target()), "jobs")
    places = found.source.geography().places
    assert places.loc[list(areas), "name"].tolist() == ["Appling", "Atkinson"]
    assert (len(places), found.defaults) == (159, {})
    assert len(found.source.read(found.target(), {"county": list(areas)[:1]}).table) == 1


def test_numbers_that_agree_by_chance_are_not_joined():
    frame = pd.DataFrame({"county": [13001, 70, 80, 90, 95], "jobs": 1})
    assert "13001" in cube_of(frame, source="example:georgia").codes("county")


def test_a_remote_source_joins_too():
    held = opened(pd.DataFrame({"county": [13001, 13003], "jobs": [1, 2]})).source.held
    remote = opened("example:georgia").source.held
    source = Joined(held, [remote])
    table, georgia = source.titles()
    assert set(source.read(table).codes("county")) < set(source.read(georgia).codes(REF_AREA))


def test_graphs_in_memory_are_sources():
    path = example_file("georgia")
    store = pyoxigraph.Store()
    store.load(path=path)
    expected = cube_of(path)
    target = expected.structure.default_measure
    for graph in (store, rdflib.Graph().parse(path)):
        assert values(cube_of(graph), target) == values(expected, target)


def test_georgia():
    found = opened("example:georgia")
    cube, places = found.source.read(found.target()), found.source.geography().places
    graduates = values(cube, cube.structure.default_measure, REF_AREA)
    assert (len(graduates), len(cube.structure.measures)) == (159, 7)
    assert places["name"][max(graduates, key=graduates.get)] == "Clarke"
    named = places.set_index("name")
    assert named.code[["Chatham", "McDuffie", "Worth"]].tolist() == ["13051", "13189", "13321"]
    atlanta = named[named.geometry.contains(shapely.Point(-84.39, 33.755))]
    assert atlanta.index.tolist() == ["Fulton"]


def test_us_income():
    found = opened("example:us-income")
    cube, geography = found.source.read(found.target()), found.source.geography()
    assert (len(cube.codes(REF_AREA)), len(cube.codes(REF_PERIOD)), found.defaults) == (
        48,
        81,
        {"period": "all"},
    )
    alabama = geography.places.index[geography.places["name"] == "Alabama"][0]
    assert (
        values(cube, cube.structure.default_measure, REF_AREA, REF_PERIOD)[alabama, cube.codes(REF_PERIOD)[0]]
        == 323
    )
    assert geography.parents["parent"].nunique() == 9


def test_a_real_table_joins_the_portals_zones(data, dundee):
    found = opened(data / "scotland" / "tables" / "census2011_dwelling_type.csv.gz", source=dundee())
    zones = found.source.geography().places.geometry.dropna().index
    assert len(zones) == 188
    assert set(zones) < set(found.source.read(found.target()).codes("dz"))


def test_predictions_in_a_folder_do_not_become_features(tmp_path):
    write(tmp_path, "jobs.csv", JOBS)
    path = write(tmp_path, "out.csv", "node,code,predicted\nA,A,1.1\nB,B,1.9\n")
    pd.read_csv(path).to_parquet(tmp_path / "more.parquet")
    assert list(opened(source=tmp_path).source.titles().values()) == ["jobs"]
    assert cube_of(path).structure.measures[-1] == "predicted"
