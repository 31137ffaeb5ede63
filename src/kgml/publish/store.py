"""A file of results as a named graph on a server, by the Graph Store Protocol."""

import mmap
import re
from contextlib import suppress
from pathlib import Path

import httpx

from kgml.base.errors import DataError, KgmlError, UsageError
from kgml.base.files import sha256_of
from kgml.base.progress import step
from kgml.kg.vocabulary import KGML
from kgml.queries.binder import Term, pattern
from kgml.queries.http import Answer, Session
from kgml.queries.results import STRING

# By the graph store of Oxigraph, Fuseki and Virtuoso: the endpoints for queries and updates beside it.
_BESIDE = {
    "store": ("query", "update"),
    "data": ("query", "update"),
    "sparql-graph-crud": ("sparql", "sparql"),
    "sparql-graph-crud-auth": ("sparql-auth", "sparql-auth"),
}
_TURTLE = {"Content-Type": "text/turtle"}


def put_graph(url: str, graph: str, turtle: Path, update_url: str | None = None) -> str:
    """Make `graph` hold the file, and say whether it was "created", "replaced" or "unchanged".

    Servers empty a graph before they read what is PUT in its place. So a graph gains the file's digest only
    once it is whole, and a whole one is replaced by moving a second, whole one over it.
    """
    store = Session(url, timeout_s=1800)
    digest = sha256_of(turtle)
    queries, updates = _BESIDE.get(httpx.URL(store.url).path.rpartition("/")[2], (None, None))
    if queries and _sealed(store, queries, graph, digest):
        return "unchanged"
    match _state(store, graph, digest, turtle.with_name("present.nt")):
        case "same":
            return "unchanged"
        case "foreign":
            raise DataError(
                f"{store.url} has a graph {graph} that kgml did not write. Choose another --base."
            )
        case "absent":
            _upload(store, graph, graph, turtle, digest)
            return "created"
    path = update_url or updates
    if path is None:
        raise UsageError(
            f"{store.url} has an earlier state of this run. To replace it safely, give --update-url."
        )
    staging = f"{graph}/staging-{digest[:16]}"
    _upload(store, staging, graph, turtle, digest)
    move = pattern("MOVE $staging TO $graph", staging=Term(staging), graph=Term(graph))
    try:
        with step("Replacing the graph"):
            store.request("POST", path, data={"update": str(move)}).checked()
    except KgmlError as error:
        _delete(store, staging)
        raise DataError(f"The graph could not be replaced; check --update-url. {error}") from error
    return "replaced"


def _sealed(store: Session, queries: str, graph: str, digest: str) -> bool:
    """Asking spares the download of the graph, of which Virtuoso would give only 10,000 triples."""
    ask = pattern("SELECT ?digest { GRAPH $graph { $graph kgml:digest ?digest } }", graph=Term(graph))
    with suppress(KgmlError):
        return digest.encode() in store.request("POST", queries, data={"query": str(ask)}).body
    return False


def _state(store: Session, graph: str, digest: str, copy: Path) -> str:
    """One of "absent", "same", "other" (an earlier state, or a broken-off upload) and "foreign"."""
    with step("Looking for the graph"):
        answer = store.request("GET", params={"graph": graph}, headers={"Accept": "text/turtle"}, into=copy)
    if answer.status == httpx.codes.NOT_FOUND:
        return "absent"
    _accepted(answer)
    if not copy.stat().st_size:
        return "absent"
    with copy.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(digest.encode()) >= 0:
            return "same"
        # Only kgml mints IRIs that have the run's id as a folder, and any large part of what it wrote has some.
        if content.find(f"run/{graph.rpartition('/')[2]}/".encode()) >= 0:
            return "other"
        return "foreign" if re.search(rb"(?m)^\s*(?!#|@prefix|PREFIX)\S", content) else "absent"


def _upload(store: Session, graph: str, run: str, turtle: Path, digest: str) -> None:
    seal = f"{Term(run)} {Term(KGML + 'digest')} {Term(digest, STRING)} .\n".encode()
    try:
        with step(f"Sending {turtle.stat().st_size / 1e6:,.0f} MB"):
            _accepted(store.request("PUT", params={"graph": graph}, headers=_TURTLE, content=turtle))
            _accepted(store.request("POST", params={"graph": graph}, headers=_TURTLE, content=seal))
    except BaseException:
        _delete(store, graph)
        raise


def _accepted(answer: Answer) -> None:
    if not httpx.codes.is_success(answer.status):
        raise DataError(
            f"{answer.url.partition('?')[0]} answered {answer.gist}. --to wants a graph store, such as "
            "Oxigraph's /store, Fuseki's /data or Virtuoso's /sparql-graph-crud-auth."
        )


def _delete(store: Session, graph: str) -> None:
    with suppress(KgmlError):
        store.request("DELETE", params={"graph": graph})
