"""Levels of areas: which are alike, which are totals, and what contains what."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import shapely

from kgml.kg.geography import Geography
from kgml.kg.ids import among, local_names
from kgml.kg.projector import words
from kgml.kg.terms import folded, is_iri

TOTALS = "totals"
_PLAIN = "areas"
_DEEPEST = 12
_UNIONS = r"(?:EU|EA|EEA)(?:\d\d(?:_\d{4})?)?|EFTA|OECD"


def _texts(values: object, index: pd.Index) -> pd.Series:
    return pd.Series(values, index, dtype="str")


def names_of(ids: pd.Index, geography: Geography, labels: Mapping[str, str]) -> pd.DataFrame:
    """A code and a name for every id: the geography's, else the cube's label, else the last segment."""
    known = pd.DataFrame(geography.places[["code", "name"]]).reindex(ids)
    bare, unnamed = ids[known["code"].isna()], ids[known["name"].isna()]
    code = known["code"].fillna(local_names(bare))
    name = known["name"].fillna(_texts(dict(labels), unnamed)).fillna(code)
    return pd.DataFrame({"code": code, "name": name})


def _family(term: str, code: str) -> str:
    """What a code's form says of its kind, where no level is declared."""
    if re.fullmatch(r"[A-Za-z]\d{8}", code):  # The UK's codes begin with their kind.
        return code[:3]
    folder = re.split(r"[/#:]", term.rstrip("/#"))[-2] if is_iri(term) else ""
    return folder if re.fullmatch(r"[^\W\d][^.]*[a-z]{3}[^.]*", folder) else _PLAIN


def _prefix_parents(codes: pd.Series) -> pd.DataFrame:
    """Pairs from codes that nest, as DE1 and DE11 do. Serial numbers only seem to."""
    codes = codes[~codes.duplicated() & ~codes.str.contains(" ")]
    lengths = codes.str.len()
    sizes, pairs = sorted(lengths.unique()), [pd.DataFrame({"place": [], "parent": []}, dtype="str")]
    if not 1 < len(sizes) < _DEEPEST or codes.str.contains(r"\d").mean() < 0.5:
        return pairs[0]
    present = set(codes)
    stems = [code[:-2] for code in codes[codes.str.endswith("10")]]
    serial = any(sum(f"{stem}{n}" in present for n in (7, 8, 9, 11, 12)) >= 4 for stem in stems)
    for size in sizes[:-1]:
        upper, lower = codes[lengths == size], codes[lengths >= size + (3 if serial else 1)]
        at = pd.Index(upper).get_indexer(lower.str[:size])
        if len(lower) and (at >= 0).mean() >= 0.75 and len(np.unique(at[at >= 0])) >= 0.5 * len(upper):
            pairs.append(pd.DataFrame({"place": lower.index[at >= 0], "parent": upper.index[at[at >= 0]]}))
    return pd.concat(pairs, ignore_index=True)


def _lettered(codes: pd.Series) -> pd.Series:
    """The letters of the few codes that are shorter than the rest, as PV20 is among GM0014 and GM0034."""
    letters, length = codes.str.extract(r"^([A-Za-z]+)\d+$")[0], codes.str.len()
    longest = length == length.max()
    if letters.hasnans or longest.mean() < 0.6 or letters[longest].nunique() != 1:
        return letters[:0]
    return letters[:0] if letters[~longest].eq(letters[longest].iloc[0]).any() else letters[~longest]


def classify(
    ids: pd.Index, geography: Geography, labels: Mapping[str, str]
) -> tuple[pd.Series, pd.DataFrame]:
    """The level of each area, and the pairs (place, parent) that are declared or that the codes imply."""
    about = names_of(ids, geography, labels)
    level = geography.places["level"].reindex(ids)
    bare = about["code"][level.isna()]
    level = level.fillna(_texts([_family(term, code) for term, code in bare.items()], bare.index))
    plain = about["code"][level == _PLAIN]
    if len(plain) and not plain.str.match(r"\d").any():
        level.update(_lettered(plain))
    implied = [_prefix_parents(codes) for _, codes in about["code"].groupby(level)]
    parents = pd.concat([geography.parents, *implied], ignore_index=True)
    parents = parents[parents["place"] != parents["parent"]].drop_duplicates()

    alike = parents[level.reindex(parents["place"]).to_numpy() == level.reindex(parents["parent"]).to_numpy()]
    kind, above = level.copy(), ids
    for height in range(1, _DEEPEST):
        above = pd.Index(alike["parent"][among(alike["place"], above)].unique())
        kind[above] = level[above] + f"-up-{height}"
    for _, codes in about["code"].groupby(kind):
        # Among codes of countries, EU27 and OECD are sums.
        for form in (r"[A-Za-z]{2}", r"[A-Za-z]{3}"):
            if len(codes) >= 10 and (fits := codes.str.fullmatch(form)).mean() >= 0.75:
                kind[codes.index[~fits & codes.str.fullmatch(r"\d?[A-Z][A-Z0-9_]*")]] = TOTALS
        unions = codes.str.fullmatch(_UNIONS)
        if unions.mean() <= 1 / 3 and codes.str.match(r"[A-Z]{2}").mean() >= 0.75:
            kind[codes.index[unions]] = TOTALS
    return kind.mask(words.are_totals(about["name"]), TOTALS), parents


def named(given: str, names: Iterable[str]) -> str | None:
    """The one level that is called this, or whose name begins so."""
    begun = [name for name in names if given.strip() and folded(name).startswith(folded(given))]
    found = [name for name in begun if folded(name) == folded(given)] or begun
    return found[0] if len(found) == 1 else None


def dissolved(sites: pd.DataFrame, geography: Geography) -> pd.DataFrame:
    """The sites, where one with no shape takes the union of the polygons that are declared to lie in it."""
    bare, shapes = sites.index[sites["geometry"].isna()], geography.places.geometry
    if not among(geography.parents["parent"], bare).any():
        return sites
    pairs = ancestors(shapes.index[shapely.get_dimensions(shapes.to_numpy()) == 2], geography.parents)
    sites = sites.copy()
    for parent, parts in pairs[among(pairs["parent"], bare)].groupby("parent")["place"]:
        sites.at[parent, "geometry"] = shapely.union_all(
            shapely.make_valid(shapes[parts.sort_values()].to_numpy())
        )
    return sites


def sizes(shapes: pd.Series) -> np.ndarray:
    """In square degrees, which serve to compare shapes that overlap."""
    return shapely.area(shapes.to_numpy())


def containing(inner: pd.Series, outer: pd.Series) -> pd.DataFrame:
    """Pairs (place, parent) of ids where a point of the inner shape is in the outer one."""
    outer = outer[shapely.get_dimensions(outer.to_numpy()) == 2]
    points = shapely.point_on_surface(inner.to_numpy()) if len(outer) else np.array([], dtype=object)
    at, within = shapely.STRtree(points).query(outer.to_numpy(), predicate="intersects")[::-1]
    pairs = pd.DataFrame({"place": inner.index[at], "parent": outer.index[within]})
    return pairs[pairs["place"] != pairs["parent"]]


def ancestors(ids: pd.Index, parents: pd.DataFrame) -> pd.DataFrame:
    """Pairs (place, parent) for these areas, with the parents' parents and so on."""
    found = newest = parents[among(parents["place"], ids)]
    for _ in range(_DEEPEST):
        up = newest.merge(parents.set_axis(["parent", "above"], axis=1))[["place", "above"]]
        both = pd.concat([found, up.set_axis(["place", "parent"], axis=1)]).drop_duplicates()
        found, newest = both, both.iloc[len(found) :]
        if newest.empty:
            break
    return found[found["place"] != found["parent"]]


def tiers(ids: pd.Index, pairs: pd.DataFrame, level: pd.Series) -> pd.DataFrame:
    """A column for each level of the pairs' parents, finest first, with each area's parent there."""
    pairs = pairs.assign(
        level=level.reindex(pairs["parent"]).to_numpy(),
        size=pairs.groupby("parent")["place"].transform("size").to_numpy(),
    )
    pairs = pairs.sort_values(["size", "parent"], kind="stable")
    # Parents that nothing tells apart are ranked by how many areas they hold.
    rank = pairs.groupby(["place", "level"]).cumcount().to_numpy()
    columns = {}
    for (name, nth), rows in pairs.groupby([pairs["level"].to_numpy(), rank]):
        if nth == 0 or len(rows) >= len(ids) / 2:
            name = "parents" if name == _PLAIN else name
            columns[f"{name}-{nth + 1}" if nth else name] = rows.set_index("place")["parent"].reindex(ids)
    return finest_first(pd.DataFrame(columns, ids, dtype="str"))


def finest_first(parents: pd.DataFrame) -> pd.DataFrame:
    size = parents.count() / parents.nunique().clip(lower=1)
    return parents[sorted(parents, key=lambda name: (size[name], name))]


def parents_of(
    sites: pd.DataFrame, level: pd.Series, parents: pd.DataFrame, geography: Geography
) -> pd.DataFrame:
    """What contains each site at each level. Where that is not declared, shapes decide."""
    declared = ancestors(sites.index, parents)
    below = parents["place"][among(parents["parent"], sites.index)]
    settled = {*level.reindex(pd.concat([declared["parent"], below]).unique()), TOTALS}
    shapes = geography.places.geometry.dropna()
    kinds = level.reindex(shapes.index)
    # Shapes of the sites' own level are their peers; but a site that is a point has none.
    if (shapely.get_dimensions(sites["geometry"].to_numpy()) == 2).any():
        settled |= set(level.reindex(sites.index))
    shapes = shapes[~kinds.isin(settled) & ~among(shapes.index, sites.index)]
    found = containing(sites["geometry"], shapes).sort_values(["place", "parent"])
    found = found[~found.assign(parent=level.reindex(found["parent"]).to_numpy()).duplicated()]
    above = found.merge(
        ancestors(pd.Index(found["parent"].unique()), parents).set_axis(["parent", "up"], axis=1)
    )
    above = above[
        ~level.reindex(above["up"]).isin({*settled, *level.reindex(found["parent"].unique())}).to_numpy()
    ]
    pairs = pd.concat(
        [declared, found, above[["place", "up"]].rename(columns={"up": "parent"})], ignore_index=True
    )
    return tiers(sites.index, pairs.drop_duplicates(), level)
