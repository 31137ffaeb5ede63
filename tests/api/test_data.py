import pandas as pd
import pyoxigraph as ox
import pytest
import rdflib

import kgml

E = "http://e/"
HEAD = """@prefix qb: <http://purl.org/linked-data/cube#> . @prefix : <http://e/> .
@prefix sd: <http://purl.org/linked-data/sdmx/2009/dimension#> .
@prefix sa: <http://purl.org/linked-data/sdmx/2009/attribute#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix geo: <http://www.opengis.net/ont/geosparql#> .
:homes rdfs:label "Homes by tenure" . :rent sa:unitMeasure :euro . :own rdfs:label "=Owned" .
:a rdfs:label "Alpha" ; geo:asWKT "POINT(1 2)" ; geo:sfWithin :north .
:jobs rdfs:label "Jobs" . :j1 qb:dataSet :jobs ; sd:refArea :a ; :count 1 ; :grade "high" .
:grade a qb:MeasureProperty .
:count a qb:MeasureProperty . :rent a qb:MeasureProperty . :j2 qb:dataSet :jobs ; sd:refArea :a ; :count 2 .
"""
CELLS = [(a, year, tenure) for a in "ab" for year in (2020, 2021) for tenure in ("let", "own")]


@pytest.fixture
def source(tmp_path):
    body = "[] qb:dataSet :homes ; sd:refArea :{} ; sd:refPeriod {} ; :tenure :{} ; :count {} ; :rent {} .\n"
    text = "".join(body.format(*cell, n, '".."' if n == 7 else n + 0.1) for n, cell in enumerate(CELLS))
    (path := tmp_path / "cubes.ttl").write_text(HEAD + text)
    return path


def test_cubes(cli, source):
    assert kgml.cubes(source=source).title.tolist() == ["Homes by tenure", "Jobs"]
    found = cli("cubes", "TENURE", "homes", "--source", source, "--json").json
    assert found == [{"name": "homes", "title": "Homes by tenure", "iri": E + "homes"}]
    assert cli("cubes", "wages", "--source", source, "--json").json == []


def test_inspect(cli, source):
    found = cli("inspect", "homes by tenure", "--source", source, "--json").json
    keys = ("iri", "observations", "areas", "periods", "measures", "areas_with_geometry")
    assert [found[key] for key in keys] == [E + "homes", 8, 2, 2, [E + "count", E + "rent"], 1]
    assert found["area_dimension"].endswith("#refArea")
    assert "0.1 to 6.1 (euro)" in cli("inspect", "homes", "--source", source).out
    assert "2020 to 2021" in repr(kgml.inspect("homes", source=source))


def test_pull_has_a_row_per_value(source):
    table = kgml.pull("homes", source=source)
    assert list(table) == ["area", "period", "tenure", "measure", "unit", "value"]
    assert table.value.tolist() == [value for n in range(8) for value in (n, n + 0.1)][:-1]
    assert table.iloc[1].tolist() == [E + "a", "2020", E + "let", E + "rent", E + "euro", 0.1]


def test_pull_a_slice_to_each_kind_of_file(cli, source, tmp_path):
    flags = ("homes", "--source", source, "--measure", "count", "--period", "2021", "--where", "tenure=own")
    for name, read in {"a.csv": pd.read_csv, "a.parquet": pd.read_parquet, "a.nt.gz": kgml.pull}.items():
        assert cli("pull", *flags, "-o", tmp_path / name, "--json").json["rows"] == 2
        assert read(tmp_path / name)[["area", "value"]].to_numpy().tolist() == [[E + "a", 3], [E + "b", 7]]
    assert kgml.inspect(tmp_path / "a.nt.gz").areas_with_geometry == 1
    cli("pull", *flags, "--labels", "-o", tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text().splitlines()[1] == f"{E}a,Alpha,2021,'=Owned,count,,3.0"


def test_conflicts_are_named_and_kept(cli, source, tmp_path):
    outcome = cli("pull", "jobs", "--source", source, "-o", tmp_path / "jobs.parquet")
    assert "Alpha, count (1.0, 2.0)" in outcome.err
    table = pd.read_parquet(tmp_path / "jobs.parquet")
    assert (table.value.dropna().tolist(), table["class"].dropna().tolist()) == ([1, 2], ["high"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["home", "-o", "a.csv"], "Did you mean: homes"),
        (["-o", "a.csv"], "Choose one"),
        (["homes", "-o", "a.xlsx"], ".csv or .parquet"),
        (["homes", "--where", "tenure=none", "-o", "a.csv"], "let, own"),
        (["homes", "--area", "zone", "-o", "a.csv"], 'no dimension "zone"'),
        (["homes", "-o", "cubes.ttl"], "one of the sources"),
    ],
)
def test_a_wrong_call_writes_nothing(cli, source, monkeypatch, arguments, message):
    monkeypatch.chdir(source.parent)
    before = source.read_text()
    outcome = cli("pull", *arguments, "--source", source)
    assert (outcome.code, list(source.parent.iterdir()), source.read_text()) == (2, [source], before)
    assert message in outcome.err


def test_graphs_in_memory_are_sources(source):
    store = ox.Store()
    store.load(path=source, to_graph=ox.NamedNode(E + "graph"))
    for graph in (store, rdflib.Graph().parse(source)):
        pd.testing.assert_frame_equal(kgml.pull("homes", source=graph), kgml.pull("homes", source=source))
