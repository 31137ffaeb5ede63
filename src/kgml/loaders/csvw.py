"""CSV on the Web. The metadata is read as plain JSON, and only files beside it are opened."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from kgml.base.errors import DataError
from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.source import Holdings
from kgml.kg.terms import is_iri
from kgml.kg.vocabulary import DCT, MEASURE_TYPE, PREFIXES, QB, RDFS, REF_AREA, REF_PERIOD, STATUS, UNIT
from kgml.loaders import unpack
from kgml.loaders.files import companions
from kgml.loaders.merge import merge_holdings
from kgml.loaders.reading import Reading
from kgml.loaders.tables.areal import require_codes
from kgml.loaders.tables.columns import Column, columns_of, cube_iri
from kgml.loaders.tables.files import load_table
from kgml.loaders.tables.long import labelled, spread, with_roles
from kgml.loaders.tables.places import describe_areas
from kgml.loaders.tables.read import Table, read_sheets

Json = Mapping[str, Any]

_CONTEXT = "www.w3.org/ns/csvw"
_PREFIXES = PREFIXES | {"dc": DCT, "dcterms": DCT}
_NUMERIC = re.compile(r"number|decimal|double|float|long|short|byte|.*[iI]nt(eger)?|unsigned.*")
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError)


def _expanded(term: str) -> str:
    prefix, _, rest = term.partition(":")
    return _PREFIXES[prefix] + rest if prefix in _PREFIXES else term


def _texts(value: Any) -> list[str]:
    """The strings of a value, a list, a node or a map by language."""
    if isinstance(value, dict):
        return _texts(value.get("@id") or value.get("@value") or list(value.values()))
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [] if value is None else [str(value)]


def _beside(metadata: Path, url: str) -> Path:
    """The file that a URL names. One that is elsewhere is looked for here, under its last segment."""
    path = Path(unquote(url.partition("#")[0]))
    inside = not is_iri(url) and not path.is_absolute() and ".." not in path.parts
    return metadata.parent / (path if inside else path.name)


def _tables(metadata: Path) -> Iterator[tuple[Path, Json]]:
    """Each table's file and its description, with what it inherits."""
    document = unpack.read_json(metadata)
    try:
        yield from [(_beside(metadata, t["url"]), document | t) for t in document.get("tables") or [document]]
    except _MALFORMED:
        raise DataError(f'{metadata} is not CSV on the Web metadata: each table needs a "url".') from None


def _metadata(path: Path) -> Path | None:
    if unpack.suffix_of(path) == ".json":
        return path if _CONTEXT in unpack.read_head(path) and '"url"' in unpack.read_head(path) else None
    return next((m for m in companions(path) if any(file == path for file, _ in _tables(m))), None)


def claims(path: Path, reading: Reading) -> bool:
    return _metadata(path) is not None


def sidecars(path: Path, reading: Reading) -> Iterator[Path]:
    metadata = _metadata(path) or path
    for file, description in _tables(metadata):
        yield from (file, *companions(file))
        if isinstance(schema := description.get("tableSchema"), str):
            yield _beside(metadata, schema)


def _schema(metadata: Path, description: Json) -> Json:
    schema = description.get("tableSchema") or {}
    if isinstance(schema, str):
        path = _beside(metadata, schema)
        return unpack.read_json(path) if path.is_file() else {}
    return schema


def _read(file: Path, description: Json, schema: Json, reading: Reading) -> tuple[Table, dict[str, Json]]:
    """The table without the declared nulls, and each column's description by header."""
    dialect = description.get("dialect") or {}
    sheet = read_sheets(file, reading.encoding or dialect.get("encoding"))[0]
    columns = [column for column in schema.get("columns", []) if not column.get("virtual")]
    if dialect.get("header") is False or dialect.get("headerRowCount") == 0:
        table = sheet.table(0)
        names = {f"column {n}": _texts(c.get("titles") or c["name"])[0] for n, c in enumerate(columns, 1)}
        table = replace(table, cells=table.cells.rename(columns=names))
    else:
        table = sheet.table()
    described, cells = {}, table.cells.copy()
    for column in columns:
        names_ = _texts(column.get("titles")) + _texts(column.get("name"))
        if (header := table.find(*names_)) is None:
            raise DataError(f'{file} has no column "{names_[0]}", which its metadata describes.')
        described[header] = column
        nulls = _texts(column.get("null", schema.get("null", description.get("null"))))
        cells[header] = cells[header].mask(cells[header].isin(nulls))
        cells[header] = cells[header].fillna(column["default"]) if column.get("default") else cells[header]
        if _is_numeric(column):
            spelt = column["datatype"].get("format") if isinstance(column["datatype"], dict) else None
            mark = spelt.get("decimalChar", ".") if isinstance(spelt, dict) else "."
            cells[header] = replace(table, cells=cells).numbers(header, mark)
    return replace(table, cells=cells), described


def _is_numeric(column: Json) -> bool:
    datatype = column.get("datatype") or ""
    return bool(_NUMERIC.fullmatch(datatype.get("base", "") if isinstance(datatype, dict) else datatype))


def _statements(value: Any) -> Iterator[tuple[str, str, str]]:
    """What the JSON-LD inside the metadata says, as (subject, property, object)."""
    for item in value if isinstance(value, list) else [value] if isinstance(value, dict) else []:
        for name, inner in item.items() if isinstance(item, dict) else ():
            if name not in ("tables", "tableSchema", "@context"):
                for target in inner if isinstance(inner, list) else [inner]:
                    yield from (
                        (item.get("@id", ""), _expanded(name), _expanded(t)) for t in _texts(target)[:1]
                    )
                yield from _statements(inner)


def _code_labels(
    metadata: Path, schema: Json, described: Mapping[str, Json], reading: Reading
) -> dict[str, dict[str, str]]:
    """From the code lists that foreign keys point to."""
    listed = dict(_tables(metadata))
    headers = {column.get("name"): header for header, column in described.items()}
    found = {}
    for foreign in schema.get("foreignKeys", []):
        file = _beside(metadata, foreign["reference"].get("resource", ""))
        if file in listed and file.is_file():
            table = read_sheets(file, reading.encoding)[0].table()
            code, label = (
                table.find(*_texts(foreign["reference"]["columnReference"])),
                table.find("label", "name"),
            )
            if code and label and (header := headers.get(_texts(foreign["columnReference"])[0])):
                names = table.text(label).set_axis(table.text(code)).dropna()
                found[header] = names[names.str.lower() != names.index.str.lower()].to_dict()
    return found


def _load_table(metadata: Path, file: Path, description: Json, reading: Reading) -> Holdings:
    if not file.is_file():
        raise DataError(f"{metadata} describes {file.name}, which is not beside it. Download that too.")
    schema = _schema(metadata, description)
    table, described = _read(file, description, schema, reading)
    properties = {
        h: _expanded(c.get("propertyUrl") or "") for h, c in described.items() if not c.get("suppressOutput")
    }
    said = list(_statements(description))
    declared = {role: {o for _, p, o in said if p == QB + role} for role in ("dimension", "attribute")}
    keys = _texts(schema.get("primaryKey"))
    dimensions = [
        header
        for header, term in properties.items()
        if term in (*declared["dimension"], MEASURE_TYPE) or described[header].get("name") in keys
    ]
    attributes = [
        h
        for h, term in properties.items()
        if h not in dimensions and (term in declared["attribute"] or not _is_numeric(described[h]))
    ]
    measures = [header for header in properties if header not in (*dimensions, *attributes)]
    name = unpack.stem_of(file)
    if not (measures and declared["dimension"]):
        return load_table(table, reading, name)

    columns = {header: Column(table, header) for header in properties}
    data = {header: columns[header].codes for header in dimensions}
    require_codes(table, data)
    for header in attributes:
        term = (
            UNIT
            if properties[header] == UNIT
            else STATUS
            if re.search("(?i)status|marker", properties[header])
            else header
        )
        data[term] = table.numbers(header) if _is_numeric(described[header]) else columns[header].codes
    about = {p: o for s, p, o in reversed(said) if s == description.get("@id", "")}
    structure = Structure(
        cube_iri(name),
        tuple(dimensions),
        tuple(measures),
        tuple(term for term in data if term not in dimensions),
        labels={cube_iri(name): about.get(DCT + "title") or about.get(RDFS + "label") or name},
        licence=about.get(DCT + "license"),
        publisher=about.get(DCT + "publisher"),
    )
    frame = pd.DataFrame(data | {header: table.numbers(header) for header in measures}).reset_index(drop=True)
    kinds = {
        t: {t} | {s for s, p, o in said if p == RDFS + "subPropertyOf" and o == t}
        for t in (REF_AREA, REF_PERIOD)
    }
    spatial, temporal = ([h for h in dimensions if properties[h] in terms] for terms in kinds.values())
    cube = labelled(Cube(structure, frame), _code_labels(metadata, schema, described, reading))
    cube = with_roles(cube, reading, spatial, temporal)
    if len(measures) == 1 and (kind := next((h for h in dimensions if properties[h] == MEASURE_TYPE), None)):
        cube = spread(cube, kind, measures[0])
    area = cube.structure.area_dimension
    places = describe_areas(columns[area], columns_of(table, properties))[0] if area else Geography.of()
    return Holdings((cube,), places, table.notes)


def _is_code_list(description: Json, schema: Json) -> bool:
    terms = [_expanded(column.get("propertyUrl") or "") for column in schema.get("columns", [])]
    return bool(description.get("suppressOutput")) or any(term.startswith(PREFIXES["skos"]) for term in terms)


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    parts, seen = [], set()
    for metadata in dict.fromkeys(filter(None, map(_metadata, paths))):
        for file, description in _tables(metadata):
            if file not in seen and (metadata in paths or file in paths):
                try:
                    if not _is_code_list(description, _schema(metadata, description)):
                        seen.add(file)
                        parts.append(_load_table(metadata, file, description, reading))
                except _MALFORMED as error:
                    raise DataError(f"{metadata} is not valid CSV on the Web metadata: {error!r}.") from error
    return merge_holdings(parts)
