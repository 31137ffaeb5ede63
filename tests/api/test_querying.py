import json

import pandas as pd
import pyoxigraph as ox
import pytest
import rdflib

import kgml
from tests.cubes import EX, PREFIXES, rent, rents
from tests.servers import Reply, answering, stand_in

QUERY = f"SELECT ?rent WHERE {{ ?o <{EX}rent> ?rent }} ORDER BY ?rent"
RENTS = sorted(rent(area, year) for area in range(3) for year in (2014, 2015))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "rents.trig").write_text(f"{PREFIXES} :a {{ {rents(3)} }} :b {{ {rents(3)} }}")
    return tmp_path / "rents.trig"


def test_files_and_objects_with_each_triple_once(file):
    (store := ox.Store()).load(path=file)
    graph = rdflib.Graph().parse(data=PREFIXES + rents(3), format="turtle")
    for source in (file, file.parent, store):
        assert kgml.query(QUERY, source=source)["rent"].tolist() == RENTS
    assert kgml.query(QUERY, source=graph)["rent"].tolist() == pytest.approx(RENTS)
    assert not list(store.quads_for_pattern(None, None, None, ox.DefaultGraph()))


def test_construct_gives_triples(file):
    table = kgml.query(f"CONSTRUCT {{ <urn:s> <urn:p> ?rent }} WHERE {{ ?o <{EX}rent> ?rent }}", source=file)
    assert sorted(table["object"]) == RENTS and set(table["subject"]) == {"urn:s"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_saved_query_to_a_file(cli, file, tmp_path, encoding):
    (saved := tmp_path / "my query.rq").write_text(f"# Rents, £\r\n{QUERY}\r\n", encoding=encoding)
    assert cli("query", saved, "--source", file, "-o", tmp_path / "out.csv").code == 0
    assert pd.read_csv(tmp_path / "out.csv")["rent"].tolist() == RENTS


def test_the_screen_and_json_keep_every_digit(cli, file):
    assert repr(RENTS[0]) in cli("query", QUERY, "--source", file).out
    assert cli("query", QUERY, "--source", file, "--json").json == [{"rent": value} for value in RENTS]


@pytest.mark.parametrize(
    ("query", "message"),
    [("SELECT ?a { ?a }", "not valid SPARQL"), ("absent.rq", "no file"), ("INSERT DATA { }", "Updates")],
)
def test_a_bad_query(cli, file, query, message):
    outcome = cli("query", query, "--source", file)
    assert outcome.code == 2 and message in outcome.err


def test_an_endpoint_online_and_offline():
    with stand_in(answering(PREFIXES + rents(3))) as server:
        assert kgml.query(QUERY, source=server.url)["rent"].tolist() == RENTS
        server.requests.clear()
        assert kgml.query(QUERY, source=server.url, offline=True)["rent"].tolist() == RENTS
        with pytest.raises(kgml.UsageError, match="CONSTRUCT"):
            kgml.query("CONSTRUCT WHERE { ?s ?p ?o }", source=server.url)
        assert not server.requests


def test_a_silent_cap_writes_nothing(cli, tmp_path):
    sound = answering(PREFIXES + rents(3))

    def capped(request):
        result = json.loads(sound(request).body)
        del result["results"]["bindings"][4:]
        return Reply(json.dumps(result).encode())

    with stand_in(capped) as server:
        outcome = cli("query", QUERY, "--source", server.url, "-o", tmp_path / "out.csv")
    assert outcome.code == 1 and "only 4 of 6 rows" in outcome.err
    assert not (tmp_path / "out.csv").exists()


def test_a_complaint_in_json_is_passed_on():
    sound, complaint = answering(""), Reply(b'{"errors": "Lexical error at line 1"}', 400)
    with (
        stand_in(lambda request: complaint if b"oops" in request.body else sound(request)) as server,
        pytest.raises(kgml.DataError, match=r"rejected the query: Lexical error at line 1$"),
    ):
        kgml.query("SELECT oops {}", source=server.url)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(tmp_path, end):
    (tmp_path / "q.rq").write_bytes(f"# All{end}SELECT (1 AS ?one) {{}}{end}".encode())
    assert kgml.query(tmp_path / "q.rq", source="example:georgia")["one"].tolist() == [1]
