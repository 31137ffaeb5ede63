"""JSON-stat: the bundles of version 1, and the datasets and collections of version 2."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgml.base.errors import DataError
from kgml.kg.cube import Cube, Structure
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import STATUS, UNIT
from kgml.loaders import unpack
from kgml.loaders.merge import merge_holdings
from kgml.loaders.reading import Reading
from kgml.loaders.tables.columns import cube_iri
from kgml.loaders.tables.long import labelled, named_places, spread, with_roles
from kgml.loaders.tables.spellings import parse_numbers

_VALUE = "value"


def claims(path: Path, reading: Reading) -> bool:
    """The keys come in any order, so a long array of values may be all that the head shows."""
    if unpack.suffix_of(path) == ".jsonstat":
        return True
    text = unpack.read_head(path, reading.encoding)
    if re.search(r'"(@context|@id|@graph|FeatureCollection|Topology)"', text):
        return False
    return bool(
        re.search(r'"category"\s*:\s*\{|"value"\s*:\s*(\[|\{\s*"\d+")|"class"\s*:\s*"(dataset|coll)', text)
    )


def _datasets(document: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Those that the file holds. A collection's links to others are not followed."""
    if "dimension" in document and _VALUE in document:
        yield name, document
        return
    items = document.get("link", {}).get("item", []) if document.get("class") == "collection" else None
    members = document if items is None else {item.get("label", n + 1): item for n, item in enumerate(items)}
    found = {key: item for key, item in members.items() if isinstance(item, dict) and _VALUE in item}
    yield from ((name if len(found) == 1 else f"{name}-{key}", item) for key, item in found.items())


def _codes(category: Mapping[str, Any]) -> list[str]:
    index = category.get("index") or list(category["label"])
    return [
        str(code)
        for code in (sorted(index, key=lambda c: int(index[c])) if isinstance(index, dict) else index)
    ]


def _by_position(given: Any, size: int, what: str) -> pd.Series:
    """An array, or an object whose keys are positions in it."""
    if isinstance(given, list) and len(given) != size:
        raise ValueError(f'it has {len(given):,} of "{what}", and its dimensions make {size:,}')
    values = pd.Series(given, dtype=object)
    values.index = values.index.astype("int64")
    return values


def _numbers(values: pd.Series, path: Path) -> pd.Series:
    if pd.api.types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float", "empty"):
        return values.astype("float64").replace([np.inf, -np.inf], np.nan)
    return parse_numbers(
        values.astype("str").str.strip().replace("", None).rename(_VALUE), f"{path}, position"
    )


def _cube(name: str, dataset: Mapping[str, Any], path: Path, reading: Reading) -> Holdings:
    described = dataset["dimension"]
    frame = dataset if "id" in dataset and "size" in dataset else described
    ids, role = frame["id"], frame.get("role") or {}
    categories = {d: described[d]["category"] for d in ids}
    codes = {d: _codes(categories[d]) for d in ids}
    sizes = [len(codes[d]) for d in ids]
    if sizes != [int(size) for size in frame["size"]]:
        raise ValueError(f'its "size" is {frame["size"]}, and its dimensions have {sizes} categories')
    values = _by_position(dataset[_VALUE], math.prod(sizes), _VALUE)
    positions = np.unravel_index(values.index, sizes)
    data = {
        d: pd.Categorical.from_codes(at, pd.Index(codes[d], dtype="str"))
        for d, at in zip(ids, positions, strict=True)
    }
    table = pd.DataFrame({**data, _VALUE: _numbers(values, path).to_numpy()})
    attributes = []
    if status := dataset.get("status"):
        shared = isinstance(status, str) or (isinstance(status, list) and len(status) == 1)
        if shared:
            flags = pd.Series(np.resize(status, len(table)))
        else:
            flags = _by_position(status, math.prod(sizes), "status").reindex(values.index)
        table[STATUS] = flags.astype("str").replace("", None).astype("category").array
        attributes.append(STATUS)

    names = {
        d: {str(c): str(text).strip() for c, text in categories[d].get("label", {}).items()} for d in ids
    }
    metric = next((d for d in role.get("metric") or () if d in ids), None)
    units = {}
    for code, unit in categories[metric].get("unit", {}).items() if metric else ():
        if text := unit.get("label") or unit.get("base") or unit.get("symbol"):
            # A label, such as "millions of euros", takes in the multiplier. The base unit does not.
            power = 0 if unit.get("label") else unit.get("multiplier")
            units[code] = f"10^{power} {text}" if power else text
    labels = {
        cube_iri(name): dataset.get("label") or name,
        **{d: described[d].get("label") or d for d in ids},
    }
    structure = Structure(
        cube_iri(name), tuple(ids), (_VALUE,), tuple(attributes), publisher=dataset.get("source")
    )
    cube = Cube(replace(structure, labels=labels), table)
    cube = with_roles(labelled(cube, names), reading, role.get("geo") or (), role.get("time") or ())
    if metric and metric in cube.structure.other_dimensions:
        cube = spread(cube, metric, _VALUE)
        measures = {code: text for code, text in names[metric].items() if code in cube.structure.measures}
        cube = replace(cube, structure=replace(cube.structure, labels={**cube.structure.labels, **measures}))
    if metric in cube.table and units:
        structure = replace(cube.structure, attributes=(*attributes, UNIT))
        cube = Cube(structure, cube.table.assign(**{UNIT: table[metric].map(units).astype("category")}))
    elif units:
        cube = replace(cube, structure=replace(cube.structure, units=units))
    area = cube.structure.area_dimension
    children = categories[area].get("child", {}) if area else {}
    parents = pd.DataFrame(
        [(c, p) for p, below in children.items() for c in below], columns=["place", "parent"]
    )
    return Holdings((cube,), named_places(cube.codes(area), names.get(area or "", {}), parents))


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    parts = []
    for path in paths:
        document = unpack.read_json(path, reading.encoding)
        try:
            cubes = [_cube(*named, path, reading) for named in _datasets(document, unpack.stem_of(path))]
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(f"{path} is not valid JSON-stat: {reason}. Download it again.") from None
        if not cubes:
            raise DataError(
                f"{path} holds no JSON-stat dataset with values. Download the datasets themselves."
            )
        parts += cubes
    return merge_holdings(parts)
