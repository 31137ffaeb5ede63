"""Structures for the Korean cubes, labelled in English and Korean."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kgml.kg.cube import Structure
from kgml.kg.vocabulary import DEFAULT_BASE, QUDT


class Term(NamedTuple):
    iri: str
    english: str
    korean: str


def own(path: str, english: str, korean: str) -> Term:
    return Term(DEFAULT_BASE + path, english, korean)


WON = Term(QUDT + "CCY_KRW", "won", "원")
SQUARE_METRES = Term(QUDT + "M2", "m²", "㎡")
YEARS = Term(QUDT + "YR", "years", "년")
STOREYS = own("unit/storeys", "storeys", "층")
PERSONS = own("unit/persons", "persons", "명")
COUNT = own("unit/count", "count", "개")


def labelled(
    cube: Term, measures: Mapping[Term, Term | None], others: list[Term], language: str, **fields: Any
) -> Structure:
    """`measures` gives each one's unit, and `others` are the further terms that have labels."""
    terms = [cube, *measures, *filter(None, measures.values()), *others]
    translations = {"en": {t.iri: t.english for t in terms}, "ko": {t.iri: t.korean for t in terms}}
    return Structure(
        cube.iri,
        measures=tuple(measure.iri for measure in measures),
        units={measure.iri: unit.iri for measure, unit in measures.items() if unit},
        labels=translations.get(language.lower()[:2], translations["en"]),
        translations=translations,
        **fields,
    )
