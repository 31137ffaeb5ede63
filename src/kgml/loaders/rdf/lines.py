"""N-Triples and N-Quads, read by columns.

A block of lines is cut at the first two gaps of each line, without copying, and the pieces are numbered by a
hash table. Only the distinct pieces are then checked against the grammar and turned into terms.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
import pyoxigraph as ox

from kgml.loaders.rdf.content import Block, shallow
from kgml.loaders.rdf.terms import BLANK, IRI, LITERAL, from_ntriples, from_oxigraph
from kgml.loaders.rdf.triples import Part

_OBJECT = f"{IRI}|{BLANK}|{LITERAL}"
_USUAL = rf"^(?:(?:{IRI}|{BLANK})[ \t]|(?:{_OBJECT}) \.\r?\n)$"
_TAIL = rf"^({_OBJECT})(?:[ \t]+(?:{IRI}|{BLANK}))?[ \t]*\.[ \t\r]*\n$"


def _cut(block: Block, ends: np.ndarray) -> pa.Array:
    offsets = pa.py_buffer(np.concatenate([[0], ends]))
    return pa.Array.from_buffers(pa.large_binary(), len(ends), [None, offsets, pa.py_buffer(block)])


def read_block(block: Block) -> list[Part]:
    """The triples of whole lines, the last of which ends in a newline.

    Raises SyntaxError or UnicodeDecodeError, which give the place within the block.
    """
    data = np.frombuffer(block, dtype=np.uint8)
    gaps = np.flatnonzero(data <= ord(" "))
    last = np.flatnonzero(data[gaps] == ord("\n"))
    first = np.concatenate([[0], last[:-1] + 1])
    ends = gaps[np.column_stack([first, np.minimum(first + 1, last), last])] + 1
    pieces = _cut(block, ends.ravel()).dictionary_encode()
    try:
        words = pl.Series(pieces.dictionary.cast(pa.large_string()))
    except pa.ArrowInvalid:
        block.decode()
        raise
    s, p, o = pieces.indices.to_numpy().reshape(-1, 3).T

    # A piece is a node or the tail of a line. Picking a term out of a tail is slower than matching the whole.
    usual, is_tail = words.str.contains(_USUAL), words.str.ends_with("\n").to_numpy()
    others = (~usual).arg_true()
    written = words.str.strip_chars_end(" \t.\r\n").scatter(others, words.gather(others).str.extract(_TAIL))
    is_node = usual.to_numpy() & ~is_tail
    is_iri = is_node & words.str.starts_with("<").to_numpy()
    plain = is_node[s] & is_iri[p] & written.is_not_null().to_numpy()[o]
    # A trip through Arrow frees the earlier spellings, which a polars column holds on to.
    terms = pl.Series(from_ntriples(written.fill_null("")).to_arrow())
    parts = [Part(terms, s[plain], p[plain], o[plain])]

    if len(odd := np.flatnonzero(~plain & (np.diff(ends[:, 2], prepend=0) > 1))):
        lines = _cut(block, ends[:, 2]).take(odd)
        try:
            parts.append(_parsed(lines.buffers()[2].to_pybytes()))
        except SyntaxError:
            # Read together, a fault can show only on a later line.
            for number, line in zip(odd, lines.to_pylist(), strict=True):
                try:
                    _parsed(line)
                except SyntaxError as error:
                    error.lineno = int(number) + 1
                    raise error from None
            raise
    return parts


def _parsed(lines: bytes) -> Part:
    return read_quads(ox.parse(bytes(next(shallow([lines]))), ox.RdfFormat.N_QUADS, lenient=True))


def read_quads(quads: Iterable[ox.Quad | ox.Triple]) -> Part:
    """Term by term. Raises a SyntaxError, whose `text` is the IRI, for one that ran on past its end."""
    written = [from_oxigraph(term) for quad in quads for term in (quad.subject, quad.predicate, quad.object)]
    terms = pl.Series(written, dtype=pl.String)
    # The lenient parser takes any character in an IRI, and so runs on to the end of the next one.
    if len(unclosed := terms.filter(terms.str.contains(r'(?s)^[^"].*[<\n]|[<\n][^"]*[^"]$'))):
        raise SyntaxError("An IRI is not closed", (None, None, None, unclosed[0].rpartition('"^^')[2]))
    return Part(terms, *np.arange(len(terms), dtype=np.int32).reshape(-1, 3).T)
