"""Observations as a `Cube`, and a graph as all that it holds."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl

from kgml.base.errors import DataError, listed
from kgml.base.progress import Note, tell
from kgml.kg.cube import OBSERVATION, Cube, Structure
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import MEASURE_TYPE, QB, RECORD, SITE, TYPE, UNIT
from kgml.loaders import roles
from kgml.loaders.multipliers import is_multiplier, multiplied, multiplier_note, no_multiplier, power_of
from kgml.loaders.rdf import labels, terms, values
from kgml.loaders.rdf.components import component, declared
from kgml.loaders.rdf.geography import geography_of
from kgml.loaders.rdf.observations import Cells, Observations, datasets, filled, unique
from kgml.loaders.rdf.structure import describe
from kgml.loaders.rdf.triples import Triples, distinct
from kgml.loaders.rdf.vocabulary import LABELS
from kgml.loaders.reading import Reading


def cube_of(triples: Triples, structure: Structure, reading: Reading) -> tuple[Cube, list[Note]]:
    """The observations that `triples` holds, under a given structure. It gains the labels of their codes."""
    cube, notes = _tabulate(Observations.of(triples, structure.iri), structure, reading.language)
    coded = [c for c in (*structure.dimensions, *structure.attributes) if cube.table[c].dtype == "category"]
    codes = {
        code for c in coded if c not in (RECORD, SITE) for code in cube.table[c].cat.categories.tolist()
    } - set(structure.labels)
    stated = labels.stated(triples, codes, LABELS, reading.language)
    added, known = labels.by_language(stated), structure.translations
    translations = {tag: {**added.get(tag, {}), **known.get(tag, {})} for tag in sorted({*added, *known})}
    structure = replace(
        structure, labels={**labels.best(stated), **structure.labels}, translations=translations
    )
    return replace(cube, structure=structure), notes


def _cells(observations: Observations, structure: Structure, term: str) -> Cells:
    if term not in structure.attributes:
        return observations.cells(term)
    # An attribute can also hang on a measure. A unit that does is in the structure.
    cells = observations.cells(term, from_dataset=False)
    if term == UNIT:
        return cells
    triples = observations.triples
    for measure in structure.measures:
        for value in triples.ids(triples.objects([measure], term)):
            rows = observations.cells(measure)[0]
            cells = filled(cells, (rows, np.full(len(rows), value)))
    return filled(cells, observations.passed(term))


def _in_one_language(triples: Triples, cells: Cells, language: str) -> Cells:
    """Of a text that a row has in several languages, the reader's."""
    rows, ids = cells
    if (np.diff(rows) > 0).all():
        return cells
    tags = terms.languages(triples.text(used := unique(ids))).gather(used.searchsorted(ids))
    held = pl.DataFrame({"row": rows, "id": ids, "tag": tags}).sort(*labels.preference(language), "tag")
    held = held.filter(pl.col("tag") == pl.col("tag").first().over("row"))
    return held["row"].to_numpy(), held["id"].to_numpy()


def _decode(
    held: pl.Series, structure: Structure, term: str, classes: Collection[str]
) -> tuple[np.ndarray | pl.Series, list[str]]:
    """The value of each distinct term, as numbers or codes, and the words that were found among numbers."""
    if term in structure.measures:
        numeric = term not in classes
    else:
        kind = structure.datatypes.get(term)
        fits = term in structure.attributes and kind in (None, *values.FRACTIONAL)
        numeric = fits and len(held) > 0 and values.typed_numbers(held)
    parsed = values.numbers(held, f'"{structure.title}", {structure.label(term)}') if numeric else None
    return parsed or (values.codes(held), [])


def _tabulate(observations: Observations, structure: Structure, language: str) -> tuple[Cube, list[Note]]:
    triples, count = observations.triples, len(observations)
    classes = [iri for iri, one in declared(triples, structure.iri).items() if one.categorical]
    typed = [MEASURE_TYPE] if len(observations.cells(MEASURE_TYPE)[0]) else []
    notes, columns, choices, extra = [], {}, {}, []
    for term in (*structure.dimensions, *typed, *structure.measures, *structure.attributes):
        rows, ids = _in_one_language(triples, _cells(observations, structure, term), language)
        positions, used = pd.factorize(ids)
        decoded, words = _decode(triples.text(used), structure, term, classes)
        if words:
            text = f'{structure.label(term)} in "{structure.title}" has words among its numbers: {listed(words, 4)}.'
            notes.append(Note("reading", f"{text} They are read as no value."))
        # Two spellings of one value are one value, and the order of values is that of their text or size.
        plain = decoded if isinstance(decoded, np.ndarray) else decoded.to_pandas().astype("str")
        numbered, choices[term] = pd.factorize(plain, sort=True)
        codes = numbered.astype(np.int32)[positions]
        rows, codes = distinct(rows[codes >= 0], codes[codes >= 0])
        first = np.diff(rows, prepend=-1) != 0
        columns[term] = np.full(count, -1, dtype=np.int32)
        columns[term][rows[first]] = codes[first]
        if not first.all():
            extra.append((term, rows[~first], codes[~first]))

    # Each further value makes a further row, so a conflict shows as one, and no value is chosen silently.
    origins = np.concatenate([np.arange(count), *(rows for _, rows, _ in extra)])
    start = count
    columns = {term: column[origins] for term, column in columns.items()} if extra else columns
    for term, rows, codes in extra:
        columns[term][start : (start := start + len(rows))] = codes
        text = (
            f'{len(set(rows)):,} rows of "{structure.title}" have several values for {structure.label(term)}.'
        )
        notes.append(Note("reading", f"{text} Each value has a row."))
    table = pd.DataFrame({term: _column(choices[term], codes) for term, codes in columns.items()}, copy=False)
    notes += _multiply_out(table, origins, observations, structure)
    names = triples.text(observations.ids[origins])
    if not names.str.starts_with("_:").any():
        table[OBSERVATION] = pd.array(names.to_arrow(), dtype="str")
    return Cube(structure, table), notes


def _multiply_out(
    table: pd.DataFrame, origins: np.ndarray, observations: Observations, structure: Structure
) -> list[Note]:
    """Apply the unit multiplier of each row, else of its measure, else of the dataset. Its column then says 0."""
    triples, applied = observations.triples, False
    for measure in (m for m in structure.measures if table[m].dtype.kind == "f"):
        stated = {*structure.attributes, *observations.shared, *triples.describe(measure)}
        for term in sorted(filter(is_multiplier, stated - {*structure.dimensions, *structure.measures}))[:1]:
            above = triples.objects([measure], term) or observations.shared.get(term, ["0"])
            powers = np.full(len(observations), power_of(terms.text(above[0]), structure.title))
            rows, ids = observations.cells(term, from_dataset=False)
            at, used = pd.factorize(ids)
            own = [power_of(code or "0", structure.title) for code in values.codes(triples.text(used))]
            powers[rows] = np.array(own, dtype=int)[at]
            table[measure] = multiplied(table[measure].to_numpy(), powers[origins])
            applied |= bool(powers.any())
    for term in filter(is_multiplier, structure.attributes) if applied else ():
        held = table[term]
        numeric = held.dtype.kind == "f"
        table[term] = (
            held * 0 + 0 if numeric else held.map(no_multiplier, na_action="ignore").astype("category")
        )
    return [multiplier_note(structure.title)] if applied else []


def _column(choices: np.ndarray | pd.Index, codes: np.ndarray) -> np.ndarray | pd.Categorical:
    if isinstance(choices, np.ndarray):
        return np.append(choices, np.nan)[codes]
    return pd.Categorical.from_codes(codes, choices, validate=False)


def cubes_of(triples: Triples, reading: Reading) -> Holdings:
    """Every cube that has observations, and every place."""
    cubes, notes, nestings, read = [], [], [], [np.empty(0, dtype=np.int32)]
    for dataset in (every := datasets(triples)):
        observations = Observations.of(triples, dataset)
        if not len(observations):
            continue
        read.append(observations.ids)
        try:
            cube, remarks = _tabulate(observations, describe(observations, reading), reading.language)
        except DataError as error:
            if len(every) == 1:
                raise
            notes.append(Note("reading", f"{dataset} is left out. {error}"))
            tell(notes[-1])
            continue
        areas = [d for d in cube.structure.other_dimensions if component(triples, d).is_area]
        cube, nesting = roles.unnested(cube, areas)
        cubes.append(cube)
        nestings.append(nesting)
        notes += remarks
    typed = triples.referrers(TYPE, triples.ids([QB + "Observation"]))[1]
    linked = np.concatenate([*read, triples.edges(QB + "dataSet")[0]])
    if orphans := np.count_nonzero(~np.isin(typed, linked)):
        notes.append(Note("reading", f"{orphans:,} observations have no qb:dataSet, and are left out."))
    areas = [
        code
        for cube in cubes
        for column in (cube.structure.area_dimension, SITE)
        if column in cube.table
        for code in cube.table[column].cat.categories.tolist()
    ]
    places, remarks = geography_of(triples, areas, reading, pd.concat(nestings) if nestings else None)
    return Holdings(tuple(cubes), places, (*notes, *remarks))
