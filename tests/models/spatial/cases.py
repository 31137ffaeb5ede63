"""Graphs with a known spatial process, and their weights written out in full for the oracles."""

import geopandas as gpd
import libpysal
import numpy as np
import pandas as pd
from scipy import sparse

from kgml.kg.edges import EdgeRule, link_points
from kgml.kg.graph import GeoGraph
from kgml.models.base import Context, Labels

NEAREST = EdgeRule("nearest", k=5)


def graph_at(xy, features, site=None, rule=NEAREST):
    """Nodes keep the order of the rows. `site` gives each one's row of `xy`."""
    ids = pd.Index([f"site-{n:05}" for n in np.random.default_rng(1).permutation(len(xy))])
    sites = gpd.GeoDataFrame({"x": xy[:, 0], "y": xy[:, 1]}, ids, geometry=gpd.points_from_xy(*xy.T))
    at = np.arange(len(xy)) if site is None else site
    index = pd.Index([f"node-{n:06}" for n in range(len(at))])
    nodes = pd.DataFrame({"site": ids[at], "period": "2020", "time": 2020.5}, index)
    points = pd.DataFrame(xy[at], index, ["x", "y"]) if rule.among_nodes else sites.sort_index()
    return GeoGraph(
        "records", nodes, pd.DataFrame(features).set_axis(index), sites, link_points(points, rule), rule
    )


def scattered(sites=150, extra=0, seed=0, rule=NEAREST):
    """Features a and b at random points, with `extra` more nodes that share them."""
    random = np.random.default_rng(seed)
    site = random.permutation(np.append(np.arange(sites), random.integers(sites // 2, size=extra)))
    features = {"a": random.normal(50, 10, len(site)), "b": random.normal(size=len(site))}
    return graph_at(random.uniform(0, 10_000, (sites, 2)), features, site, rule)


def dense_weights(graph):
    """Each node against every other, from the table of edges alone."""
    ids = graph.sites.index
    between = graph.edges.pivot(index="focal", columns="neighbour", values="weight")
    between = between.reindex(index=ids, columns=ids).fillna(0).to_numpy()
    between = between + np.eye(len(ids)) * (1 / graph.rule.floor_m if graph.rule.name == "band" else 1)
    at = ids.get_indexer(graph.nodes["site"])
    full = between[np.ix_(at, at)] * (1 - np.eye(len(at)))
    return full / np.maximum(full.sum(axis=1, keepdims=True), 1e-300)


def pysal_weights(graph):
    return libpysal.weights.W.from_sparse(sparse.csr_matrix(dense_weights(graph)))


def process(graph, rho=0.0, lam=0.0, seed=0):
    """y = rho W y + 3 + 0.1 a - b + u, with u = lam W u + noise whose spread follows b."""
    w, identity = dense_weights(graph), np.eye(len(graph))
    a, b = graph.features["a"], graph.features["b"]
    noise = np.random.default_rng(seed + 99).normal(size=len(graph)) * (0.4 + 0.2 * b.abs())
    left = 3 + 0.1 * a - b + np.linalg.solve(identity - lam * w, noise)
    return pd.Series(np.linalg.solve(identity - rho * w, left), graph.index)


def fit(model, graph, target, split="random"):
    return model.fit(graph, Labels(target, target[:0], split=split), Context())
