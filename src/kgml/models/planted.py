"""Small graphs with a known signal, for the contract suite and for tests of explainers."""

from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from kgml.kg.edges import EdgeRule, link_points
from kgml.kg.graph import GeoGraph

CRS = "EPSG:32630"


def planted(
    kind: Literal["areas", "panel", "records"] = "areas", sites: int = 200, seed: int = 0
) -> tuple[GeoGraph, pd.Series]:
    """A graph with shuffled ids and one-way edges, and a target for it.

    The target is 2 x strong - weak + 1 where group is "b" + a smooth field + a trend + noise.
    "useless" has no effect. A panel has 8 years; records are about 4 to a site, over the same years.
    """
    random = np.random.default_rng(seed)
    ids = pd.Index([f"site-{n:05}" for n in random.permutation(sites)])
    x, y = random.uniform(0, 20_000, (2, sites))
    points = gpd.points_from_xy(x + 500_000, y + 6_000_000, crs=CRS)
    district = [f"district-{int(a // 5000)}{int(b // 5000)}" for a, b in zip(x, y, strict=True)]
    columns = {"code": ids, "name": ids, "x": points.x, "y": points.y, "district": district}
    places = gpd.GeoDataFrame(columns, index=ids, geometry=points.to_crs("EPSG:4326"))

    if kind == "areas":
        at, time, index = np.arange(sites), np.full(sites, 2015.5), ids
    elif kind == "panel":
        at, time = np.tile(np.arange(sites), 8), np.repeat(np.arange(8) + 2010.5, sites)
        index = pd.Index([f"{site}@{int(year)}" for site, year in zip(ids[at], time, strict=True)])
    else:
        at = np.concatenate([np.arange(sites), random.integers(sites, size=3 * sites)])
        time = random.uniform(2010, 2018, len(at))
        index = pd.Index([f"sale-{n:07}" for n in random.permutation(len(at))])
    nodes = pd.DataFrame({"site": ids[at], "period": time.astype(int).astype(str), "time": time}, index)

    features = pd.DataFrame(random.normal(size=(len(at), 3)), index, ["strong", "weak", "useless"])
    features["group"] = pd.Categorical(random.choice(["a", "b", "c"], len(at)))
    if kind != "areas":
        features["time"] = time
    field = 1.5 * (np.sin(x / 4000) + np.cos(y / 5000))
    target = 2 * features["strong"] - features["weak"] + (features["group"] == "b") + field[at]
    target += 0.1 * (time - 2014) + random.normal(0, 0.3, len(at))

    rule = EdgeRule("nearest", k=5)
    edges = link_points(places.sort_index(), rule)
    graph = GeoGraph(kind, nodes, features, places, edges, rule, CRS, ("district",))
    return graph, target.reindex(graph.index).rename(None)
