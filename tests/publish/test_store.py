import shutil

import httpx
import pytest

import kgml
from kgml.base.errors import DataError
from tests.runs import planted_run
from tests.servers import Reply, oxigraph, stand_in, virtuoso

pytestmark = pytest.mark.xdist_group("store")


@pytest.fixture(scope="module", params=[oxigraph, virtuoso])
def server(request):
    with request.param() as running:
        yield running


@pytest.fixture
def run(tmp_path, server, monkeypatch):
    monkeypatch.setenv("KGML_AUTH_HOST", httpx.URL(server.store).netloc.decode())
    monkeypatch.setenv("KGML_USER", "dba")
    monkeypatch.setenv("KGML_PASSWORD", "dba")
    return planted_run(tmp_path / "run", sites=400, model="ols", folds=2)


def graphs(server, base):
    sizes = kgml.query(
        "SELECT ?g (COUNT(*) AS ?n) { GRAPH ?g { ?s ?p ?o } } GROUP BY ?g", source=server.query, refresh=True
    )
    return {graph: size for graph, size in zip(sizes["g"], sizes["n"], strict=True) if graph.startswith(base)}


def triples(run, base, folder):
    kgml.publish(run, folder / "copy.nt", base=base)
    return len(set((folder / "copy.nt").read_text().splitlines())) + 1


def test_a_run_is_one_graph_however_often_it_is_published(server, run, tmp_path):
    base = "https://example.org/often/"
    first = kgml.publish(run, to=server.store, base=base)
    assert (first.state, graphs(server, base)) == ("created", {first.run: triples(run, base, tmp_path)})
    kgml.explain(run)
    assert [kgml.publish(run, to=server.store, base=base).state for _ in range(2)] == [
        "replaced",
        "unchanged",
    ]
    assert graphs(server, base) == {first.run: triples(run, base, tmp_path)}
    assert triples(run, base, tmp_path) > 20_000
    back = kgml.pull(f"{first.run}/predictions", source=server.query)
    assert sorted(back["value"]) == pytest.approx(sorted(run.predictions["predicted"]), rel=1e-14)
    shutil.rmtree(run.folder / "explanations")
    assert kgml.publish(run, to=server.store, base=base).state == "replaced"
    assert graphs(server, base) == {first.run: triples(run, base, tmp_path)}


def test_someone_elses_graph_is_left_alone(server, run):
    base = "https://example.org/taken/"
    graph = f"{base}run/{run.id}"
    mine = {"content": f"<{graph}> <urn:p> 1 .", "headers": {"Content-Type": "text/turtle"}}
    httpx.put(
        server.store, params={"graph": graph}, auth=httpx.DigestAuth("dba", "dba"), **mine
    ).raise_for_status()
    with pytest.raises(DataError, match="kgml did not write"):
        kgml.publish(run, to=server.store, base=base)
    assert graphs(server, base) == {graph: 1}


@pytest.mark.parametrize("earlier", [False, True])
def test_a_broken_upload_leaves_the_server_as_it_was(server, run, earlier):
    base = f"https://example.org/broken-{earlier}/"
    if earlier:
        kgml.publish(run, to=server.store, base=base)
    before = graphs(server, base)
    kgml.explain(run)

    def cutting(request):
        """Passes on half of an upload, as a proxy with a limit does, and reports a failure."""
        body = request.body[: request.body.rfind(b" .\n", 0, len(request.body) // 2) + 3]
        passed = httpx.request(
            request.method,
            server.store,
            params=request.parameters,
            content=body,
            headers={"Content-Type": "text/turtle", "Accept": "text/turtle"},
            auth=httpx.DigestAuth("dba", "dba"),
        )
        return (
            Reply(b"too large", 413) if request.method == "PUT" else Reply(passed.content, passed.status_code)
        )

    with stand_in(cutting) as proxy, pytest.raises(DataError, match="413"):
        kgml.publish(run, to=proxy.url + "/store", base=base)
    assert graphs(server, base) == before
