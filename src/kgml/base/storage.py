"""Frozen dataclasses on disk, in a form that cannot run code.

A file is a zip of `value.json` with the arrays (.npy), tables (Parquet) and bytes that it points to.
Loading follows the type hints of the class that the caller asks for, so a file never names code to import.
A field that an older file lacks takes its default.
"""

import dataclasses
import io
import json
import types
import typing
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from kgml.base.errors import DataError
from kgml.base.files import writing_file

T = TypeVar("T")


def save(value: object, path: Path) -> None:
    """Write a dataclass whose fields hold JSON values, arrays, pandas objects, bytes, settings or the like."""
    with writing_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr("value.json", json.dumps(_pack(value, archive), ensure_ascii=False))


def load(kind: type[T], path: Path) -> T:
    """Read what `save` wrote as a `kind`."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _unpack(kind, json.loads(archive.read("value.json")), archive)
    except (OSError, EOFError, zipfile.BadZipFile, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"{path} is missing or damaged: {error}") from error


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


def _parsed(name: str, content: bytes) -> Any:
    suffix = name.partition(".")[2]
    if suffix == "bin":
        return content
    if suffix == "npy":
        return np.load(io.BytesIO(content), allow_pickle=False)
    if suffix == "geo.parquet":
        import geopandas

        return geopandas.read_parquet(io.BytesIO(content))
    frame = pq.ParquetFile(pa.BufferReader(content)).read().to_pandas()
    return frame.iloc[:, 0].rename(frame.columns[0] or None) if suffix == "series.parquet" else frame


def _unpack(kind: Any, packed: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(packed, dict | list):
        return packed
    if isinstance(packed, dict) and "@file" in packed:
        return _parsed(packed["@file"], archive.read(packed["@file"]))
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
