"""A file's bytes and text, gzipped or not, within a stated size."""

import gzip
import io
import json
import re
import unicodedata
import zipfile
import zlib
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from kgml.base.errors import DataError, UsageError
from kgml.base.storage import reading

# For formats that are read whole: tables, workbooks, JSON and layers.
MAX_UNPACKED = 2**30
HEAD = 2**16
# Cubes pack about 50 to 1. Past the first `_ALWAYS` bytes, a file may unpack to this many times its size.
MAX_RATIO = 300
_ALWAYS = 2**27
_ENCODINGS = ["utf_8", "utf_16", "cp949", "cp1252"]
_KOREAN_WORD = re.compile(rb"([\xb0-\xc8][\xa1-\xfe]){2}")


def suffix_of(path: Path) -> str:
    """The suffix in lower case, before any ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    """The name without its suffix and any ".gz"."""
    return unicodedata.normalize("NFC", Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem)


def check_size(size: int, path: Path) -> None:
    if size > MAX_UNPACKED:
        raise DataError(
            f"{path} unpacks to more than {MAX_UNPACKED // 2**20:,} MB. Split it into smaller files."
        )


def check_ratio(unpacked: int, packed: int, path: Path) -> None:
    if unpacked > max(_ALWAYS, MAX_RATIO * packed):
        raise DataError(
            f"{path} unpacks to more than {MAX_RATIO} times its size. If you trust it, unpack it first."
        )


def check_archive(archive: Any, path: Path) -> None:
    """Refuse a zip, such as a workbook, whose members are too large."""
    if zipfile.is_zipfile(archive):
        with reading(path), zipfile.ZipFile(archive) as opened:
            check_size(size := sum(member.file_size for member in opened.infolist()), path)
            check_ratio(size, sum(member.compress_size for member in opened.infolist()), path)


def read_bytes(path: Path, most: int | None = None) -> bytes:
    """The unpacked content, or its first `most` bytes."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            if most is None and not packed:
                check_size(path.stat().st_size, path)
            stream = gzip.GzipFile(fileobj=file) if packed else file
            if most or not packed:
                return stream.read(most or -1)
            data = io.BytesIO()
            while data.write(stream.read(2**24)):
                check_size(data.tell(), path)
                check_ratio(data.tell(), file.tell(), path)
            return data.getvalue()
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {error}. If it was downloaded, fetch it again.") from error


def decoded(data: bytes, path: Path, encoding: str | None = None) -> str:
    """Bytes as text, with accents composed."""
    if encoding:
        try:
            text = data.decode(encoding)
        except LookupError:
            raise UsageError(f'There is no encoding "{encoding}". Try utf-8, cp949 or cp1252.') from None
        except UnicodeError as error:
            raise DataError(f"{path} is not in {encoding}: {error}. Give another --encoding.") from None
    else:
        matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
        # They come best first, but what is valid as UTF-8 is UTF-8, however odd its text.
        # Grid codes look odd in any encoding, and no Western text has the bytes of a Korean word.
        sure = ["utf_8", *(["cp949"] if _KOREAN_WORD.search(data, 0, HEAD) else [])]
        match = max(matches, key=lambda m: [name in m.could_be_from_charset for name in sure], default=None)
        if match is None:
            raise DataError(f"The encoding of {path} is not known. Save it as UTF-8, or give --encoding.")
        text = str(match)
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def read_head(path: Path, encoding: str | None = None) -> str:
    """The first 64 kB as text, cut where no character is split."""
    data = read_bytes(path, HEAD)
    if len(data) == HEAD and b"\0" not in data[:64]:
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or data.rfind(b",")]
    return decoded(data, path, encoding)


def read_json(path: Path, encoding: str | None = None) -> Any:
    try:
        return json.loads(decoded(read_bytes(path), path, encoding))
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {error.lineno}: not valid JSON. {error.msg}.") from None
    except RecursionError:
        raise DataError(f"{path} is nested too deeply to be statistics.") from None
