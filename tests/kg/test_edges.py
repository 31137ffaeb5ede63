import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Geod
from scipy.spatial.distance import cdist

from kgml.base.errors import UsageError
from kgml.kg.edges import EdgeRule, link_points, link_sites
from kgml.kg.graph import GeoGraph


def points(xy):
    return pd.DataFrame(xy, [f"p{n:05}" for n in range(len(xy))], ["x", "y"], dtype=float)


def pairs(edges):
    return set(zip(edges["focal"], edges["neighbour"], strict=True))


def test_contiguity_is_libpysals_queen():
    from libpysal.graph import Graph

    seeds = shapely.multipoints(np.random.default_rng(0).uniform(0, 1, (200, 2)))
    frame = gpd.GeoDataFrame(geometry=shapely.get_parts(shapely.voronoi_polygons(seeds)), crs=4326)
    frame.index = [f"a{n}" for n in np.random.default_rng(1).permutation(200)]
    queen = Graph.build_contiguity(frame, rook=False)
    assert pairs(GeoGraph.from_geopandas(frame).edges) == set(queen.adjacency.index)


def test_near_borders_and_islands_are_counted_apart():
    boxes = {"a": (0, 100), "b": (100, 200), "c": (200.6, 300), "d": (302, 400)}
    shapes = [shapely.box(500_000 + west, 6e6, 500_000 + east, 6e6 + 100) for west, east in boxes.values()]
    edges = GeoGraph.from_geopandas(gpd.GeoDataFrame(index=list(boxes), geometry=shapes, crs=32630)).edges
    forward = edges[edges["focal"] < edges["neighbour"]]
    assert forward[["focal", "neighbour", "kind"]].to_numpy().tolist() == [
        ["a", "b", "border"],
        ["b", "c", "near"],
        ["c", "d", "island"],
    ]
    assert (len(edges), forward["distance"].iloc[0]) == (6, 100)


@pytest.mark.parametrize("k", [1, 4, 8, 500])
def test_nearest_has_the_distances_of_brute_force_even_with_ties(k):
    random = np.random.default_rng(0)
    xy = random.uniform(0, 1000, (40, 2))[random.geometric(0.1, 150) % 40]
    edges = link_points(points(xy), EdgeRule("knn", k=k))
    expected = np.sort(cdist(xy, xy), axis=1)[:, 1 : k + 1]
    assert np.sort(edges["distance"].to_numpy().reshape(150, -1), axis=1) == pytest.approx(expected)
    assert len(pairs(edges)) == len(edges)
    assert not (edges["focal"] == edges["neighbour"]).any()


def test_ties_follow_the_seed_and_not_the_order():
    tower = points(np.zeros((50_000, 2)))
    edges = link_points(tower, EdgeRule("knn", k=2))
    assert edges["neighbour"].value_counts().eq(2).all()
    assert edges.equals(link_points(tower[::-1], EdgeRule("knn", k=2)))
    assert not edges.equals(link_points(tower, EdgeRule("knn", k=2, seed=1)))


def test_a_band_has_inverse_distances_above_a_floor():
    edges = link_points(
        points([[0, 0], [0, 0], [400, 0], [1400, 0], [9000, 0]]), EdgeRule.parse("band:1000:50")
    )
    forward = edges[edges["focal"] < edges["neighbour"]]
    assert forward["weight"].tolist() == [1 / 50, 1 / 400, 1 / 400, 1 / 1000]
    with pytest.raises(UsageError, match="smaller radius"):
        link_points(points(np.random.default_rng(0).uniform(0, 10, (8000, 2))), EdgeRule("band"))


def test_distances_are_right_across_the_globe():
    lon, lat = np.array([[179.5, -17], [-179.5, -17], [170, -17], [0, 51], [2, 49], [-74, 41], [20, 60]]).T
    frame = gpd.GeoDataFrame(index=list("abcdefg"), geometry=gpd.points_from_xy(lon, lat), crs=4326)
    graph = GeoGraph.from_geopandas(frame, edges="nearest:1")
    assert "".join(graph.edges["neighbour"]) == "baaeddd"
    assert graph.edges["distance"][0] == pytest.approx(Geod(ellps="WGS84").inv(179.5, -17, -179.5, -17)[2])
    assert "".join(graph.subgraph(pd.Index(list("bcd"))).edges["neighbour"][:2]) == "cb"


def test_the_hierarchy_is_never_quadratic_and_leaves_no_only_child_alone():
    sites = points(np.zeros((1004, 2))).assign(
        ward=["big"] * 1000 + ["small"] * 3 + ["one"], town=["a"] * 1000 + ["b"] * 4
    )
    degree = link_sites(sites, EdgeRule("hierarchy"), ["ward", "town"])["focal"].value_counts().sort_index()
    assert degree.tolist() == [8] * 1000 + [3] * 4


@pytest.mark.parametrize("text", ["queen", "nearest:0", "nearest:2.5", "band:-1", "band:nan", "contiguity:2"])
def test_bad_rules_are_refused(text):
    with pytest.raises(UsageError):
        EdgeRule.parse(text)
