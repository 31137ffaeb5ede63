"""A file's bytes and text, gzipped or not, within a stated size."""

import gzip
import json
import unicodedata
import zipfile
import zlib
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from kgml.base.errors import DataError, UsageError

# For formats that are read whole: tables, workbooks, JSON and layers.
MAX_UNPACKED = 2**30
HEAD = 2**16
_ENCODINGS = ["utf_8", "utf_16", "cp949", "cp1252"]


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


def check_archive(archive: Any, path: Path) -> None:
    """Refuse a zip, such as a workbook, whose members are too large."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as opened:
            check_size(sum(member.file_size for member in opened.infolist()), path)


def read_bytes(path: Path, most: int | None = None) -> bytes:
    """The unpacked content, or its first `most` bytes."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            if most is None and not packed:
                check_size(path.stat().st_size, path)
            stream = gzip.GzipFile(fileobj=file) if packed else file
            data = stream.read(most or (MAX_UNPACKED + 1 if packed else -1))
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {error}. If it was downloaded, fetch it again.") from error
    check_size(len(data), path)
    return data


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
        match = max(matches, key=lambda found: "utf_8" in found.could_be_from_charset, default=None)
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
