"""An RDF file's content as UTF-8, held to limits before a parser sees it."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np

from kgml.base.errors import DataError
from kgml.base.progress import step
from kgml.loaders.unpack import check_ratio, decoded, read_bytes

BLOCK = 2**24
MAX_LINE = 2**27
MAX_DEPTH = 500
MAX_ENTITY = 4096
Block = bytes | bytearray
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _deepest(marks: list[bytes] | np.ndarray, opening: list[Any], depth: int = 0) -> int:
    """The depth after a run of brackets, which may not pass the limit."""
    depths = depth + np.cumsum(np.where(np.isin(marks, opening), 1, -1))
    if depths.max(initial=0) > MAX_DEPTH:
        raise RecursionError
    return max(int(depths[-1]), 0) if len(depths) else depth


def shallow(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks, held to the limit on quoted triples: the one thing that pyoxigraph nests on the call stack."""
    depth = 0
    for block in blocks:
        if depth or (b"(" in block and b"<<(" in block):
            depth = _deepest(list(map(bytes, re.findall(rb"<<\(|\)>>", block))), [b"<<("], depth)
        yield block


def _whole_lines(path: Path) -> Iterator[tuple[Block, int]]:
    with path.open("rb") as file:
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        if stream.peek(2)[:2] in _UTF16:
            stream = io.BufferedReader(io.BytesIO(_document(path, None)))
        if stream.peek(3)[:3] == codecs.BOM_UTF8:
            stream.read(3)
        unpacked = 0
        # Room is left at the end of a block, so that finishing its last line does not copy it.
        while size := stream.readinto(memoryview(block := bytearray(BLOCK + 2**16))[:BLOCK]):
            block[size:] = rest = stream.readline(MAX_LINE)
            if len(rest) >= MAX_LINE:
                raise DataError(f"{path} has a line of more than {MAX_LINE // 2**20} MB. Is it RDF?")
            unpacked += len(block)
            check_ratio(unpacked, file.tell(), path)
            block += b"" if block.endswith(b"\n") else b"\n"
            yield block, file.tell()


def blocks(path: Path, encoding: str | None = None) -> Iterator[Block]:
    """A file of the Turtle family, in runs of whole lines. `encoding` applies to what is not UTF-8."""
    done = 0
    try:
        with step(f"Parsing {path.name}", path.stat().st_size or None) as advance:
            for block, position in _whole_lines(path):
                advance(position - done)
                done = position
                yield _recoded(block, path, encoding)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {error}. If it was downloaded, fetch it again.") from error


def statements_in(path: Path) -> float:
    """About how many statements a file of the Turtle family has, if the rest is like its first megabyte."""
    with path.open("rb") as file, suppress(gzip.BadGzipFile, EOFError, zlib.error):
        start = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(2**20)
        return len(re.findall(rb";\s|\.[ \r]*\n", start)) * path.stat().st_size / max(file.tell(), 1)
    return 0


def _recoded(data: Block, path: Path, encoding: str | None) -> Block:
    if encoding and data.decode(errors="ignore").encode() != data:
        return decoded(bytes(data), path, encoding).encode()
    return data


def _document(path: Path, encoding: str | None) -> bytes:
    data = read_bytes(path)
    declared = re.match(rb"\s*<\?xml[^>]*encoding=[\"'](?!(?i:utf-?8))([\w.-]+)", data)
    if data[:2] in _UTF16 or declared:
        return decoded(data, path, declared[1].decode() if declared else "utf-16").encode()
    return bytes(_recoded(data.removeprefix(codecs.BOM_UTF8), path, encoding))


def json_document(path: Path, encoding: str | None = None) -> bytes:
    data = _document(path, encoding)
    bare = np.frombuffer(re.sub(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', b"", data), dtype=np.uint8)
    _deepest(bare[np.isin(bare, list(b"{}[]"))], list(b"{["))
    return data


def _check_entities(doctype: bytes, path: Path) -> None:
    sizes: dict[bytes, int] = {}
    for name, value in re.findall(rb"<!ENTITY\s*%?\s*(\S+)\s+([^<]*)", doctype):
        sizes[name] = len(value) + sum(sizes.get(used, 0) for used in re.findall(rb"&([^;&]+);", value))
        if value.startswith((b"SYSTEM", b"PUBLIC")):
            raise DataError(f"{path} takes an XML entity from elsewhere, and reading a file fetches nothing.")
        if sizes[name] > MAX_ENTITY:
            raise DataError(f"{path} has an XML entity of more than {MAX_ENTITY:,} bytes.")


def xml_document(path: Path, encoding: str | None = None) -> bytes:
    """Well-formed XML. pyoxigraph alone takes a file that is cut short for a whole one."""
    data = re.sub(rb"\A(\s*)<\?xml[^>]*\?>", rb"\1", _document(path, encoding))
    parser, depth = expat.ParserCreate(), 0

    def move(by: int) -> None:
        nonlocal depth
        depth += by
        if depth > MAX_DEPTH:
            raise RecursionError

    parser.StartElementHandler = lambda *_: move(1)
    parser.EndElementHandler = lambda _: move(-1)
    parser.EndDoctypeDeclHandler = lambda: _check_entities(data[: parser.CurrentByteIndex], path)
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise SyntaxError(expat.errors.messages[error.code], (None, error.lineno, None, None)) from None
    return data
