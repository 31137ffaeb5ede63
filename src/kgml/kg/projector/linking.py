"""From a draft to a graph: coordinates in metres, levels and edges."""

from collections.abc import Sequence
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from kgml.base.errors import UsageError, listed
from kgml.kg import plane
from kgml.kg.edges import NEAR_M, EdgeRule, link_points, link_sites
from kgml.kg.geography import Geography
from kgml.kg.graph import GeoGraph
from kgml.kg.ids import among
from kgml.kg.projection import Selection
from kgml.kg.projector.account import Account, counted
from kgml.kg.projector.areas import carried_name
from kgml.kg.projector.draft import Draft, Feature
from kgml.kg.projector.levels import names_of

_SITE_COLUMNS = ("site", "code", "name", "geometry", "x", "y")


def choose_rule(draft: Draft, geography: Geography, selection: Selection) -> EdgeRule:
    """The rule asked for, else the best that the sites allow."""
    form = shapely.get_dimensions(draft.sites.geometry.to_numpy())
    drawn, ids = form >= 0, draft.sites.index
    pairs = geography.neighbours
    possible = {
        "contiguity": (form == 2).any() and 2 * (form == 2).sum() >= drawn.sum(),
        "nearest": drawn.sum() > 1,
        "declared": (among(pairs["place"], ids) & among(pairs["neighbour"], ids)).any(),
        "hierarchy": any(draft.parents[level].nunique() > 1 for level in draft.parents),
        "none": True,
    }
    if selection.edges is None:
        usable = [name for name, can in possible.items() if can]
        usable = [name for name in usable if drawn.mean() >= 0.5 or name not in ("contiguity", "nearest")]
        return EdgeRule.parse(usable[0], selection.seed)
    rule = EdgeRule.parse(selection.edges, selection.seed)
    if not possible["nearest" if rule.by_distance else rule.name]:
        needs = {"contiguity": "polygons", "declared": "declared neighbours", "hierarchy": "parent areas"}
        raise UsageError(
            f"--edges {rule.name} needs {needs.get(rule.name, 'coordinates')}, and these places have none. "
            f"Add them with --boundaries or --source, or choose from: {listed(n for n in possible if possible[n])}."
        )
    if rule.among_nodes and draft.kind == "panel":
        raise UsageError(
            f"In a panel, knn would join each area to its own other periods. Use --edges nearest:{rule.k}."
        )
    return rule


def uses_shapes(rule: EdgeRule) -> bool:
    return rule.by_distance or rule.name == "contiguity"


def positions(draft: Draft) -> np.ndarray:
    """Longitude and latitude of each site. One with no shape stands at the middle of its parent's others."""
    degrees = pd.DataFrame(plane.centres(draft.sites.geometry.to_numpy()), draft.sites.index)
    if degrees.isna().any(axis=None) and degrees[0].notna().mean() >= 0.5:
        for level in draft.parents:
            if draft.parents[level].nunique() > 1:
                degrees = degrees.fillna(degrees.groupby(draft.parents[level]).transform("mean"))
    return degrees.to_numpy()


def located(draft: Draft, crs: str | None = None) -> tuple[gpd.GeoDataFrame, str | None, tuple[str, ...]]:
    """The sites with x, y and their parents; the CRS; and the levels that can group them."""
    degrees = positions(draft)
    crs = crs or (None if np.isnan(degrees).all() else plane.local_crs(degrees))
    x, y = (plane.to_plane(degrees, crs) if crs else degrees).T
    parents = draft.parents.rename(columns=lambda name: f"{name}_" if name in _SITE_COLUMNS else name)
    return draft.sites.assign(x=x, y=y).join(parents), crs, tuple(parents)


def link(graph: GeoGraph, declared: pd.DataFrame) -> GeoGraph:
    """The graph with the edges of its rule."""
    xy = graph.sites[["x", "y"]].to_numpy()
    rule = replace(graph.rule, globe=None if plane.is_flat(xy) else graph.crs)
    if rule.among_nodes:
        edges = link_points(pd.DataFrame(graph.xy, graph.index, ["x", "y"]), rule)
    else:
        edges = link_sites(graph.sites, rule, graph.levels, declared)
    return replace(graph, rule=rule, edges=edges)


def node_table(draft: Draft, carried: Sequence[Feature] = ()) -> pd.DataFrame:
    time = draft.nodes["period"].map({code: period.middle for code, period in draft.periods.items()})
    others = {carried_name(feature.name): feature.values for feature in carried if feature.name != "time"}
    columns = {"site": draft.nodes["site"], "period": draft.nodes["period"], "time": time.astype(float)}
    return pd.DataFrame({**columns, **others, **dict(draft.nodes.items())})


def parent_labels(draft: Draft, geography: Geography) -> dict[str, str]:
    parents = pd.Index(pd.unique(draft.parents.to_numpy().ravel()), dtype="str").dropna()
    names = names_of(parents, geography, draft.labels)["name"].sort_index().to_dict()
    return names | {code: period.text for code, period in draft.periods.items()}


def build_graph(
    draft: Draft,
    features: Sequence[Feature],
    carried: Sequence[Feature],
    rule: EdgeRule,
    geography: Geography,
) -> GeoGraph:
    # A level that groups nothing, or that misses most sites, served only to join features.
    useful = [
        n for n, ids in draft.parents.items() if ids.notna().mean() >= 0.5 and 1 < ids.nunique() < ids.count()
    ]
    draft = replace(draft, parents=draft.parents[useful])
    sites, crs, levels = located(draft)
    graph = GeoGraph(
        draft.kind,
        node_table(draft, carried),
        pd.DataFrame({feature.name: feature.values for feature in features}, draft.nodes.index),
        sites,
        pd.DataFrame(),
        rule,
        crs,
        levels,
        {feature.name: feature.indicator for feature in sorted(features, key=lambda feature: feature.name)},
        parent_labels(draft, geography),
    )
    return link(graph, geography.neighbours)


def describe_edges(graph: GeoGraph, account: Account) -> None:
    rule, edges = graph.rule, graph.edges
    pairs = edges["kind"].value_counts() // 2
    if rule.name == "contiguity":
        text = counted(pairs.get("border", 0), "shared border")
        added = {"near": f"across gaps under {NEAR_M:g} m", "island": "from an island to its nearest area"}
        extras = [f"{counted(pairs[kind], 'link')} {what}" for kind, what in added.items() if kind in pairs]
        text += f". Added: {' and '.join(extras)}" if extras else ""
    elif rule.name == "nearest":
        text = f"{len(edges):,}, to each site from its {min(rule.k, len(graph.sites) - 1)} nearest others"
    elif rule.name == "knn":
        site = graph.nodes["site"]
        same = (site.reindex(edges["focal"]).array == site.reindex(edges["neighbour"]).array).mean()
        text = f"{len(edges):,}, to each node from its {rule.k} nearest; {same:.1%} stay within one site"
    elif rule.name == "band":
        text = f"{len(edges) // 2:,} pairs within {rule.radius_m:g} m, by inverse distance above {rule.floor_m:g} m"
    elif rule.name == "none":
        text = "None" if graph.placed else "None, as the places have no shapes, neighbours or parents"
    else:
        text = f"{len(edges) // 2:,} pairs " + (
            "of declared neighbours" if rule.name == "declared" else "that share a parent"
        )
    alone = 0 if rule.among_nodes or rule.name == "none" else len(graph.sites) - edges["focal"].nunique()
    text += f". With no neighbour: {counted(alone, 'site')}." if alone else "."
    account.note("edges", text, "--edges" if graph.placed else "--boundaries, --edges")
