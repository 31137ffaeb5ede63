"""Frozen dataclasses on disk, in a form that cannot run code.

A file is a zip of `value.json` with the arrays (.npy), tables (Parquet) and bytes that it points to.
Loading follows the type hints of the class that the caller asks for, so a file never names code to import.
A field that an older file lacks takes its default.
"""

import dataclasses
import hashlib
import io
import json
import types
import typing
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from kgml.base.errors import DataError, KgmlError
from kgml.base.files import writing_file
from kgml.base.memory import require_memory

T = TypeVar("T")

_SEAL, _BLANK = b"kgml-sha256:", b"0" * 64


def save(value: object, path: Path) -> None:
    """Write a dataclass whose fields hold JSON values, arrays, pandas objects, bytes, settings or the like."""
    with writing_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr("value.json", json.dumps(_pack(value, archive), ensure_ascii=False))


def load(kind: type[T], path: Path) -> T:
    """Read what `save` wrote as a `kind`."""
    with reading(path), zipfile.ZipFile(path) as archive:
        _afford(sum(member.file_size for member in archive.filelist), archive.filename)
        return _unpack(kind, json.loads(_member(archive, "value.json")), archive)


def save_table(table: pd.DataFrame, path: Path, last_check: Callable[[], None] = lambda: None) -> None:
    """Write the columns as plain Parquet, whose footer holds the SHA-256 of the rest of the file.

    `last_check` can still stop the write, just before the file takes its place.
    """
    columns, buffer = pa.Table.from_pandas(table, preserve_index=False), io.BytesIO()
    with pq.ParquetWriter(buffer, columns.schema) as writer:
        writer.write_table(columns)
        writer.add_key_value_metadata({b"checksum": _SEAL + _BLANK})
    before, seal, after = buffer.getvalue().rpartition(_SEAL)
    with writing_file(path) as partial, partial.open("wb") as file:
        file.writelines([before, seal, _checksum(before, after), after[len(_BLANK) :]])
        last_check()


def load_table(path: Path) -> pd.DataFrame:
    """Read Parquet, and hold it to its checksum if it has one."""
    with reading(path):
        before, seal, after = (content := path.read_bytes()).rpartition(_SEAL)
        if seal and not after.startswith(_checksum(before, after)):
            raise ValueError("it does not match its checksum")
        return _parquet(content, path).read().to_pandas()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Damaged bytes can raise nearly any error in the libraries that read them."""
    try:
        yield
    except KgmlError:
        raise
    except Exception as error:
        raise DataError(f"{path} is missing or damaged: {str(error)[:200]}") from error


def _checksum(before: bytes, after: bytes) -> bytes:
    digest = hashlib.sha256(before)
    digest.update(after[len(_BLANK) :])
    return digest.hexdigest().encode()


def _afford(size: float, path: object) -> None:
    require_memory(f"Opening {path}", size, "its contents", "open it on a larger one")


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the size that the archive states, which only these two methods are held to."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed in a way that kgml never uses")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _parquet(content: bytes, path: object) -> pq.ParquetFile:
    file = pq.ParquetFile(pa.BufferReader(content))
    unpacked = sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))
    _afford(max(unpacked, 4 * file.metadata.num_rows * file.metadata.num_columns), path)
    return file


def _pack(value: Any, archive: zipfile.ZipFile) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | bytes):
        suffix, content = _serialised(value)
        name = f"{len(archive.filelist)}.{suffix}"
        archive.writestr(
            name, content, zipfile.ZIP_STORED if "parquet" in suffix else zipfile.ZIP_DEFLATED, 1
        )
        return {"@file": name}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        fields = {f.name: _pack(getattr(value, f.name), archive) for f in dataclasses.fields(value)}
        return {"@class": type(value).__name__, **fields}
    if isinstance(value, Mapping):
        return {key: _pack(item, archive) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_pack(item, archive) for item in value]
    raise TypeError(f"cannot store a {type(value).__name__}")


def _serialised(value: Any) -> tuple[str, bytes]:
    if isinstance(value, bytes):
        return "bin", value
    buffer = io.BytesIO()
    if isinstance(value, np.ndarray):
        np.save(buffer, value, allow_pickle=False)
        return "npy", buffer.getvalue()
    if isinstance(value, pd.Series):
        suffix, value = "series.parquet", value.to_frame(value.name or "")
    else:
        suffix = "parquet" if type(value) is pd.DataFrame else "geo.parquet"
    value.to_parquet(buffer)
    return suffix, buffer.getvalue()


def _parsed(archive: zipfile.ZipFile, name: str) -> Any:
    suffix, content = name.partition(".")[2], _member(archive, name)
    if suffix == "bin":
        return content
    if suffix == "npy":
        return np.load(io.BytesIO(content), allow_pickle=False)
    file = _parquet(content, archive.filename)
    if suffix == "geo.parquet":
        import geopandas

        return geopandas.read_parquet(io.BytesIO(content))
    frame = file.read().to_pandas()
    return frame.iloc[:, 0].rename(frame.columns[0] or None) if suffix == "series.parquet" else frame


def _unpack(kind: Any, packed: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(packed, dict | list):
        return packed
    if isinstance(packed, dict) and "@file" in packed:
        return _parsed(archive, packed["@file"])
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        options = [option for option in arguments if option is not type(None)]
        name = packed.get("@class") if isinstance(packed, dict) else None
        return _unpack(next((o for o in options if o.__name__ == name), options[0]), packed, archive)
    if isinstance(packed, list):
        fixed = origin is tuple and arguments[-1] is not Ellipsis
        kinds = arguments if fixed else [arguments[0] if arguments else Any] * len(packed)
        items = [_unpack(k, item, archive) for k, item in zip(kinds, packed, strict=True)]
        return tuple(items) if origin is tuple else items
    if origin is None and isinstance(kind, type):
        if issubclass(kind, BaseModel):
            return kind.model_validate(packed)
        if dataclasses.is_dataclass(kind):
            hints = typing.get_type_hints(kind)
            return kind(**{k: _unpack(hints[k], v, archive) for k, v in packed.items() if k != "@class"})
    return {key: _unpack(arguments[1] if arguments else Any, v, archive) for key, v in packed.items()}
