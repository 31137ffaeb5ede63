"""The answer to a user's own SPARQL query, from an endpoint or from RDF in an embedded store."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyoxigraph as ox

from kgml.base.errors import DataError, UsageError
from kgml.base.progress import step
from kgml.loaders.downloads import download, names_a_file
from kgml.loaders.endpoint.remote import latest_rows
from kgml.loaders.files import existing
from kgml.loaders.portals import portal_of
from kgml.loaders.rdf import parsing
from kgml.loaders.reading import Reading
from kgml.loaders.unpack import decoded, read_bytes
from kgml.queries import results
from kgml.queries.credentials import parse_url
from kgml.queries.http import Session
from kgml.queries.sparql import Endpoint, Query


def read_query(given: str | Path) -> Query:
    """From the query itself, or the name of a file that holds it."""
    if isinstance(given, Path) or not re.search(
        r"(?i)[{<]|^\s*(SELECT|ASK|CONSTRUCT|DESCRIBE)\s+[?$*(]", given
    ):
        path = existing(given)
        given = re.sub(r"\r\n?", "\n", decoded(read_bytes(path), path))
    return Query.parse(given)


def answer(query: Query, reading: Reading) -> pl.DataFrame:
    """The whole result. In files, the default graph holds the named graphs' triples too."""
    if not reading.source:
        raise UsageError("Say what to query with --source: an endpoint URL, RDF files or a folder.")
    if query.federated and reading.offline:
        raise UsageError("A SERVICE clause needs the network. Leave out --offline.")
    endpoints = list(filter(None, map(_endpoint, reading.source)))
    if not endpoints:
        return _from_store(query, reading)
    if len(reading.source) > 1:
        raise UsageError("A query goes to one endpoint, or to any number of files. Give the endpoint alone.")
    (endpoint,) = endpoints
    with step(f"Asking {endpoint.url}"):
        return latest_rows(
            [endpoint.key, query.text], lambda: endpoint.whole(query), endpoint.url, reading
        ).table


def _is_url(source: Any) -> bool:
    return isinstance(source, str) and re.match("(?i)https?://", source) is not None


def _endpoint(source: Any) -> Endpoint | None:
    if not isinstance(source, str):
        return Endpoint.of(source) if hasattr(source, "setQuery") else None
    if (known := portal_of(source)) and not Path(source).exists():
        name, portal = known
        if portal.endpoint is None:
            raise UsageError(f"{name} has no SPARQL endpoint. Take its cubes with `kgml pull`.")
        return Endpoint.of(portal.endpoint)
    return Endpoint.of(source) if _is_url(source) and not names_a_file(parse_url(source).path) else None


def _files(source: str, reading: Reading) -> list[Path]:
    if _is_url(source):
        return [download(Session(source), "", reading).path]
    if source.startswith("example:"):
        from kgml.loaders.examples import example_file

        return [example_file(source.removeprefix("example:"))]
    if not (path := existing(source)).is_dir():
        return [path]
    inside = sorted(file for file in path.rglob("*") if file.is_file())
    visible = (file for file in inside if "/." not in f"/{file.relative_to(path).as_posix()}")
    if found := [file for file in visible if names_a_file(file.name) and parsing.syntax_of(file)]:
        return found
    raise DataError(f"{path} holds no RDF files.")


def _quads(source: Any, reading: Reading) -> Iterator[ox.Quad]:
    if isinstance(source, str):
        for path in _files(source, reading):
            yield from parsing.quads(path, reading.encoding)
    elif isinstance(source, ox.Store | ox.Dataset):
        yield from source
    elif hasattr(source, "namespace_manager"):
        syntax = "nquads" if source.context_aware else "nt"
        yield from ox.parse(source.serialize(format=syntax), ox.RdfFormat.N_QUADS, lenient=True)
    else:
        raise UsageError(f"A {type(source).__name__} cannot be queried. Turn it into RDF with `kgml.ingest`.")


def _from_store(query: Query, reading: Reading) -> pl.DataFrame:
    store = ox.Store()
    if not query.federated:
        _run(store, query)  # A typing error should not wait for the files to load.
    with step("Loading RDF"):
        for source in reading.source:
            store.bulk_extend(_quads(source, reading))
        store.update("INSERT { ?s ?p ?o } WHERE { GRAPH ?g { ?s ?p ?o } }")
    with step("Running the query"):
        return _run(store, query)


def _run(store: ox.Store, query: Query) -> pl.DataFrame:
    try:
        found = store.query(query.text)
        if isinstance(found, ox.QueryTriples):
            built = ox.Store()
            built.bulk_extend(ox.Quad(*triple) for triple in found)
            found = built.query("SELECT ?subject ?predicate ?object { ?subject ?predicate ?object }")
        assert not isinstance(found, ox.QueryTriples)
        return results.from_json(found.serialize(format=ox.QueryResultsFormat.JSON) or b"")
    except SyntaxError as error:
        raise UsageError(f"The query is not valid SPARQL: {str(error)[:300]}") from None
    except (RuntimeError, OSError, results.Malformed) as error:
        raise DataError(f"The query failed: {error}") from None
