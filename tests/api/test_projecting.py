import json
import shlex

import geopandas as gpd
import networkx as nx
import pandas as pd
import pytest
import rdflib

import kgml
from kgml.kg.export import write_graph, write_table
from kgml.kg.geography import Geography
from kgml.kg.vocabulary import GEO, NEIGHBOUR
from tests.kg.projector import world
from tests.kg.projector.world import cube, noise, rows

AWKWARD = {
    "Name": noise(1),
    'a <b> & "c"': noise(2),
    "fid": noise(3),
    "target": noise(4),
    "soil": ["x", "y"] * 18,
}


@pytest.fixture(scope="module")
def projection():
    return world.run(cube("pay", rows(world.ZONES[1:], median=noise(0, 35))), cube("other", rows(**AWKWARD)))


def test_graphml(projection, tmp_path):
    write_graph(projection, tmp_path / "g.graphml")
    read, made = nx.read_graphml(tmp_path / "g.graphml"), projection.graph.to_networkx(projection.target)
    assert dict(read.nodes(data=True)) == dict(made.nodes(data=True))
    assert sorted(read.edges(data=True)) == sorted(made.edges(data=True))
    assert read.nodes["z01"]['a <b> & "c"'] == noise(2)[1]


def test_geopackage_and_geoparquet(projection, tmp_path):
    write_graph(projection, tmp_path / "g.gpkg")
    nodes, edges = (gpd.read_file(tmp_path / "g.gpkg", layer=name) for name in ("nodes", "edges"))
    assert (nodes["fid_"].tolist(), nodes["target_"].count()) == (noise(3).tolist(), 35)
    assert edges["focal"].tolist() == projection.graph.edges["focal"].tolist()
    write_graph(projection, tmp_path / "g.parquet")
    assert list(gpd.read_parquet(tmp_path / "g.parquet")["neighbours"][0]) == ["z01", "z10", "z11"]


def test_a_graph_with_no_shapes_is_written_too(tmp_path):
    bare = world.run(cube("pay", rows(median=noise(0))), places=Geography.of())
    for name in ("g.gpkg", "g.graphml", "g.parquet", "g.geojson", "g.nt"):
        write_graph(bare, tmp_path / name)
        assert b"z55" in (tmp_path / name).read_bytes() or name == "g.parquet"


def test_rdf_says_touches_only_of_real_borders(tmp_path):
    places = world.geography()
    places.places.loc["z00", "geometry"] = world.square("z00").buffer(-0.001)
    found = world.run(cube("pay", rows(median=noise(0), rain=noise(1))), places=places, measure="median")
    write_graph(found, tmp_path / "g.ttl")
    triples = rdflib.Graph().parse(tmp_path / "g.ttl")
    touches, links = (
        len(set(triples.subject_objects(rdflib.URIRef(p)))) for p in (GEO + "sfTouches", NEIGHBOUR)
    )
    assert (touches, links) == (2 * (110 - 3), 2 * (110 - 3 + 1))
    back = kgml.project(tmp_path / "g.ttl")
    assert back.target.tolist() == noise(0).tolist()
    assert back.graph.features["rain"].tolist() == noise(1).tolist()


def test_sales_come_back_from_rdf(tmp_path):
    sales, places = world.sales()
    found = world.run(sales, places=places)
    write_graph(found, tmp_path / "g.nt.gz")
    back = kgml.project(tmp_path / "g.nt.gz")
    assert back.target.tolist() == found.target.tolist()
    pd.testing.assert_frame_equal(back.graph.features.set_axis(found.graph.index), found.graph.features)


def test_tables_take_their_sites_shapes(projection, tmp_path):
    table = pd.DataFrame({"site": ["z11", "z00"], "note": ["=1+1", "b"]})
    write_table(table, projection.graph, tmp_path / "t.geojson")
    assert gpd.read_file(tmp_path / "t.geojson").geometry[0].equals(world.square("z11"))
    write_table(table, projection.graph, tmp_path / "t.csv")
    assert "'=1+1" in (tmp_path / "t.csv").read_text()


def test_the_command(cli, tmp_path):
    done = cli("project", "--cube", "example:georgia", "-o", tmp_path / "g.gpkg", "--json", "--details")
    assert (done.code, done.json["nodes"], done.json["rule"]) == (0, 159, "contiguity")
    refused = cli("project", "--cube", "example:georgia", "-o", tmp_path / "g.docx")
    assert (refused.code, ".graphml" in refused.err, len(list(tmp_path.iterdir()))) == (2, True, 1)


def answered(cli, *arguments):
    """Run the command, and again with the flags that it suggests."""
    done = cli("project", *arguments, "--json")
    if done.code == 2:
        done = cli(
            "project", *arguments, "--json", *shlex.split(done.err.rpartition("For example, add: ")[2])
        )
    return done


def test_each_published_cube_projects_or_says_why_not(cli, data):
    for case in json.loads((data / "cubes/expected.json").read_text()):
        sources = [word for name in case["files"] for word in ("--source", data / "cubes" / name)]
        done = answered(cli, *sources, *(["--cube", case["dataset"]] if case["dataset"] else []))
        if case["areas"] > 1:
            assert done.code == 0, (case["id"], done.err)
            assert done.json["observed"] > case["areas"] / 2
        else:
            assert (done.code, ["no area dimension", "one area only"][case["areas"]] in done.err) == (1, True)


def test_irish_income_without_its_index(data, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    found = kgml.project(
        data / "cubes/jsonstat-cso-ie/cso_ie-CIA01.json",
        measure="CIA01C12",
        boundaries=data / "cubes/geohive-counties/county.ttl.gz",
    )
    assert found.target.count() == 21
    assert "index-of-disposable-income-per-person-state-100" in world.left_out(found)
    assert not [name for name in found.graph.features if "per-person" in name]


def test_the_aragon_cubes_join_on_a_count(cli, data):
    done = answered(cli, "--source", data / "cubes/aragon-iaest", "--cube", "01-010007TM")
    assert (done.json["observed"], len(done.json["features"]), done.json["rule"]) == (731, 14, "none")


def test_the_hedonic_table(data):
    graph = kgml.project(data / "korea/hedonic/busan_2019.csv.gz", measure="Property Prices").graph
    assert (len(graph), len(graph.sites), "Year" in graph.features, "time" in graph.features) == (
        30_896,
        2000,
        True,
        False,
    )


def test_one_council(dundee):
    found = kgml.project("house-sales-prices", source=dundee())
    assert (len(found.graph), found.graph.features.shape[1], len(found.credits)) == (188, 43, 12)
