"""The names of resources, in the reader's language and in every other."""

from collections.abc import Collection, Sequence

import polars as pl

from kgml.kg.terms import local_name
from kgml.loaders.rdf import terms
from kgml.loaders.rdf.triples import Terms, Triples
from kgml.loaders.rdf.vocabulary import LABELS


def preference(language: str) -> list[pl.Expr]:
    """Sort keys for a column "tag": the language itself, a variant of it, no language, English, any other."""
    wanted, tag = language.lower(), pl.col("tag")
    primary = tag.str.replace("-.*", "")
    return [tag != wanted, primary != wanted.partition("-")[0], tag != "", primary != "en"]


def stated(triples: Triples, subjects: Terms, predicates: Sequence[str], language: str) -> pl.DataFrame:
    """Columns s, text and tag, best first: by language, then in the order of the predicates."""
    found = triples.about(subjects, predicates).filter(pl.col("o").str.starts_with('"'))
    found = found.with_columns(text=terms.texts(found["o"]), tag=terms.languages(found["o"]))
    order = [*preference(language), pl.col("p").cast(pl.Enum(predicates)), "tag", "text"]
    return found.filter(pl.col("text") != "").sort(order).select("s", "text", "tag")


def best(found: pl.DataFrame) -> dict[str, str]:
    first = found.unique("s", keep="first").sort("s")
    return dict(zip(first["s"].to_list(), first["text"].to_list(), strict=True))


def labels_of(triples: Triples, subjects: Terms, language: str) -> dict[str, str]:
    return best(stated(triples, subjects, LABELS, language))


def by_language(found: pl.DataFrame) -> dict[str, dict[str, str]]:
    tagged = found.filter(pl.col("tag") != "").partition_by("tag", as_dict=True)
    return {str(tag): best(part) for (tag,), part in sorted(tagged.items())}


def titles_of(triples: Triples, cubes: Collection[str], language: str) -> dict[str, str]:
    labels = labels_of(triples, cubes, language)
    return {cube: labels.get(cube) or local_name(cube) for cube in cubes}
