"""Codes and names as they are compared across sources."""

import unicodedata
from collections.abc import Collection

import pandas as pd

from kgml.kg.geography import Geography
from kgml.kg.terms import IRI_PATTERN, local_name


def match_keys(values: pd.Series) -> pd.Series:
    """Without case, accents, punctuation, or the zeros that a spreadsheet strips from a code."""
    text = values.astype("str").dropna()
    if not text.str.isascii().all():
        text = text.str.normalize("NFKD").map(lambda v: "".join(c for c in v if not unicodedata.combining(c)))
    text = (
        text.astype("str")
        .str.lower()
        .str.replace("&", "and")
        .str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)
    )
    # A mark between digits stays, or 1-11 would be 11-1.
    text = text.str.replace(r"(\d)[-._/ ](\d)", r"\1:\2", regex=True).str.replace(
        r"[-_.,'’()/ ]+", "", regex=True
    )
    return text[text != ""]


def sole_owners(keys: pd.Series) -> pd.Series:
    """By key, the one index value that has it. A key that several share names none."""
    pairs = pd.DataFrame({"key": keys.array, "owner": keys.index}).drop_duplicates()
    return pairs.drop_duplicates("key", keep=False).set_index("key").owner


def identifiers(terms: Collection[str], geography: Geography) -> pd.DataFrame:
    """What each term is known by: columns segment (the last of its IRI), code and name."""
    index = pd.Index(sorted(terms), dtype="str")
    known = pd.DataFrame(geography.places[["code", "name"]]).reindex(index)
    return known.assign(segment=index.map(local_name).astype("str"))[["segment", "code", "name"]]


def are_iris(terms: Collection[str]) -> pd.Series:
    index = pd.Index(list(terms), dtype="str")
    return pd.Series(index.str.match(IRI_PATTERN), index=index, dtype=bool)


def join_terms(bare: Collection[str], known: pd.DataFrame) -> dict[str, str]:
    """The terms of `known`, a table of `identifiers`, that bare codes or names stand for.

    Numbers and names can agree by chance, so they count only if half of either side does.
    """
    keys = match_keys(pd.Series(list(bare), index=list(bare), dtype="str"))
    keys = keys[~keys.duplicated(keep=False)]
    found = {column: keys.map(sole_owners(match_keys(known[column]))).dropna() for column in known}
    best = max(found.values(), key=len)
    distinctive = keys[best.index].str.contains(r"[a-z].*\d{3}").all()
    return best.to_dict() if distinctive or 2 * len(best) >= min(len(keys), len(known)) else {}
