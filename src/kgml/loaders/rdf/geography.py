"""Places from triples: their codes, names, levels, parents, neighbours and geometry."""

from collections.abc import Collection

import pandas as pd
import polars as pl

from kgml.base.progress import Note
from kgml.kg.geography import Geography
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import DCT, GEO, LEVEL, OWL, PROV, QB, RDFS, SKOS, TYPE
from kgml.loaders.rdf import labels, terms
from kgml.loaders.rdf import vocabulary as known
from kgml.loaders.rdf.shapes import shapes_of
from kgml.loaders.rdf.triples import Triples, series
from kgml.loaders.reading import Reading

# Classes that every level of place belongs to.
_GENERAL = (GEO, SKOS, OWL, RDFS, PROV, DCT, known.SDMX, known.WGS84_POS, *known.schema("Place"))
_GENERAL_NAMES = ("Feature", "Concept", "Statistical-Geography")


def _links(triples: Triples, forward: Collection[str], backward: Collection[str]) -> pl.DataFrame:
    links = pl.concat([triples.pairs(*forward), triples.pairs(*backward).select(s="o", o="s")])
    return links.filter(pl.col("s") != pl.col("o"), ~pl.col("o").str.starts_with('"')).unique()


def _hierarchy(triples: Triples) -> pl.DataFrame:
    minted = [predicate for predicate in triples.predicates if known.HIERARCHY in predicate]
    downward = triples.pairs(QB + "parentChildProperty")["o"]
    upward = triples.objects(downward, OWL + "inverseOf")
    return _links(triples, (*known.PARENTS, *minted, *upward), (*known.CHILDREN, *downward))


def _memberships(triples: Triples) -> pl.DataFrame:
    """Columns s, o and rank: the collections and classes of each resource, with the surest kind at 0."""
    lists = pl.concat([triples.pairs(QB + "codeList")["o"], triples.pairs(known.CODES_USED)["o"]])
    collections = triples.pairs(SKOS + "member").filter(~pl.col("s").is_in(lists.implode()))
    kinds = [triples.pairs(predicate) for predicate in known.COLLECTIONS] + [collections.select(s="o", o="s")]
    return pl.concat(kind.with_columns(rank=rank) for rank, kind in enumerate(kinds))


def _levels(
    triples: Triples, places: pl.Series, memberships: pl.DataFrame, hierarchy: pl.DataFrame
) -> dict[str, str]:
    classes = triples.about(places, [TYPE]).select("s", "o", rank=pl.lit(9, pl.Int32))
    groups = pl.concat([memberships.filter(pl.col("s").is_in(places.implode())), classes])
    # A group with both a place and its parent is no level, and nor is the class of a whole code list.
    mixed = hierarchy.join(groups.select("s", group="o"), on="s").join(
        groups.select(o="s", group="o"), on=["o", "group"]
    )
    general = mixed["group"].unique().to_list() + [
        name
        for name in classes["o"].unique()
        if name.startswith(_GENERAL)
        or local_name(name) in _GENERAL_NAMES
        or (
            SKOS + "Concept" in triples.objects([name], known.SUBCLASS)
            and classes["o"].eq(name).sum() == classes["s"].n_unique()
        )
    ]
    groups = groups.filter(~pl.col("o").is_in(general), ~pl.col("o").str.starts_with("_:"))
    groups = groups.filter(pl.col("rank") == pl.col("rank").min().over("s")).with_columns(
        size=pl.len().over("o")
    )
    # A group that mostly splits into smaller ones spans levels. Of the rest, a small one only labels a few.
    groups = groups.with_columns(finest=pl.col("size") == pl.col("size").min().over("s"))
    groups = groups.with_columns(spans=pl.col("finest").mean().over("o") < 0.5)
    chosen = groups.sort("spans", -pl.col("size").cast(pl.Int64), "o").unique("s", keep="first")
    names = {group: local_name(terms.text(group)) for group in chosen["o"].unique()}
    given = labels.best(labels.stated(triples, places, [LEVEL], ""))
    return {place: names[group] for place, group in chosen.select("s", "o").iter_rows()} | given


def geography_of(
    triples: Triples, areas: Collection[str], reading: Reading, nesting: pd.DataFrame | None = None
) -> tuple[Geography, list[Note]]:
    """The areas, whatever else has a geometry or shares a collection with one, and all that contains those.

    `nesting` has the columns place, parent and level: what the cubes themselves say of the hierarchy.
    """
    shapes, notes = shapes_of(triples, reading.crs)
    hierarchy, memberships = _hierarchy(triples), _memberships(triples)
    levels = {}
    if nesting is not None and len(nesting):
        hierarchy = pl.concat([hierarchy, pl.from_pandas(nesting).select(s="place", o="parent")])
        levels = dict(nesting.sort_values("level")[["parent", "level"]].to_numpy())
    features = triples.text(triples.referrers(TYPE, triples.ids([GEO + "Feature"]))[1])
    seeds = [series(areas), series(shapes.index.tolist()), features, triples.pairs(LEVEL)["s"]]
    places = pl.concat([seed.rename("s") for seed in seeds]).unique()
    used = memberships.filter(pl.col("s").is_in(places.implode()))["o"]
    fresh = places = pl.concat([places, memberships.filter(pl.col("o").is_in(used.implode()))["s"]]).unique()
    while len(fresh):
        above = hierarchy.filter(pl.col("s").is_in(fresh.implode()))["o"].unique()
        fresh = above.filter(~above.is_in(places.implode()))
        places = pl.concat([places, fresh.rename("s")])

    index = pd.Index(places.to_pandas(), dtype="str")
    columns = {
        "code": labels.best(labels.stated(triples, places, known.CODES, reading.language)),
        "name": labels.labels_of(triples, places, reading.language),
        "level": levels | _levels(triples, places, memberships, hierarchy),
    }
    table = pd.DataFrame({name: pd.Series(column, dtype="str") for name, column in columns.items()}, index)
    table["geometry"] = shapes.reindex(index).to_numpy(na_value=None)

    def among(links: pl.DataFrame, other: str) -> pd.DataFrame:
        return (
            links.filter(pl.col("s").is_in(places.implode())).rename({"s": "place", "o": other}).to_pandas()
        )

    neighbours = among(_links(triples, known.NEIGHBOURS, ()), "neighbour")
    return Geography.of(table, among(hierarchy, "parent"), neighbours), notes
