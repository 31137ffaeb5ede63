"""A `Cube` as a well-formed RDF Data Cube.

No value is written "NaN"^^xsd:double, as IC-14 and IC-15 want a value for every measure. Where a cube with
a measure dimension lacks a measure at some point (IC-17), an observation marked `PLACEHOLDER` stands in.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgml.base.progress import Note, tell
from kgml.kg.cube import Cube, Structure
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import (
    CATEGORICAL,
    DCT,
    DEFAULT_MEASURE,
    LABEL,
    LEARNED_FROM,
    MEASURE_TYPE,
    PLACEHOLDER,
    QB,
    RDF,
    RDFS,
    REF_AREA,
    REF_PERIOD,
    TYPE,
    UNIT,
)
from kgml.kg.writer.blocks import DOUBLE, STRING, TEXT, Block, Column, describe, iris, numbers, texts
from kgml.kg.writer.names import Names, hashes, keyed, point_keys, well_formed

_LANGUAGE = re.compile(r"[A-Za-z]{2,8}(-[A-Za-z0-9]{1,8})*")


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column.dtype)


def _datatype(structure: Structure, component: str) -> str | None:
    datatype = structure.datatypes.get(component)
    return STRING if datatype == RDF + "langString" else datatype


def iri_or_text(text: str | None) -> Column | None:
    return None if not text else iris(text) if well_formed(text) else texts(text)


def _components(cube: Cube) -> list[tuple[str, str]]:
    structure = cube.structure
    dimensions = (*structure.dimensions, *([MEASURE_TYPE] if MEASURE_TYPE in cube.table else []))
    attributes = dict.fromkeys((*structure.attributes, *([UNIT] if UNIT in cube.table else [])))
    roles = {"dimension": dimensions, "measure": structure.measures, "attribute": attributes}
    return [(role, term) for role, terms in roles.items() for term in terms]


def structure_blocks(cube: Cube, names: Names) -> Iterator[Block]:
    """The dataset, its structure definition and its components."""
    structure, components = cube.structure, _components(cube)
    definition = f"{names.base}structure/{names.scope(structure)}"
    properties = [names.component(structure, term) for _, term in components]
    specifications = keyed(definition + "/", hashes(properties, "component")).to_pylist()
    default = structure.default_measure
    yield describe(
        names.cube(structure),
        {
            TYPE: iris(QB + "DataSet"),
            QB + "structure": iris(definition),
            DCT + "license": iri_or_text(structure.licence),
            DCT + "publisher": iri_or_text(structure.publisher),
            LEARNED_FROM: [iris(names.term(cube, "cube")) for cube in structure.learned_from],
            DEFAULT_MEASURE: iris(names.component(structure, default)) if default else None,
        },
    )
    parts = [iris(specification) for specification in specifications]
    yield describe(definition, {TYPE: iris(QB + "DataStructureDefinition"), QB + "component": parts})
    parents = {structure.area_dimension: REF_AREA, structure.period_dimension: REF_PERIOD}
    for order, ((role, term), iri) in enumerate(zip(components, properties, strict=True)):
        named = structure.units.get(term) if role == "measure" else None
        classes = role == "measure" and term in cube.table and not _is_numeric(cube.table[term])
        unit = iris(names.term(named, "unit")) if named else None
        yield describe(
            specifications[order],
            {
                TYPE: iris(QB + "ComponentSpecification"),
                QB + role: iris(iri),
                QB + "order": order + 1,
                QB + "componentRequired": False if role == "attribute" else None,
                CATEGORICAL: True if classes else None,
                UNIT: unit,
            },
        )
        values = _datatype(structure, term) or (RDFS + "Resource" if role == "dimension" else None)
        yield describe(
            iri,
            {
                TYPE: [iris(RDF + "Property"), iris(f"{QB}{role.title()}Property")],
                RDFS + "range": iri_or_text(QB + "MeasureProperty" if term == MEASURE_TYPE else values),
                RDFS + "subPropertyOf": iris(parents[term]) if parents.get(term, term) != term else None,
                # Another publisher's measure, such as obsValue, has other units in other cubes.
                UNIT: unit if iri.startswith(names.base) else None,
            },
        )


def _values(cube: Cube, term: str, names: Names) -> list[Column]:
    structure, column = cube.structure, cube.table[term]
    datatype = _datatype(structure, term)
    if _is_numeric(column):
        return [numbers(column, datatype)]
    if term == MEASURE_TYPE:
        types = column.astype("category")
        return [iris(types.cat.rename_categories(lambda measure: names.component(structure, measure)))]
    if datatype:
        return [texts(column, datatype)]
    coded = names.terms(column, names.kind(structure, term))
    if term not in structure.measures:
        return [coded]
    # A class is a resource if it has an IRI, and otherwise text.
    is_resource = pc.equal(coded.expanded(), iris(column).expanded()).fill_null(False)
    resources = is_resource.to_numpy(zero_copy_only=False)
    return [coded.where(resources), texts(column).where(~resources)]


def _observations(cube: Cube, names: Names, *, placeholders: bool = False) -> Block:
    structure, table = cube.structure, cube.table
    properties: list[tuple[str, object]] = [
        (TYPE, iris(QB + "Observation")),
        (QB + "dataSet", iris(names.cube(structure))),
        (PLACEHOLDER, True if placeholders else None),
    ]
    for role, term in _components(cube):
        if term not in table:
            continue
        columns = _values(cube, term, names)
        if role == "measure":
            due = table[MEASURE_TYPE] == term if MEASURE_TYPE in table else True
            if (gaps := (table[term].isna() & due).to_numpy()).any():
                codes = pa.array(np.zeros(len(table), dtype=np.int8), mask=~gaps)
                columns.append(Column(pa.array(["NaN"], TEXT), codes, DOUBLE))
        properties.append((names.component(structure, term), columns))
    return describe(names.observations(cube), properties)


def observation_blocks(cube: Cube, names: Names) -> Iterator[Block]:
    structure, table = cube.structure, cube.table
    codes = table[[term for role, term in _components(cube) if role == "dimension"]]
    faults = {
        "lack a dimension (IC-11)": codes.isna().any(axis=1),
        "repeat another's codes (IC-12)": codes.duplicated(),
    }
    for fault, found in faults.items():
        if found.any():
            tell(
                Note(
                    "writing",
                    f'{found.sum():,} observations of "{structure.title}" {fault}, and are written so',
                )
            )
    yield _observations(cube, names)
    if MEASURE_TYPE not in table or len(structure.measures) < 2:
        return
    keys = pd.Series(point_keys(table, structure.dimensions))
    first = ~keys.duplicated().to_numpy()
    for measure in structure.measures:
        lacking = first & ~keys.isin(keys[(table[MEASURE_TYPE] == measure).to_numpy()]).to_numpy()
        if lacking.any():
            points = table.loc[lacking, list(structure.dimensions)]
            points = points.assign(**{MEASURE_TYPE: measure, measure: np.nan})
            yield _observations(Cube(structure, points), names, placeholders=True)


def _labels(cube: Cube, names: Names) -> Iterator[pd.DataFrame]:
    """Columns iri, label and language ("" for none)."""
    structure = cube.structure
    own = {term: names.component(structure, term) for _, term in _components(cube)}
    pairs = [(structure.iri, names.cube(structure)), *own.items()]
    plain = {term: local_name(term) for term, iri in pairs if term != iri}
    pairs += [(unit, names.term(unit, "unit")) for unit in structure.units.values()]
    tagged = {tag: labels for tag, labels in structure.translations.items() if _LANGUAGE.fullmatch(tag)}
    translated = {pair for labels in tagged.values() for pair in labels.items()}
    known = {term for term, _ in translated}
    untagged = {term: label for term, label in plain.items() if term not in known} | {
        term: label for term, label in structure.labels.items() if (term, label) not in translated
    }
    labelled = known | set(untagged)
    # A plain code has another IRI in each component that uses it.
    codes = [term for term in labelled if not well_formed(term)]
    for term in own if codes else ():
        column = cube.table.get(term)
        if column is None or _is_numeric(column) or term == MEASURE_TYPE or _datatype(structure, term):
            continue
        used = pd.Categorical(column).categories.intersection(codes)
        pairs += zip(used, names.terms(used, names.kind(structure, term)).expanded().to_pylist(), strict=True)
    pairs += [(term, term) for term in labelled.difference(codes)]
    terms = pd.DataFrame(pairs, columns=["term", "iri"])
    for language, labels in {"": untagged, **tagged}.items():
        yield terms.assign(label=terms["term"].map(dict(labels)), language=language).dropna()


def label_blocks(cubes: Sequence[Cube], names: Names) -> Iterator[Block]:
    """Every label of the cubes, once."""
    if cubes:
        labels = pd.concat([part for cube in cubes for part in _labels(cube, names)])
        labels = labels[["language", "iri", "label"]].drop_duplicates().sort_values(["iri", "label"])
        for language, part in labels.groupby("language"):
            yield describe(part["iri"], {LABEL: texts(part["label"], language=str(language) or None)})
