import gzip
import json
import os
import shlex
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import tomli_w

import kgml
from kgml.base.errors import DataError, UsageError
from kgml.loaders import ckan
from kgml.loaders.portals import open_url
from kgml.loaders.reading import Reading
from kgml.queries import http
from tests.cubes import EX, PREFIXES, rents
from tests.servers import Reply, answering, stand_in

PACKAGE = "house_prices___residential_properties_sales_and_price"
ZONE = "http://statistics.gov.scot/id/statistical-geography/S0100{}"
TURTLE = {"Content-Type": "text/turtle"}
CUBE = (PREFIXES + rents(3)).encode()


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(http, "sleep", lambda seconds: None)


@pytest.fixture
def set_portals(closed_portals, tmp_path, monkeypatch):
    def write(entries):
        (tmp_path / "portals.toml").write_text(tomli_w.dumps(closed_portals | entries))
        monkeypatch.setenv("KGML_PORTALS", str(tmp_path / "portals.toml"))

    return write


def serving(pages):
    return lambda request: pages.get(request.path, Reply(b"<html>", 404, {"Content-Type": "text/html"}))


def test_a_cube_is_found_through_the_users_table(set_portals):
    with stand_in(answering(CUBE)) as server:
        set_portals({"rents.example": {"prefix": EX, "endpoint": server.url}})
        assert len(kgml.pull(EX + "rents")) == len(kgml.pull("rents", source="rents.example")) == 6


def test_a_faulty_table_is_named(set_portals):
    set_portals({"rents": {"example": {"endpoint": EX}}})
    with pytest.raises(UsageError, match=r"portals\.toml.*Quote a name"):
        kgml.cubes(source="rents.example")


@pytest.mark.parametrize("way", ["endpoint", "dump", "itself", "dump, as the endpoint is gone"])
def test_a_cube_is_found_through_its_own_rdf(way):
    pages = {}
    with stand_in(lambda r: (sparql if r.path == "/sparql" else serving(pages))(r)) as server:
        cube = f"{server.url}/rents"
        text = (PREFIXES + rents(3)).replace(":rents ", f"<{cube}> ").encode()
        sparql = serving({}) if "gone" in way else answering(text)
        pointers = {"endpoint": ("sparqlEndpoint", "sparql"), "dump": ("dataDump", "all.ttl.gz")}
        said = [
            f"<{cube}> <http://rdfs.org/ns/void#{p}> <{server.url}/{o}> ."
            for k, (p, o) in pointers.items()
            if k in way
        ]
        pages["/rents"] = Reply(status=303, headers={"Location": "/doc"})
        pages["/doc"] = Reply("\n".join(said).encode() or text, headers=TURTLE)
        pages["/all.ttl.gz"] = Reply(gzip.compress(text))
        assert len(kgml.pull(cube)) == 6
        server.requests.clear()
        assert len(kgml.pull(cube, offline=True)) == 6
        assert not server.requests


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(b"<html>", headers={"Content-Type": "text/html"}), "is a web page"),
        (Reply(b"<urn:a> <urn:b> <urn:c> .", headers=TURTLE), "names no void:sparqlEndpoint"),
        (Reply(status=404), "404 Not Found"),
    ],
)
def test_an_iri_that_leads_nowhere(reply, message):
    with (
        stand_in(lambda request: reply) as server,
        pytest.raises(DataError, match=f"(?s){message}.*--source"),
    ):
        kgml.pull(f"{server.url}/rents")


def test_a_download_is_kept_until_it_changes():
    version = [CUBE]

    def answer(request):
        tag = f'"{len(version)}"'
        fresh = request.headers["If-None-Match"] == tag
        return Reply(status=304) if fresh else Reply(version[-1], headers={"ETag": tag})

    with stand_in(answer) as server:
        url = f"{server.url}/rents.ttl"
        first = open_url(url, Reading()).origins()
        assert open_url(url, Reading()).origins() == first and first[0].location == url and first[0].fetched
        assert server.requests[1].headers["If-None-Match"]
        next(Path(os.environ["KGML_CACHE"]).rglob("rents.ttl")).write_text("damaged")
        assert len(kgml.pull(source=url)) == 6
        version.append((PREFIXES + rents(4)).encode())
        assert len(kgml.pull(source=url)) == 8


def test_part_of_a_download_is_never_read():
    half = Reply(CUBE[: CUBE.index(b":Z002 rdfs")], headers={"Content-Length": len(CUBE)})
    with stand_in(lambda request: half) as server:
        with pytest.raises(DataError, match="broke off"):
            kgml.pull(source=f"{server.url}/rents.ttl")
        with pytest.raises(DataError, match="without --offline"):
            kgml.pull(source=f"{server.url}/rents.ttl", offline=True)


def test_credentials_stay_out_of_the_run_and_the_cache(tmp_path, cli):
    sound = answering(PREFIXES + rents(30))
    challenge = Reply(status=401, headers={"WWW-Authenticate": "Basic"})
    with stand_in(lambda r: sound(r) if r.headers["Authorization"] else challenge) as server:
        url = server.url.replace("://", "://ann:hunter2@") + "/sparql?api_key=hunter3"
        outcome = cli("train", "--cube", "rents", "--source", url, "--model", "mean", "-o", tmp_path / "run")
    assert outcome.code == 0, outcome.err
    kept = [outcome.out.encode(), outcome.err.encode()]
    for path in filter(Path.is_file, (*tmp_path.rglob("*"), *Path(os.environ["KGML_CACHE"]).rglob("*"))):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                kept += map(archive.read, archive.namelist())
        kept.append(path.read_bytes())
    assert any(server.url.encode() in content for content in kept)
    assert not any(b"hunter" in content for content in kept)


def long_csv(measurement, first, values):
    rows = [
        f"S0100{first + n},2011 Data Zone,2015,{measurement},Number,{value}" for n, value in enumerate(values)
    ]
    return "\r\n".join(
        ["\ufeffGeographyCode,GeographyType,DateCode,Measurement,Units,Value", *rows, ""]
    ).encode()


FILES = {
    PACKAGE: long_csv("Median", 6506, [120_000.5, 98_000, 250_000]),
    "fires": long_csv("Count", 6506, [3, 0, 7]),
    "old_fires": long_csv("Count", 1000, [1, 2, 3]),
    "unindexed": long_csv("Count", 6506, [4, 5, 6]),
}


def portal(request):
    """CKAN's Action API, with the differences that data.gov.scot is known to have."""
    asked, root = request.parameters, f"http://{request.headers['Host']}"
    if request.path.startswith("/resource/"):
        return Reply(
            status=302, headers={"Location": f"/bucket/{request.path.split('/')[2]}?X-Amz-Signature=1"}
        )
    if request.path.startswith("/bucket/"):
        return Reply(FILES[request.path.split("/")[2]], headers={"Content-Type": "application/octet-stream"})
    if request.path == "/api/3/action/package_search":
        names = sorted(
            n for n in FILES if asked["q"] == "*:*" or all(word in n for word in asked["q"].split())
        )
        start = int(asked["start"])
        packages = [
            {
                "name": name,
                "title": name.replace("_", " ").capitalize(),
                "description": "",
                "license_title": "OGL",
                "resources": [
                    {"id": "notes", "format": "PDF", "url": f"{root}/notes.pdf"},
                    {
                        "id": name,
                        "format": "CSV",
                        "url": f"{root}/resource/{name}/download",
                        "datastore_active": name != "unindexed",
                    },
                ],
            }
            for name in names[start : start + min(int(asked["rows"]), 3)]
        ]
        result = {"count": len(names), "results": packages}
    elif request.path == "/api/3/action/datastore_search":
        result = {"records": [{"_id": 1}] if asked["q"].encode() in FILES[asked["resource_id"]] else []}
    else:
        return Reply(b"<html>", 404, {"Content-Type": "text/html"})
    return Reply(json.dumps({"success": True, "result": result}).encode())


@pytest.fixture
def successor(set_portals):
    with stand_in(portal) as server:
        set_portals({"data.gov.scot": {"ckan": server.url}})
        yield server


def test_ckan_is_searched_by_name_root_or_api(successor):
    for source in (
        "data.gov.scot",
        "https://data.gov.scot/",
        successor.url,
        f"{successor.url}/api/3/action/",
    ):
        assert kgml.cubes("fires", source=source)["name"].tolist() == ["fires", "old_fires"]
    assert not any("resource" in request.path for request in successor.requests)


def test_ckan_downloads_only_what_covers_the_areas(successor):
    source = open_url("data.gov.scot", Reading())
    cube = source.read(f"{successor.url}/dataset/{PACKAGE}")
    areas = cube.codes(cube.structure.area_dimension)
    assert areas == [ZONE.format(n) for n in (6506, 6507, 6508)] and cube.structure.licence == "OGL"
    assert source.covering(areas) == [cube.structure.iri, f"{successor.url}/dataset/fires"]
    assert "unindexed" in source.notes()[0].text
    assert sum("/bucket/" in request.path for request in successor.requests) == 1


def test_ckan_joins_the_old_portals_areas(successor, tmp_path):
    turtle = PREFIXES + rents(3)
    for n in range(3):
        turtle = turtle.replace(f":Z00{n}", f"<{ZONE.format(6506 + n)}>")
    (tmp_path / "old.ttl").write_text(turtle)
    graph = kgml.project(cube=PACKAGE, source=["data.gov.scot", tmp_path / "old.ttl"]).graph
    assert list(graph.nodes.index) == [ZONE.format(n) for n in (6506, 6507, 6508)]
    assert [3, 0, 7] in graph.features.T.to_numpy().tolist()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"success": False, "error": {"message": "Access denied"}}, "Access denied"),
        ({"success": True, "result": {"count": 5, "results": []}}, "counts 5 datasets, but lists 0"),
        ({"success": True, "result": []}, "not CKAN's"),
    ],
)
def test_ckan_faults_come_with_a_200(body, message):
    with (
        stand_in(lambda request: Reply(json.dumps(body).encode())) as server,
        pytest.raises(DataError, match=message),
    ):
        ckan.Catalogue(server.url, Reading()).titles()


@pytest.mark.parametrize(
    ("slug", "values"), [("house-sales-prices", [120_000.5, 98_000, 250_000]), ("old-fires", [1, 2, 3])]
)
def test_the_closed_portal_gives_a_command_that_works(successor, cli, tmp_path, monkeypatch, slug, values):
    monkeypatch.chdir(tmp_path)
    outcome = cli(
        "train", "--cube", f"http://statistics.gov.scot/data/{slug}", "--model", "mean", "-o", "run"
    )
    assert outcome.code == 1 and "does not answer" in outcome.err and "probably closed" in outcome.err
    (offered,) = (line for line in outcome.err.splitlines() if line.startswith("    kgml "))
    assert cli(*shlex.split(offered)[1:]).code == 0
    assert pd.read_csv(f"{slug}.csv")["value"].tolist() == values


def test_a_closed_portal_that_shows_a_page(set_portals, closed_portals):
    with stand_in(
        lambda request: Reply(b"<html>We have moved", headers={"Content-Type": "text/html"})
    ) as server:
        set_portals({"statistics.gov.scot": closed_portals["statistics.gov.scot"] | {"endpoint": server.url}})
        with pytest.raises(
            DataError, match=r"(?s)not a SPARQL endpoint.*kgml cubes road deaths --source data\.gov"
        ):
            kgml.pull("http://statistics.gov.scot/data/road-deaths")


def test_ckan_gets_its_token_bare_and_is_asked_for_private_datasets(successor, monkeypatch):
    monkeypatch.setenv("KGML_AUTH_HOST", successor.url)
    monkeypatch.setenv("KGML_TOKEN", "key")
    kgml.cubes(source="data.gov.scot")
    sent = {(r.headers["Authorization"], r.parameters["include_private"]) for r in successor.requests}
    assert sent == {("key", "true")}
