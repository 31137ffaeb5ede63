"""A GeoGraph to and from PyTorch Geometric, DGL, networkx, libpysal and GeoPandas.

An edge's focal end receives from its neighbour: it is libpysal's focal, and the target of the edge in the
others. Where several records share a site, the sites are nodes too, each joined both ways to its records,
so that the edges stay linear in the sales of one building.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from kgml.base.errors import DataError, UsageError, listed
from kgml.kg import plane
from kgml.kg.edges import EdgeRule, edge_table, link_sites
from kgml.kg.geography import WGS84
from kgml.kg.graph import GeoGraph
from kgml.kg.terms import resolve

if TYPE_CHECKING:
    import networkx
    from libpysal.graph import Graph
    from torch_geometric.data import Data

_ABOUT = ("site", "period", "code", "name")


def node_frame(graph: GeoGraph, target: pd.Series | None = None) -> pd.DataFrame:
    """By node: what and where it is, its parents, the target and its features. Features keep their names."""
    sites = pd.DataFrame(graph.sites[["code", "name", *graph.levels]]).iloc[graph.site_positions]
    groups = graph.nodes.drop(columns=["site", "period"]).select_dtypes(exclude="number")
    about = [graph.nodes[["site", "period"]], sites.set_axis(graph.index), groups]
    about += [] if target is None else [target.reindex(graph.index).rename("target").to_frame()]
    table = pd.concat(about, axis=1)
    names = distinct([*graph.features, *table])[graph.features.shape[1] :]
    return pd.concat([table.set_axis(names, axis=1), graph.features], axis=1)


def distinct(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """The names, with underscores after each that repeats an earlier one in any case."""
    used, found = {name.casefold() for name in taken}, []
    for name in names:
        while name.casefold() in used:
            name += "_"
        used.add(name.casefold())
        found.append(name)
    return found


def flatten(graph: GeoGraph) -> tuple[pd.Index, pd.DataFrame]:
    """The ids of the nodes, then of any sites that are nodes too, and every edge by position among them."""
    ids, edges = graph.index, graph.edges
    if graph.rule.among_nodes:
        return ids, edges.assign(**{end: ids.get_indexer(edges[end]) for end in ("focal", "neighbour")})
    edges = edges.assign(**{end: graph.sites.index.get_indexer(edges[end]) for end in ("focal", "neighbour")})
    site, own = graph.site_positions, np.arange(len(ids))
    if graph.kind == "records" and len(np.unique(site)) < len(ids):
        ends = {"focal": np.append(own, site + len(ids)), "neighbour": np.append(site + len(ids), own)}
        spokes = pd.DataFrame({**ends, "distance": 0.0, "weight": 1.0, "kind": "site"})
        edges[["focal", "neighbour"]] += len(ids)
        return ids.append(graph.sites.index), pd.concat([edges, spokes], ignore_index=True)
    layer = pd.factorize(graph.nodes["period"])[0] if graph.kind == "panel" else np.zeros_like(own)
    node = np.full((layer.max() + 1, len(graph.sites)), -1)
    node[layer, site] = own
    ends = {end: node[:, edges[end].to_numpy()].ravel() for end in ("focal", "neighbour")}
    edges = edges.iloc[np.tile(np.arange(len(edges)), len(node))].assign(**ends)
    return ids, edges[(edges["focal"] >= 0) & (edges["neighbour"] >= 0)].reset_index(drop=True)


def to_geopandas(graph: GeoGraph, target: pd.Series | None = None) -> gpd.GeoDataFrame:
    table = node_frame(graph, target)
    shapes = graph.sites.geometry.to_numpy()[graph.site_positions]
    return gpd.GeoDataFrame(table.rename(columns={"geometry": "geometry_"}), geometry=shapes, crs=WGS84)


def edge_lines(graph: GeoGraph) -> gpd.GeoDataFrame:
    """The edges, each with a line from its neighbour to its focal end."""
    ids, xy = (
        (graph.index, graph.xy)
        if graph.rule.among_nodes
        else (graph.sites.index, graph.sites[["x", "y"]].to_numpy())
    )
    degrees = plane.to_degrees(xy, graph.crs) if graph.crs else np.full_like(xy, np.nan)
    ends = np.stack([degrees[ids.get_indexer(graph.edges[end])] for end in ("neighbour", "focal")], axis=1)
    lines, drawn = np.full(len(ends), None), ~np.isnan(ends).any(axis=(1, 2))
    lines[drawn] = shapely.linestrings(ends[drawn])
    return gpd.GeoDataFrame(graph.edges, geometry=lines, crs=WGS84)


def _tensors(graph: GeoGraph, target: pd.Series | None, scaled: bool) -> dict[str, Any]:
    import torch

    ids, edges = flatten(graph)
    classes = graph.features.select_dtypes("category")
    table = graph.features.drop(columns=classes.columns)
    table = pd.concat(
        [table, *(pd.get_dummies(classes[[name]], prefix_sep="=") for name in classes)], axis=1
    ).astype(float)
    if scaled:
        table = ((table - table.mean()) / table.std(ddof=0)).fillna(0.0)
    x, xy, extra = table.to_numpy(), graph.xy, len(ids) - len(graph)
    if extra:
        means = table.groupby(graph.site_positions).mean().reindex(range(extra))
        x, xy = np.vstack([x, means]), np.vstack([xy, graph.sites[["x", "y"]]])
    found = {
        "x": torch.tensor(x, dtype=torch.float32),
        "edge_index": torch.tensor(edges[["neighbour", "focal"]].to_numpy(np.int64).T.copy()),
        "edge_weight": torch.tensor(edges["weight"].to_numpy(), dtype=torch.float32),
        "edge_distance": torch.tensor(edges["distance"].to_numpy(), dtype=torch.float32),
        "pos": torch.tensor(xy, dtype=torch.float64),
        "is_site": torch.arange(len(ids)) >= len(graph),
        "node_id": ids.tolist(),
        "feature_names": list(table.columns),
    }
    if target is not None:
        y = target.reindex(graph.index).reset_index(drop=True).reindex(range(len(ids)))
        found["labelled"] = torch.tensor(y.notna().to_numpy())
        if isinstance(y.dtype, pd.CategoricalDtype):
            found |= {
                "y": torch.tensor(y.cat.codes.to_numpy(np.int64)),
                "class_names": list(y.cat.categories),
            }
        else:
            found["y"] = torch.tensor(y.to_numpy(float), dtype=torch.float32)
    return found


def to_pyg(graph: GeoGraph, target: pd.Series | None = None, *, scaled: bool = False) -> "Data":
    from torch_geometric.data import Data

    return Data(**_tensors(graph, target, scaled), crs=graph.crs)


def to_dgl(graph: GeoGraph, target: pd.Series | None = None, *, scaled: bool = False) -> Any:
    try:
        import dgl
    except ModuleNotFoundError as error:
        raise UsageError(f"{error.name} is not installed. Run: pip install 'kgml[dgl]'") from None
    found = _tensors(graph, target, scaled)
    converted = dgl.graph(tuple(found["edge_index"]), num_nodes=len(found["x"]))
    converted.ndata.update(
        {key: found[key] for key in ("x", "pos", "is_site", "y", "labelled") if key in found}
    )
    converted.edata.update({"weight": found["edge_weight"], "distance": found["edge_distance"]})
    converted.node_id, converted.feature_names = found["node_id"], found["feature_names"]
    return converted


def flat_tables(graph: GeoGraph, target: pd.Series | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every node of `flatten` with its attributes, x and y among them, and every edge by id."""
    ids, edges = flatten(graph)
    table = node_frame(graph, target)
    x, y, is_site = distinct(["x", "y", "is_site"], list(table))
    table = table.assign(**{x: graph.xy[:, 0], y: graph.xy[:, 1]})
    if len(ids) > len(graph):
        sites = pd.DataFrame(graph.sites[["code", "name", "x", "y"]]).rename(columns={"x": x, "y": y})
        sites = sites.drop(columns=graph.features.columns, errors="ignore")
        # A table may number its records and its sites alike.
        sites.index = "site:" + sites.index if ids.has_duplicates else sites.index
        table = pd.concat([table.assign(**{is_site: False}), sites.assign(**{is_site: True})])
    return table, edges.assign(**{end: table.index[edges[end]] for end in ("focal", "neighbour")})


def to_networkx(graph: GeoGraph, target: pd.Series | None = None) -> "networkx.DiGraph":
    import networkx

    nodes, edges = flat_tables(graph, target)
    converted = networkx.DiGraph(features=list(graph.features), crs=graph.crs)
    converted.add_nodes_from(
        (node, {key: value for key, value in row.items() if value == value and value is not None})
        for node, row in nodes.to_dict("index").items()
    )
    attributes = edges[["distance", "weight", "kind"]].to_dict("records")
    converted.add_edges_from(
        zip(edges["neighbour"].tolist(), edges["focal"].tolist(), attributes, strict=True)
    )
    return converted


def to_libpysal(graph: GeoGraph) -> "Graph":
    from libpysal.graph import Graph

    return Graph.from_sparse(graph.topology.weights, ids=graph.topology.ids.to_numpy(object))


def _text_ids(ids: Any) -> pd.Index:
    index = pd.Index(ids, tupleize_cols=False).to_flat_index().astype("str").rename(None)
    if index.has_duplicates:
        raise DataError(
            f"Each node needs an id of its own, and these repeat: {listed(index[index.duplicated()].unique())}."
        )
    return index


def _assemble(
    table: pd.DataFrame, features: Sequence[str] | None, shapes: Any, xy: np.ndarray | None, crs: str | None
) -> GeoGraph:
    """A graph with no edges yet. Columns that are not features are carried with the nodes."""
    ids = _text_ids(table.index)
    table = table.set_axis(ids).rename(columns=str)
    if features is None:
        features = [
            name
            for name in table.select_dtypes(["number", "bool", "category"])
            if name not in (*_ABOUT, "target")
        ]
    chosen = table[[resolve(name, table.columns, {}, "column") for name in features]]
    numeric = chosen.select_dtypes(["number", "bool"]).columns
    typed = {
        n: v.astype(float) if n in numeric else v.astype("str").astype("category") for n, v in chosen.items()
    }
    xy = np.full((len(ids), 2), np.nan) if xy is None else xy
    if shapes is None:
        shapes, placed = np.full(len(ids), None), ~np.isnan(xy[:, 0])
        if crs:
            shapes[placed] = shapely.points(plane.to_degrees(xy[placed], crs))
    names = {key: table[key].astype("str") if key in table else ids for key in ("code", "name")}
    sites = gpd.GeoDataFrame({**names, "x": xy[:, 0], "y": xy[:, 1]}, ids, geometry=shapes, crs=WGS84)
    rest = table.drop(columns=[*chosen, *_ABOUT, "time", "target"], errors="ignore")
    nodes = pd.DataFrame({"site": ids, "period": "", "time": np.nan}, ids).join(rest)
    return GeoGraph("areas", nodes, pd.DataFrame(typed, ids), sites, edge_table(), EdgeRule("none"), crs)


def _declared(graph: GeoGraph, focal: Any, neighbour: Any, weight: Any = 1.0) -> GeoGraph:
    """The graph with these edges, as directed. Loops and weights of zero are no edges."""
    edges = pd.DataFrame({"focal": focal, "neighbour": neighbour, "weight": weight}).astype(
        {"focal": "str", "neighbour": "str"}
    )
    edges = edges[(edges["focal"] != edges["neighbour"]) & (edges["weight"] != 0)].drop_duplicates(
        ["focal", "neighbour"]
    )
    xy = graph.sites[["x", "y"]].to_numpy()
    a, b = (xy[graph.sites.index.get_indexer(edges[end])] for end in ("focal", "neighbour"))
    if graph.rule.globe:
        distance = plane.geodesic_m(
            plane.to_degrees(a, graph.rule.globe), plane.to_degrees(b, graph.rule.globe)
        )
    else:
        distance = np.hypot(*(a - b).T)
    rule = replace(graph.rule, name="declared")
    return replace(graph, edges=edge_table(edges.assign(distance=distance, kind="declared")), rule=rule)


def from_geopandas(
    frame: gpd.GeoDataFrame, features: Sequence[str] | None = None, *, edges: str | None = None, seed: int = 0
) -> GeoGraph:
    if frame.crs is None:
        raise UsageError("The frame has no CRS. Say which it is in, as with frame.set_crs(4326).")
    shapes = frame.geometry.to_crs(WGS84).to_numpy()
    if (
        frame.crs.is_projected
        and frame.crs.axis_info[0].unit_name == "metre"
        and frame.crs.to_epsg(100) != 3857
    ):
        crs, xy, flat = (
            frame.crs.to_string(),
            shapely.bounds(shapely.centroid(frame.geometry.to_numpy()))[:, :2],
            True,
        )
    else:
        degrees = plane.centres(shapes)
        xy = plane.to_plane(degrees, crs := plane.local_crs(degrees))
        flat = plane.is_flat(xy)
    graph = _assemble(pd.DataFrame(frame.drop(columns=frame.geometry.name)), features, shapes, xy, crs)
    usual = "contiguity" if (shapely.get_dimensions(shapes) == 2).any() else "nearest"
    rule = replace(EdgeRule.parse(edges or usual, seed), globe=None if flat else crs)
    return replace(graph, rule=rule, edges=link_sites(graph.sites, rule))


def from_libpysal(
    weights: Any, frame: pd.DataFrame | None = None, features: Sequence[str] | None = None
) -> GeoGraph:
    from libpysal.graph import Graph

    weights = weights if isinstance(weights, Graph) else Graph.from_W(weights)
    ids = _text_ids(weights.unique_ids)
    table = pd.DataFrame(index=ids) if frame is None else frame.set_axis(_text_ids(frame.index))
    if len(strangers := ids.symmetric_difference(table.index)):
        raise DataError(
            f"The weights and the frame's index should have the same ids, and differ in: {listed(strangers)}."
        )
    if isinstance(table, gpd.GeoDataFrame):
        graph = from_geopandas(table, features, edges="none")
    else:
        graph = _assemble(table, features, None, None, None)
    pairs = weights.adjacency.reset_index()
    return _declared(graph, pairs["focal"], pairs["neighbor"], pairs["weight"])


def from_networkx(other: "networkx.Graph", features: Sequence[str] | None = None) -> GeoGraph:
    table = pd.DataFrame([data for _, data in other.nodes(data=True)], _text_ids(list(map(str, other.nodes))))
    features = other.graph.get("features") if features is None else features
    placed = [name for name in ("x", "y") if name in table and name not in (features or ())]
    xy = table[placed].to_numpy(float) if len(placed) == 2 else None
    table = (
        table.reindex(columns=table.columns.union(features or [], sort=False))
        if other.graph.get("features")
        else table
    )
    graph = _assemble(
        table if xy is None else table.drop(columns=placed), features, None, xy, other.graph.get("crs")
    )
    pairs = [
        (str(v), str(u), w) for u, v, w in other.to_directed(as_view=True).edges(data="weight", default=1.0)
    ]
    edges = pd.DataFrame(pairs, columns=["focal", "neighbour", "weight"])
    return _declared(graph, edges["focal"], edges["neighbour"], edges["weight"])


def from_pyg(data: "Data") -> GeoGraph:
    def array(key: str) -> np.ndarray | None:
        return None if data.get(key) is None else data[key].detach().cpu().numpy()

    count, x, pos, ends = data.num_nodes, array("x"), array("pos"), array("edge_index")
    x = np.empty((count, 0)) if x is None else x.reshape(count, -1)
    # Padded, so that the graph's order is the tensor's.
    ids = _text_ids(data.get("node_id", None) or [f"{n:0{len(str(count))}}" for n in range(count)])
    names = data.get("feature_names", None) or [f"x{n:0{len(str(x.shape[1]))}}" for n in range(x.shape[1])]
    xy = None if pos is None else pos[:, :2].astype(float)
    graph = _assemble(pd.DataFrame(x, ids, names), names, None, xy, data.get("crs", None))
    source, target = np.empty((2, 0), dtype=int) if ends is None else ends
    weight = array("edge_weight")
    return _declared(graph, ids[target], ids[source], 1.0 if weight is None else weight.astype(float))
