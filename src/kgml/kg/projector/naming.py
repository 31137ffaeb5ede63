"""Names for features, and the patterns that pick among them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from kgml.base.errors import unknown
from kgml.kg.cube import Structure
from kgml.kg.projector import words
from kgml.kg.projector.columns import Column
from kgml.kg.projector.draft import Feature
from kgml.kg.terms import folded, local_name


def _spellings(column: Column) -> list[str]:
    """Ever longer names for a column. One that says what it measures needs no word of its cube."""
    structure, short = column.structure, words.short
    title, codes = words.short_title(structure), [column.codes[d] or "none" for d in column.varying]
    measure, parts = short(structure, column.measure), [short(structure, code) for code in codes]
    if not words.is_generic(structure, column.measure):
        first = [measure, *parts]
    else:
        first = [title, *parts, *([measure] if len(structure.measures) > 1 else [])]
    exact = [local_name(term) for term in (column.measure, *codes)]
    return [".".join(name) for name in (first, [title, measure, *parts], [local_name(structure.iri), *exact])]


def name_columns(columns: Sequence[Column], taken: Iterable[str], own: str) -> list[str]:
    """The shortest name that is a column's alone. The cube `own` chooses first."""
    spellings = [_spellings(column) for column in columns]
    names, used = [""] * len(columns), set(map(folded, taken))
    for length in range(3):
        for mine in (True, False):
            open_ = [n for n, c in enumerate(columns) if not names[n] and (c.structure.iri == own) == mine]
            counts = Counter(folded(spellings[n][length]) for n in open_)
            for n in open_:
                if counts[key := folded(spellings[n][length])] == 1 and key not in used:
                    names[n] = spellings[n][length]
                    used.add(key)
    for n in (n for n, name in enumerate(names) if not name):
        names[n] = unused(spellings[n][-1], used)
    return names


def unused(name: str, used: set[str]) -> str:
    """The name, numbered if it is among `used`, to which it is added."""
    found, number = name, 1
    while folded(found) in used:
        number += 1
        found = f"{name}-{number}"
    used.add(folded(found))
    return found


def matches(pattern: str, names: Iterable[str | None]) -> bool:
    """Only * and ? are wild, as names hold brackets."""
    wild = re.escape(folded(pattern)).replace(r"\*", ".*").replace(r"\?", ".")
    return any(name and re.fullmatch(wild, folded(name), re.DOTALL) for name in names)


def cube_names(structure: Structure) -> list[str]:
    return [structure.iri, local_name(structure.iri), structure.title, words.short_title(structure)]


def pick(patterns: Sequence[str], features: Sequence[Feature], what: str | None) -> set[str]:
    """The features that the patterns name: by name, else by label or measure, else by cube.

    One that names nothing is refused as an unknown `what`, if that is given.
    """
    picked: set[str] = set()
    for pattern in patterns:
        tests = (
            lambda f: [f.name],
            lambda f: [f.indicator.label, *_measure_names(f)],
            lambda f: (
                cube_names(f.structure)
                if f.structure
                else [f.indicator.cube, local_name(f.indicator.cube or "")]
            ),
        )
        found = [{f.name for f in features if matches(pattern, names(f))} for names in tests]
        if what and not any(found):
            raise unknown(what, pattern, sorted(feature.name for feature in features))
        picked |= set().union(*found) if "*" in pattern else next(filter(None, found), set())
    return picked


def _measure_names(feature: Feature) -> list[str]:
    measure, structure = feature.indicator.measure, feature.structure
    return (
        []
        if measure is None
        else [measure, local_name(measure), structure.label(measure) if structure else ""]
    )
