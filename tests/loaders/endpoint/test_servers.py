"""Against real servers: an endpoint gives what the same triples give as a file."""

import json
import os
from pathlib import Path

import pandas as pd
import pyoxigraph as ox
import pytest
from geopandas.testing import assert_geodataframe_equal
from SPARQLWrapper import SPARQLWrapper

import kgml
from kgml.base.errors import DataError
from kgml.kg.projection import Selection
from kgml.kg.projector import project
from kgml.loaders.endpoint import dataset, open_endpoint
from kgml.loaders.files import load_files
from kgml.loaders.rdf import parsing
from kgml.loaders.reading import Reading
from kgml.queries.http import Session
from tests.cubes import EX, PREFIXES, YEARS, assert_same_cube, assert_same_places, rent, rents, rows
from tests.servers import oxigraph, virtuoso

PRICES = "http://statistics.gov.scot/data/house-sales-prices"
ODD = [
    "w3c-life-expectancy",
    "aragon-cooling",
    "eurostat-270a-population",
    "dclg-dwellings",
    "table2qb-regional-trade",
    "serbia-gva",
    "webindex-digital-content",
    "openbudgets-aragon",
    "cubelink-kita",
]


def assert_same_source(found, expected):
    assert found.titles() == expected.titles()
    assert_same_places(found.geography(), expected.geography())
    for cube in expected.titles():
        assert sorted(found.periods(cube)) == expected.periods(cube)
        assert_same_cube(found.read(cube), expected.read(cube))


def written(folder, text, name="data.trig"):
    (folder / name).write_text(PREFIXES + text)
    return folder / name


def test_a_council_projects_to_the_same_graph(dundee):
    file = load_files([dundee("nq")], Reading())
    with oxigraph(dundee("nq")) as server:
        source = open_endpoint(server.query, Reading())
        found = project(source, PRICES, Selection())
        assert_same_source(source, file)
    expected = project(file, PRICES, Selection())
    assert_geodataframe_equal(found.graph.sites, expected.graph.sites)
    pd.testing.assert_frame_equal(found.graph.nodes, expected.graph.nodes)
    pd.testing.assert_frame_equal(found.graph.features, expected.graph.features, check_exact=True)
    pd.testing.assert_frame_equal(found.graph.edges, expected.graph.edges)
    pd.testing.assert_series_equal(found.target, expected.target, check_exact=True)
    assert found.graph.indicators == expected.graph.indicators


@pytest.mark.parametrize("name", ODD)
def test_other_publishers_cubes(data, name, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "SAMPLE", 100)
    entry = next(e for e in json.loads((data / "cubes/expected.json").read_text()) if e["id"] == name)
    paths = [data / "cubes" / file for file in entry["files"]]
    # Through a store, which writes xsd:int as xsd:integer, as the server will.
    (store := ox.Store()).bulk_extend(quad for path in paths for quad in parsing.quads(path))
    store.dump(tmp_path / "all.nq", ox.RdfFormat.N_QUADS)
    with oxigraph(tmp_path / "all.nq") as server:
        source = open_endpoint(server.query, Reading())
        assert len(source.read(entry["dataset"]).table) == entry["observations"]
        assert_same_source(source, load_files([tmp_path / "all.nq"], Reading()))


@pytest.mark.parametrize("union", [False, True])
def test_triples_spread_over_graphs_count_once(tmp_path, monkeypatch, union):
    monkeypatch.setattr(dataset, "SAMPLE", 10)
    lines = rents().splitlines()
    head, body = "\n".join(lines[:4]), [line for line in lines[4:] if "qb:dataSet" in line]
    places = "\n".join(line for line in lines[4:] if line not in body)
    flag = ":rents-7-2015 <http://purl.org/linked-data/sdmx/2009/attribute#obsStatus> :estimated ."
    early, late = "\n".join(body[:80]), "\n".join(body[40:])
    rest = f":d {{ {places} }}" if union else places
    file = written(tmp_path, f":a {{ {head} {early} }} :b {{ {late} }} :c {{ {flag} }} {rest}")
    with oxigraph(file, union=union) as server:
        assert_same_source(open_endpoint(server.query, Reading()), load_files([file], Reading()))


def test_literal_codes_blank_slices_and_nested_areas(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "SAMPLE", 10)
    nested = [
        f'[] qb:dataSet :nested ; :district "D{n}" ; :region :R{n % 3} ; :year "{year}"^^xsd:gYear ; :rent {n}.5 ;'
        f' :kind "a \\"b\\" \\\\u0041 }} {n % 2}"@en .'
        for n in range(12)
        for year in YEARS
    ]
    sliced = [
        f":sliced qb:slice [ dim:refPeriod year:{year} ; qb:observation"
        f" [ dim:refArea :Z1 ; :rent {year} ], [ dim:refArea :Z2 ; :rent 7 ] ] ."
        for year in YEARS
    ]
    file = written(tmp_path, "\n".join(nested + sliced))
    expected = load_files([file], Reading())
    with oxigraph(file) as server:
        source = open_endpoint(server.query, Reading())
        where = {EX + "year": ["2015"], EX + "kind": ['a "b" \\u0041 } 1']}
        assert sorted(source.read(EX + "nested", where).table[EX + "rent"]) == [1.5, 3.5, 5.5, 7.5, 9.5, 11.5]
        assert_same_source(source, expected)


def test_a_sparqlwrapper_keeps_its_default_graph(tmp_path):
    with oxigraph(written(tmp_path, f":a {{ {rents(3)} }} :b {{ {rents(3, 'wages')} }}")) as server:
        assert kgml.cubes(source=SPARQLWrapper(server.query, defaultGraph=EX + "b"))["name"].tolist() == [
            "wages"
        ]
        assert len(kgml.pull("rents", source=SPARQLWrapper(server.query))) == 6


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return written(tmp_path_factory.mktemp("small"), rents(blank=True), "rents.ttl")


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    """The prices of 2015 alone, if there is real data."""
    if not (folder := os.environ.get("KGML_TEST_DATA")):
        return []
    import runpy

    tool = runpy.run_path(str(Path(folder).resolve().parent / "tools" / "scotland_rdf.py"))
    path = tmp_path_factory.mktemp("prices") / "prices.nt"
    triples = tool["cube_triples"](*next(tool["cubes"](range(2015, 2016))))
    path.write_text("".join(f"{s} {p} {o} .\n" for s, p, o in triples))
    return [path]


@pytest.fixture(scope="module", params=[virtuoso, oxigraph])
def server(request, small, prices):
    with request.param(small, *prices) as running:
        yield running


def test_every_price_of_2015_to_the_last_digit(server, data):
    expected = (
        pd.read_csv(data / "scotland/tables/house_prices.csv.gz").query("year == 2015").set_index("area")
    )
    table = kgml.pull(PRICES, source=server.query)
    found = table.assign(area=table["area"].astype("str").str[-9:]).pivot(
        index="area", columns="measure", values="value"
    )
    assert len(table) == 16_794
    for measure in ("median", "count"):
        column = found[f"http://statistics.gov.scot/def/measure-properties/{measure}"]
        assert column.dropna().to_dict() == expected[measure].dropna().to_dict()


def test_doubles_and_blank_nodes_are_exact(server, small):
    source = open_endpoint(server.query, Reading())
    assert rows(source.read(EX + "rents")).equals(rows(load_files([small], Reading()).read(EX + "rents")))
    query = f"PREFIX : <{EX}> SELECT ?rent WHERE {{ ?o :rent ?rent }} ORDER BY DESC(?rent) # all of them"
    expected = sorted((rent(area, year) for area in range(60) for year in YEARS), reverse=True)
    assert kgml.query(query, source=server.query)["rent"].tolist() == expected
    for pattern, truth in ((f"<{EX}rents> ?p ?o", True), (f"<{EX}none> ?p ?o", False)):
        assert kgml.query(f"ASK {{ {pattern} }}", source=server.query)["boolean"].item() == truth


def test_a_query_is_whole_or_an_error(server, data):
    query = f"SELECT ?o WHERE {{ ?o <http://purl.org/linked-data/cube#dataSet> <{PRICES}> }}"
    assert len(kgml.query(f"{query} LIMIT 10000", source=server.query)) == 10_000
    with pytest.raises(DataError, match="rejected the query"):
        kgml.query("SELECT ?o WHERE { ?o }", source=server.query)
    if server.query.endswith("/query"):
        assert len(kgml.query(query, source=server.query)) == 16_794
    else:
        with pytest.raises(DataError, match="only 10,000 of 16,794 rows"):
            kgml.query(query, source=server.query)


def test_a_graph_store_put_with_digest_credentials(server, tmp_path):
    (file := tmp_path / "graph.ttl").write_text('<urn:a> <urn:b> "put" .\n')
    session = Session(server.store.replace("://", "://dba:dba@"))
    for _ in range(2):
        session.request(
            "PUT", params={"graph": "urn:g"}, content=file, headers={"Content-Type": "text/turtle"}
        ).checked()
    assert kgml.query("SELECT ?o FROM <urn:g> { ?s ?p ?o }", source=server.query)["o"].tolist() == ["put"]
