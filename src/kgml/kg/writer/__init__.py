"""The one RDF writer: cubes, places and further blocks of triples, streamed by columns in any syntax."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from kgml.base.errors import UsageError, listed
from kgml.base.files import writing_file
from kgml.base.progress import step
from kgml.kg.cube import Cube
from kgml.kg.vocabulary import DEFAULT_BASE
from kgml.kg.writer.blocks import Block, Column, describe, iris, numbers, texts
from kgml.kg.writer.cubes import label_blocks, observation_blocks, structure_blocks
from kgml.kg.writer.names import Names, well_formed
from kgml.kg.writer.places import place_blocks
from kgml.kg.writer.syntaxes import JsonLd, RdfXml, Syntax, Turtle

if TYPE_CHECKING:
    from kgml.kg.geography import Geography

__all__ = [
    "SUFFIXES",
    "Block",
    "Column",
    "Names",
    "describe",
    "iris",
    "numbers",
    "rdf_suffix",
    "texts",
    "write_rdf",
]

# Each suffix's syntax, and whether it has named graphs.
SUFFIXES: dict[str, tuple[type[Syntax], bool]] = {
    ".nt": (Syntax, False),
    ".nq": (Syntax, True),
    ".ttl": (Turtle, False),
    ".n3": (Turtle, False),
    ".trig": (Turtle, True),
    ".rdf": (RdfXml, False),
    ".owl": (RdfXml, False),
    ".xml": (RdfXml, False),
    ".jsonld": (JsonLd, True),
}


def rdf_suffix(path: Path | str) -> str:
    """The suffix that says which syntax to write, or an error. Call it to refuse a name before long work."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        raise UsageError(
            f"{path} does not name an RDF format. End it in {listed(SUFFIXES, 20)}; .gz may follow."
        )
    return suffix


def _blocks(cubes: Sequence[Cube], geography: "Geography | None", names: Names) -> Iterator[Block]:
    for cube in cubes:
        yield from structure_blocks(cube, names)
    yield from label_blocks(cubes, names)
    for cube in cubes:
        yield from observation_blocks(cube, names)
    if geography is not None:
        yield from place_blocks(geography, names)


def write_rdf(
    path: Path | str,
    cubes: Iterable[Cube],
    geography: "Geography | None" = None,
    *,
    extra: Iterable[Block] = (),
    base: str = DEFAULT_BASE,
    graph: str | None = None,
) -> None:
    """Write a file whole or not at all, in the syntax of its suffix. The same input gives the same bytes.

    Plain names get the IRIs that `Names(base)` gives. `extra` is made with `describe`. `graph` names the
    graph in N-Quads, TriG and JSON-LD; the other syntaxes have none.
    """
    kind, has_graphs = SUFFIXES[rdf_suffix(path)]
    if graph is not None and not well_formed(graph):
        raise UsageError(f'The graph name "{graph}" is not an IRI.')
    syntax, names = kind(graph if has_graphs else None), Names(base, for_xml=kind is RdfXml)
    with step(f"Writing {Path(path).name}"), writing_file(Path(path)) as partial, ExitStack() as stack:
        file: IO[bytes] | Any = stack.enter_context(partial.open("wb"))
        if partial.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        # One piece is written, or packed, while the next is spelled.
        behind = stack.enter_context(ThreadPoolExecutor(1))
        written = behind.submit(file.write, syntax.header.encode())
        for block in chain(_blocks(list(cubes), geography, names), extra):
            for text in syntax.encode(block):
                written.result()
                written = behind.submit(file.write, text)
        written.result()
        file.write(syntax.footer.encode())
