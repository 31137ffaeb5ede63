"""The terms that observations hold, as numbers or as codes."""

import numpy as np
import polars as pl

from kgml.kg.terms import IRI_PATTERN
from kgml.kg.vocabulary import XSD
from kgml.loaders.rdf import terms
from kgml.loaders.rdf.vocabulary import UNDEFINED

FRACTIONAL = [XSD + name for name in ("double", "float", "decimal")]
_NUMERIC = r"XMLSchema#(?:double|float|decimal|\w*[iI]nt(?:eger)?|\w*[lL]ong|\w*[sS]hort|\w*[bB]yte)$"
_NO_VALUE = rf'^(?:{UNDEFINED}|".*"\^\^{UNDEFINED}|"NaN"\^\^{XSD}(?:double|float))$'


def present(held: pl.Series) -> pl.Series:
    """Without the terms that say that there is no value."""
    return held.filter(~held.str.contains(_NO_VALUE))


def codes(held: pl.Series) -> pl.Series:
    """Each term as a code: an IRI, also where it was written as a literal, or a literal's text."""
    return terms.texts(held).set(held.str.contains(_NO_VALUE), None)


def datatype(held: pl.Series) -> str | None:
    """The commonest datatype, if the values are literals and not IRIs in quotes."""
    held = present(held)
    kinds = terms.datatypes(held).filter(~terms.texts(held).str.contains(IRI_PATTERN)).drop_nulls()
    return kinds.mode().sort()[0] if 2 * len(kinds) > len(held) else None


def typed_numbers(held: pl.Series) -> bool:
    """Whether every value is a literal of a numeric datatype."""
    return bool(present(held).str.contains(_NUMERIC).all())


def numbers(held: pl.Series, where: str) -> tuple[np.ndarray, list[str]] | None:
    """Each term as a number, with the words that stood in for one. None if the values are classes.

    Numbers in strings may be spelled as in a table, such as "1,234.5" or "12,5".
    """
    text = codes(held).str.strip_chars()
    parsed = text.cast(pl.Float64, strict=False)
    odd = parsed.is_null() & text.is_not_null()
    if not odd.any():
        return parsed.to_numpy(), []

    from kgml.loaders.tables import spellings

    # A well-typed number has a decimal point, whatever the strings around it have.
    loose = (odd | ~held.str.contains(_NUMERIC)).to_numpy()
    cells = text.to_pandas().astype("str")[loose]
    marks = spellings.is_missing(cells) | (cells == "")
    spelled = spellings.is_number(cells[~marks]) if not marks.all() else marks[:0]
    words = cells[~marks][~spelled]
    if loose.all() and len(words) >= max(spelled.sum(), 1):
        return None
    result = parsed.to_numpy(writable=True)
    result[loose] = np.nan
    if spelled.any():
        numeric = cells[~marks][spelled]
        result[numeric.index] = spellings.parse_numbers(numeric.rename("value"), f"{where}, value", None)
    return result, sorted(set(words))
