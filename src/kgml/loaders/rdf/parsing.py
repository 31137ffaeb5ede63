"""RDF files and graphs in memory, as `Triples`."""

import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
import pyoxigraph as ox

from kgml.base.errors import DataError, listed
from kgml.base.memory import require_memory
from kgml.loaders.rdf import content
from kgml.loaders.rdf.lines import read_block, read_quads
from kgml.loaders.rdf.terms import literal
from kgml.loaders.rdf.triples import Part, Triples
from kgml.loaders.unpack import HEAD, read_bytes, suffix_of

_BATCH = 100_000
_BYTES_A_STATEMENT = 80
_FORMAT = ox.RdfFormat


def syntax_of(path: Path) -> ox.RdfFormat | None:
    """The syntax that reads a file, or None if it is not RDF. N-Quads covers N-Triples, and TriG Turtle."""
    suffix = suffix_of(path)
    head = read_bytes(path, HEAD).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if re.match(rb"<\?xml|<!DOCTYPE|<!--|<[\w.:-]+\s+[\w:]+\s*=", head):
        return _FORMAT.RDF_XML if b"/22-rdf-syntax-ns#" in head or suffix in (".rdf", ".owl") else None
    linked = re.search(rb'"@(context|graph|id)"\s*:', head) and b'"FeatureCollection"' not in head
    if suffix == ".jsonld" or (suffix == ".json" and linked):
        return _FORMAT.JSON_LD
    if suffix in (".json", ".xml"):
        return None
    has_prefixes = re.search(rb"(?im)^[ \t]*@?(prefix|base)\s", head)
    return _FORMAT.N_QUADS if suffix in (".nt", ".nq") and not has_prefixes else _FORMAT.TRIG


class _Stream(io.RawIOBase):
    """Blocks of bytes as a file. A read never goes past the end of a block."""

    def __init__(self, blocks: Iterable[content.Block]) -> None:
        self.blocks, self.count, self.current = iter(blocks), 0, io.BytesIO()

    def read(self, size: int = -1, /) -> bytes:
        while not (data := self.current.read(size)) and (block := next(self.blocks, None)) is not None:
            self.current, self.count = io.BytesIO(block), self.count + 1
        return data


@contextmanager
def _faults(path: Path, before: Iterable[content.Block] = ()) -> Iterator[None]:
    """Turn a parser's complaint into a message. `before` is the text ahead of what it was given."""
    try:
        yield
    except (SyntaxError, UnicodeDecodeError) as error:
        if isinstance(error, SyntaxError):
            line, reason = error.lineno, re.sub(r"^Parser error [^:]*: ", "", error.msg)[:200]
            reason = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in reason)
        else:
            line, reason = error.object.count(b"\n", 0, error.start) + 1, "Invalid UTF-8"
        if "LoadDocumentCallback" in reason:
            raise DataError(
                f"{path} takes its JSON-LD context from elsewhere, and reading a file fetches nothing. "
                'Put the context itself under "@context".'
            ) from None
        skipped = sum(block.count(b"\n") for block in before)
        place = f"{path}, line {skipped + line}" if line else str(path)
        if "UTF-8" in reason:
            raise DataError(f"{place}: the text is not UTF-8. Save it so, or give --encoding.") from None
        raise DataError(f"{place}: not valid RDF. {reason.rstrip('.')}.") from None
    except RecursionError:
        raise DataError(
            f"{path} is nested more than {content.MAX_DEPTH} deep, too deep to be statistics."
        ) from None
    except MemoryError as error:
        if "buffer maximal size" not in str(error):
            raise
        raise DataError(
            f"{path} has a term of more than 16 MB, or a quote that is never closed. Only N-Triples and "
            "N-Quads may hold so long a term."
        ) from None


def quads(path: Path, encoding: str | None = None) -> Iterator[ox.Quad]:
    """A file's statements, with blank nodes of their own. Nothing is fetched, and a fault names its line."""
    syntax = syntax_of(path)
    if syntax is None:
        raise DataError(f"{path} is not RDF. If it was downloaded, it may be an error page.")

    def parse(source: Any) -> Iterator[ox.Quad]:
        return ox.parse(
            source, syntax, base_iri=path.resolve().as_uri(), rename_blank_nodes=True, lenient=True
        )

    with _faults(path):
        if syntax == _FORMAT.JSON_LD:
            yield from parse(content.json_document(path, encoding))
        elif syntax != _FORMAT.RDF_XML:
            yield from parse(_Stream(content.shallow(content.blocks(path, encoding))))
        else:
            # This parser does not count lines, so it is handed one at a time.
            lines = _Stream(io.BytesIO(content.xml_document(path, encoding)))
            try:
                yield from parse(lines)
            except SyntaxError as error:
                error.lineno = lines.count
                raise


def _parts_of(statements: Callable[[], Iterator[Any]]) -> list[Part]:
    """Writing N-Quads and reading them by columns is quicker than a look at each term from Python."""
    parts, stream = [], statements()
    try:
        while block := ox.serialize(islice(stream, _BATCH), format=_FORMAT.N_QUADS):
            parts += read_block(block)
    except SyntaxError:
        # A term such as a text tagged "en_GB" has no spelling in N-Quads.
        parts, stream = [], statements()
        while part := read_quads(islice(stream, _BATCH)):
            parts.append(part)
    return parts


def _line_of(text: str, path: Path, encoding: str | None) -> int | None:
    """The line on which some text first begins."""
    lines = 1
    for block in content.blocks(path, encoding):
        if (at := block.find(text.encode())) >= 0:
            return lines + block.count(b"\n", 0, at)
        lines += block.count(b"\n")
    return None


def _ahead(blocks: Iterable[content.Block]) -> Iterator[Future[list[Part]]]:
    """Read blocks on several threads, in order, with few in memory at once."""
    workers = min(pl.thread_pool_size(), 8)
    with ThreadPoolExecutor(workers) as pool:
        waiting: deque[Future[list[Part]]] = deque()
        for block in blocks:
            waiting.append(pool.submit(read_block, block))
            if len(waiting) > workers:
                yield waiting.popleft()
        yield from waiting


def _file_parts(path: Path, number: int, encoding: str | None) -> Iterator[Part]:
    if syntax_of(path) != _FORMAT.N_QUADS:
        try:
            yield from _parts_of(lambda: quads(path, encoding))
        except SyntaxError as error:
            error.lineno = _line_of(error.text or "", path, encoding)
            with _faults(path):
                raise
        return
    for count, reading in enumerate(_ahead(content.blocks(path, encoding))):
        with _faults(path, before=islice(content.blocks(path, encoding), count)):
            for part in reading.result():
                blank = part.terms.str.starts_with("_:").arg_true()
                yield replace(part, terms=part.terms.scatter(blank, part.terms.gather(blank) + f".{number}"))


def read(paths: Sequence[Path], encoding: str | None = None) -> Triples:
    """The files as one graph: named graphs are merged, and each file's blank nodes are its own."""
    files = sorted({path.resolve(): path for path in paths}.values())
    count = sum(map(content.statements_in, files))
    require_memory(
        f"Reading {listed((path.name for path in files), 2)}",
        _BYTES_A_STATEMENT * count,
        f"some {count / 1e6:,.1f} million statements",
        "give fewer files, or load them into a triple store and give its endpoint as --source",
    )
    return Triples.union(part for n, path in enumerate(files) for part in _file_parts(path, n, encoding))


def from_quads(statements: Iterable[ox.Quad | ox.Triple]) -> Triples:
    """From a pyoxigraph store, parser or CONSTRUCT result."""
    again = list(statements) if isinstance(statements, Iterator) else statements
    return Triples.union(_parts_of(lambda: iter(again)))


def from_rdflib(graph: Any) -> Triples:
    """From an rdflib Graph, or every graph of a Dataset."""
    import rdflib

    def term(node: Any) -> str:
        if isinstance(node, rdflib.Literal):
            return literal(str(node), node.datatype and str(node.datatype), node.language)
        return f"_:{node}" if isinstance(node, rdflib.BNode) else str(node)

    statements = graph.quads() if isinstance(graph, rdflib.ConjunctiveGraph) else graph
    terms = [term(node) for statement in statements for node in statement[:3]]
    return Triples.of(terms[0::3], terms[1::3], terms[2::3])
