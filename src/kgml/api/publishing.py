"""Publish a run as RDF or as layers, and serve RDF."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kgml.base.errors import UsageError
from kgml.base.files import scratch_folder
from kgml.kg.export import SHAPE_SUFFIXES, suffix_among
from kgml.kg.vocabulary import DEFAULT_BASE
from kgml.kg.writer import SUFFIXES
from kgml.publish.rdf import write_results
from kgml.publish.rdf.identifiers import Identifiers
from kgml.run import Run

if TYPE_CHECKING:
    from kgml.publish.server import Server

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Published:
    run: str
    """The run's IRI, which also names its graph."""
    contents: Mapping[str, int]
    """The observations of each cube, or the rows of each layer."""
    state: str = "written"
    """On a server: "created", "replaced" or "unchanged"."""


def publish(
    run: PathLike,
    output: PathLike | None = None,
    *,
    to: str | None = None,
    base: str | None = None,
    update_url: str | None = None,
) -> Published:
    """Write a run's predictions, explanations and scores to the file `output`, or `to` a graph store.

    The suffix chooses an RDF syntax, GeoPackage or GeoParquet. New IRIs start with `base`.
    """
    if (output is None) == (to is None):
        raise UsageError("Give either -o FILE, such as results.ttl, or --to URL.")
    opened, base = Run(run), base or DEFAULT_BASE
    iri = Identifiers(opened, base).iri
    if to is not None:
        from kgml.publish.store import put_graph

        with scratch_folder() as folder:
            contents = write_results(opened, turtle := folder / "results.ttl", base)
            return Published(iri, contents, put_graph(to, iri, turtle, update_url))
    path = Path(output or "").expanduser()
    if path.exists() and path.resolve().is_relative_to(opened.folder.resolve()) and path.suffix == ".parquet":
        raise UsageError(f"{path} is a part of the run. Give -o another name.")
    if suffix_among(path, (*SUFFIXES, *SHAPE_SUFFIXES)) in SUFFIXES:
        return Published(iri, write_results(opened, path, base))
    from kgml.publish.layers import write_layers

    return Published(iri, write_layers(opened, path))


def serve(*sources: PathLike, host: str = "127.0.0.1", port: int = 7878, base: str | None = None) -> "Server":
    """Start a read-only SPARQL endpoint, with a query page, for runs and RDF files. Port 0 takes any free one.

    with kgml.serve("run", port=0) as server:
        kgml.query("SELECT * { ?s ?p ?o } LIMIT 5", source=server.url)
    """
    from kgml.publish.server import Server

    with scratch_folder() as folder:
        files = [Path(source).expanduser() for source in sources]
        for number, path in enumerate(files):
            if path.is_dir():
                files[number] = folder / f"{number}.ttl"
                write_results(Run(path), files[number], base or DEFAULT_BASE)
            elif not path.exists():
                raise UsageError(f"There is no run or file {path}.")
        return Server(files, host, port)
