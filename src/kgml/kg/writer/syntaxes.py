"""Blocks as text. Each syntax lays out one row as pieces, and Arrow joins the pieces of many rows at once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgml.base.errors import DataError
from kgml.kg.vocabulary import PREFIXES, RDF, TYPE
from kgml.kg.writer.blocks import DOUBLE, INTEGER, STRING, TEXT, Block, Column

# The same text in every row, or a text for each. A null leaves its statement out.
Piece: TypeAlias = str | pa.Array

_ROWS = 8192
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"} | {
    chr(code): f"\\u{code:04X}" for code in (*range(9), 11, 12, *range(14, 32), 0x85, 0x2028, 0x2029)
}
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"}
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_XML_NAME = re.compile(r"(?<!%)(?<!%[0-9A-Fa-f])[A-Za-z_À-ÖØ-öø-ž가-힣][A-Za-z0-9_.À-ÖØ-öø-ž가-힣-]*$")
_LOCAL = "(?:[A-Za-z0-9_]|%[0-9A-F]{2})(?:[A-Za-z0-9_-]|%[0-9A-F]{2})*"


def xml_name(iri: str) -> str:
    """The longest end of an IRI that is an XML name, or ""."""
    found = _XML_NAME.search(iri)
    return found[0] if found else ""


def joined(pieces: Sequence[Piece], nulls: str = "emit_null") -> Piece:
    """The pieces of each row, end to end."""
    merged: list[Piece] = []
    for constant, run in groupby(pieces, key=lambda piece: isinstance(piece, str)):
        alike = list(run)
        merged += ["".join(alike)] if constant else alike
    if len(merged) == 1 and isinstance(merged[0], str):
        return merged[0]
    arguments = [pa.scalar(piece, TEXT) if isinstance(piece, str) else piece for piece in (*merged, "")]
    return pc.binary_join_element_wise(*arguments, null_handling=nulls)


def _content(text: pa.Array) -> pa.Buffer:
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, dtype=np.int64)
    return data[ends[text.offset] : ends[text.offset + len(text)]]


def _escaped(text: Piece, escapes: Mapping[str, str]) -> Piece:
    if isinstance(text, str):
        return text.translate(str.maketrans(dict(escapes)))
    content = _content(text).to_pybytes() if text.null_count < len(text) else b""
    for character, escape in escapes.items():
        if character.encode() in content:
            text = pc.replace_substring(text, character, escape)
    return text


def _lexical(values: Piece, escapes: Mapping[str, str]) -> Piece:
    if isinstance(values, str) or values.type == TEXT:
        return _escaped(values, escapes)
    # Arrow writes the shortest digits that read back as the same double.
    text = values.cast(TEXT)
    if pc.is_finite(values).false_count:
        text = pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "INF")
    return text


class Syntax:
    """N-Triples, or with a graph N-Quads. The other syntaxes override its parts."""

    header = footer = ""

    def __init__(self, graph: str | None) -> None:
        self.graph = graph

    def subject(self, iris: Piece) -> list[Piece]:
        return ["<", iris, ">"]

    def object(self, column: Column) -> list[Piece]:
        if column.datatype is None:
            return ["<", column.values, ">"]
        typed = "" if column.datatype == STRING else f"^^<{column.datatype}>"
        return [
            '"',
            _lexical(column.values, _ESCAPES),
            '"',
            f"@{column.language}" if column.language else typed,
        ]

    def statement(self, predicate: str, column: Column) -> list[Piece]:
        return [f" <{predicate}> ", *self.object(column), f" <{self.graph}> .\n" if self.graph else " .\n"]

    def row(self, subject: Piece, statements: Sequence[list[Piece]]) -> list[list[Piece]]:
        """Groups of pieces, each written whole or not at all."""
        return [[subject, *statement] for statement in statements]

    def encode(self, block: Block) -> Iterator[bytes | pa.Buffer]:
        """The block as UTF-8, a few thousand rows at a time. A distinct value is spelled once."""
        spelled = {
            index: joined(self.statement(predicate, column))
            for index, (predicate, column) in enumerate(block.properties)
            if column.codes is not None or isinstance(column.values, str)
        }
        for start in range(0, len(block) if block.properties else 0, _ROWS):
            subjects, *objects = _rows(block, start)
            if not isinstance(subjects.rows, str) and not len(subjects.rows):
                continue
            statements = [
                self.statement(predicate, column)
                if index not in spelled
                else [spelled[index] if column.codes is None else pc.take(spelled[index], column.codes)]
                for index, ((predicate, _), column) in enumerate(zip(block.properties, objects, strict=True))
            ]
            pieces: list[Piece] = []
            for group in self.row(joined(self.subject(subjects.expanded())), statements):
                gaps = any(not isinstance(piece, str) and piece.null_count for piece in group)
                pieces += [joined(group)] if gaps else group
            text = joined(pieces, "replace")
            if isinstance(text, str):
                yield text.encode()
            elif len(text):
                yield _content(text)


def _rows(block: Block, start: int) -> list[Column]:
    """The subjects and objects of the next rows, without those that make no triple."""
    columns = [block.subjects, *(column for _, column in block.properties)]
    rows = [c.rows if isinstance(c.rows, str) else c.rows[start : start + _ROWS] for c in columns]
    needed = [] if isinstance(rows[0], str) or not rows[0].null_count else [rows[0].is_valid()]
    if all(not isinstance(values, str) and values.null_count for values in rows[1:]):
        needed.append(reduce(pc.or_, map(pc.is_valid, rows[1:])))
    if needed:
        keep = reduce(pc.and_, needed)
        rows = [values if isinstance(values, str) else pc.filter(values, keep) for values in rows]
    return [
        replace(column, values=values) if column.codes is None else replace(column, codes=values)
        for column, values in zip(columns, rows, strict=True)
    ]


class Turtle(Syntax):
    """Turtle, or with a graph TriG. A long column's namespace gets a prefix just before its block."""

    def __init__(self, graph: str | None) -> None:
        super().__init__(graph)
        self.prefixes = {namespace: prefix for prefix, namespace in PREFIXES.items()}
        self.header = "".join(f"@prefix {p}: <{n}> .\n" for p, n in PREFIXES.items()) + "\n"

    @staticmethod
    def _namespace(iris: Piece) -> str:
        first = iris if isinstance(iris, str) else next(iter(iris.drop_null()[:1].to_pylist()), "")
        return first[: max(map(first.rfind, "/#:")) + 1]

    def subject(self, iris: Piece) -> list[Piece]:
        namespace = self._namespace(iris)
        if namespace not in self.prefixes:
            return ["<", iris, ">"]
        prefix = self.prefixes[namespace] + ":"
        if isinstance(iris, str):
            local = iris[len(namespace) :]
            return [prefix + local if re.fullmatch(_LOCAL, local) else f"<{iris}>"]
        fits = pc.match_substring_regex(iris, rf"^\Q{namespace}\E{_LOCAL}$")
        short = pc.binary_replace_slice(iris, 0, len(namespace.encode()), prefix)
        return [pc.if_else(fits, short, joined(["<", iris, ">"])) if fits.false_count else short]

    def object(self, column: Column) -> list[Piece]:
        values = column.values
        if column.datatype is None:
            return self.subject(values)
        if not isinstance(values, str) and values.type != TEXT and not pc.is_finite(values).false_count:
            text = values.cast(TEXT)
            if column.datatype == INTEGER:
                return [text]
            if column.datatype == DOUBLE:
                return [text, pc.if_else(pc.match_substring(text, "e"), "", "e0").cast(TEXT)]
        *literal, suffix = super().object(column)
        return [*literal, "^^", *self.subject(column.datatype)] if suffix[:1] == "^" else [*literal, suffix]

    def statement(self, predicate: str, column: Column) -> list[Piece]:
        return [
            " ",
            *(["a"] if predicate == TYPE else self.subject(predicate)),
            " ",
            *self.object(column),
            ";",
        ]

    def row(self, subject: Piece, statements: Sequence[list[Piece]]) -> list[list[Piece]]:
        return [[subject], *statements, [" .\n"]]

    def encode(self, block: Block) -> Iterator[bytes | pa.Buffer]:
        columns = [block.subjects, *(c for _, c in block.properties if c.datatype is None)]
        for iris in [*(c.values for c in columns), *dict(block.properties)] if len(block) > 20 else ():
            if (namespace := self._namespace(iris)) and namespace not in self.prefixes:
                word = [*re.findall("[A-Za-z]+", namespace)][-1][:8].lower()
                self.prefixes[namespace] = f"{word}{len(self.prefixes) - len(PREFIXES)}"
                yield f"@prefix {self.prefixes[namespace]}: <{namespace}> .\n".encode()
        yield f"<{self.graph}> {{\n".encode() if self.graph else b""
        yield from super().encode(block)
        yield b"}\n" if self.graph else b""


class RdfXml(Syntax):
    header = f'<?xml version="1.0" encoding="UTF-8"?>\n<rdf:RDF xmlns:rdf="{RDF}">\n'
    footer = "</rdf:RDF>\n"

    def subject(self, iris: Piece) -> list[Piece]:
        return ['<rdf:Description rdf:about="', _escaped(iris, _ENTITIES), '">\n']

    def statement(self, predicate: str, column: Column) -> list[Piece]:
        if not (name := xml_name(predicate)):
            raise DataError(f"RDF/XML cannot write the property {predicate}. Write .ttl or .nt instead.")
        tag = f'  <p:{name} xmlns:p="{_escaped(predicate.removesuffix(name), _ENTITIES)}"'
        text = _lexical(column.values, _ENTITIES)
        if column.datatype is None:
            return [tag, ' rdf:resource="', text, '"/>\n']
        checked = pa.array([text]) if isinstance(text, str) else text
        if len(bad := checked.filter(pc.match_substring_regex(checked, _NOT_XML))):
            shown = repr(bad[0].as_py()[:60])
            raise DataError(f"RDF/XML cannot hold the control character in {shown}. Write .ttl instead.")
        typed = "" if column.datatype == STRING else f' rdf:datatype="{_escaped(column.datatype, _ENTITIES)}"'
        return [
            tag,
            f' xml:lang="{column.language}"' if column.language else typed,
            ">",
            text,
            f"</p:{name}>\n",
        ]

    def row(self, subject: Piece, statements: Sequence[list[Piece]]) -> list[list[Piece]]:
        return [[subject], *statements, ["</rdf:Description>\n"]]


class JsonLd(Syntax):
    """With full IRIs and no context, so that reading it fetches nothing."""

    footer = "\n]}\n"

    def __init__(self, graph: str | None) -> None:
        super().__init__(graph)
        self.header = "{" + (f'"@id":"{graph}",' if graph else "") + '"@graph":['
        self.begun = False

    def subject(self, iris: Piece) -> list[Piece]:
        return [',\n{"@id":"', iris, '"']

    def statement(self, predicate: str, column: Column) -> list[Piece]:
        if column.datatype is None:
            return [f',"{predicate}":{{"@id":"', column.values, '"}']
        kind = f'"@language":"{column.language}"' if column.language else f'"@type":"{column.datatype}"'
        text = _lexical(column.values, _ESCAPES)
        if column.datatype == STRING and not column.language:
            return [f',"{predicate}":"', text, '"']
        return [f',"{predicate}":{{"@value":"', text, f'",{kind}}}']

    def row(self, subject: Piece, statements: Sequence[list[Piece]]) -> list[list[Piece]]:
        return [[subject], *statements, ["}"]]

    def encode(self, block: Block) -> Iterator[bytes | pa.Buffer]:
        # An object has each key once, so a predicate that comes again starts another object.
        waiting = list(block.properties)
        while waiting:
            layer = tuple(pair for i, pair in enumerate(waiting) if pair[0] not in dict(waiting[:i]))
            waiting = [pair for i, pair in enumerate(waiting) if pair[0] in dict(waiting[:i])]
            for text in super().encode(Block(block.subjects, layer)):
                yield text if self.begun else text[1:]
                self.begun = True
