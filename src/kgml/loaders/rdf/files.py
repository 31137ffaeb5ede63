"""The loader of RDF files, and of graphs that are already in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from kgml.base.progress import step
from kgml.kg.source import Holdings
from kgml.loaders.rdf import parsing
from kgml.loaders.rdf.cubes import cubes_of
from kgml.loaders.reading import Reading


def claims(path: Path, reading: Reading) -> bool:
    return parsing.syntax_of(path) is not None


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    """The files as one graph, so a cube's structure, observations and places may each have their own."""
    triples = parsing.read(paths, reading.encoding)
    with step("Finding cubes and places"):
        return cubes_of(triples, reading)


def load_object(graph: Any, reading: Reading) -> Holdings:
    """From an rdflib Graph or Dataset, or a pyoxigraph Store or Dataset."""
    is_oxigraph = isinstance(graph, ox.Store | ox.Dataset)
    return cubes_of(parsing.from_quads(graph) if is_oxigraph else parsing.from_rdflib(graph), reading)
