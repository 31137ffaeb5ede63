"""Edge rules: which sites, or which nodes, are neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from kgml.base.errors import UsageError, unknown
from kgml.kg import plane

EDGE_COLUMNS = {"focal": "str", "neighbour": "str", "distance": "float64", "weight": "float64", "kind": "str"}
RULES = ("contiguity", "nearest", "knn", "band", "hierarchy", "declared", "none")
MOST_EDGES = 30_000_000
# Borders this close count as shared.
NEAR_M = 1.0
# A parent with more children than this does not join every pair of them.
_LARGEST_CLIQUE = 50
_KINDS = pd.Index(["border", "near", "island", "sibling", "declared"])
_BORDER, _NEAR, _ISLAND, _SIBLING, _DECLARED = range(5)


@dataclass(frozen=True)
class EdgeRule:
    """How edges were made, so that they can be made again for other nodes."""

    name: Literal["contiguity", "nearest", "knn", "band", "hierarchy", "declared", "none"]
    k: int = 8
    radius_m: float = 1000.0
    floor_m: float = 50.0
    seed: int = 0
    globe: str | None = None
    """The CRS of x and y, where they span so much of the globe that distances are measured on it."""

    @classmethod
    def parse(cls, text: str, seed: int = 0) -> "EdgeRule":
        """Read --edges: a name, nearest:K, knn:K, band:METRES or band:METRES:FLOOR."""
        name, *numbers = text.strip().lower().split(":")
        if name not in RULES:
            raise unknown("edge rule", name, RULES)
        rule = cls(name, seed=seed)  # type: ignore[arg-type]
        fields = {"nearest": ["k"], "knn": ["k"], "band": ["radius_m", "floor_m"]}.get(name, [])
        try:
            values = [int(number) if fields == ["k"] else float(number) for number in numbers]
        except ValueError:
            values = [0]
        if len(values) > len(fields) or not all(0 < value < np.inf for value in values):
            raise UsageError(
                f'--edges "{text}" is not a rule. Only these take numbers, which are positive: '
                "nearest:8, knn:8, band:1000 or band:1000:50 (the radius and the floor, in metres)."
            )
        return replace(rule, **dict(zip(fields, values, strict=False)))  # type: ignore[arg-type]

    @property
    def among_nodes(self) -> bool:
        """Whether edges join single nodes. Under every other rule they join sites."""
        return self.name == "knn"

    @property
    def by_distance(self) -> bool:
        """Whether a site's edges depend on which other sites there are."""
        return self.name in ("nearest", "knn", "band")


def edge_table(edges: pd.DataFrame | None = None) -> pd.DataFrame:
    """Edges with every column, in order. The weight is 1 unless given."""
    table = (pd.DataFrame() if edges is None else edges).reindex(columns=list(EDGE_COLUMNS))
    table = table.fillna({"weight": 1.0}).astype(EDGE_COLUMNS)
    return table.sort_values(["focal", "neighbour"], ignore_index=True)


def link_sites(
    sites: pd.DataFrame, rule: EdgeRule, levels: Sequence[str] = (), declared: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Edges among sites (columns x, y, geometry and `levels`). `declared` has pairs of ids, either way."""
    if rule.by_distance:
        return link_points(sites, rule)
    sites = sites.sort_index()
    if rule.name == "contiguity":
        a, b, kind = _contiguous(sites["geometry"].to_numpy())
    elif rule.name == "hierarchy":
        a, b = _siblings(sites[list(levels)], rule)
        kind = np.full(len(a), _SIBLING)
    elif rule.name == "declared" and declared is not None:
        a, b = (sites.index.get_indexer(declared.iloc[:, end]) for end in (0, 1))
        known = (a >= 0) & (b >= 0)
        a, b, kind = a[known], b[known], np.full(known.sum(), _DECLARED)
    else:
        return edge_table()
    focal, neighbour = np.concatenate([a, b]), np.concatenate([b, a])
    _, once = np.unique(focal * len(sites) + neighbour, return_index=True)
    once = once[focal[once] != neighbour[once]]
    return _table(sites, focal[once], neighbour[once], np.tile(kind, 2)[once], rule)


def link_points(points: pd.DataFrame, rule: EdgeRule) -> pd.DataFrame:
    """Edges from each point (columns x and y, in metres) to its k nearest others, or to those in the band.

    Points that coincide are searched for once, and ties among them are broken by the rule's seed. In a band
    the weight is 1 / max(distance, floor).
    """
    points = points.loc[points["x"].notna(), ["x", "y"]].sort_index()
    if len(points) < 2:
        return edge_table()
    xy = points.to_numpy()
    if rule.name != "band":
        return _table(points, *_nearest(xy, rule), rule.name, rule)
    tree = KDTree(_searchable(xy, rule))
    # A chord is shorter than its arc, and the sphere is within 1% of the ellipsoid.
    reach = rule.radius_m * (1.01 if rule.globe else 1 + 1e-9)
    if len(xy) ** 2 > MOST_EDGES:
        step = max(len(xy) // 1000, 1)
        _afford(tree.query_ball_point(tree.data[::step], reach, return_length=True).sum() * step, "radius")
    a, b = tree.query_pairs(reach, output_type="ndarray").T
    edges = _table(points, np.concatenate([a, b]), np.concatenate([b, a]), "band", rule)
    edges = edges[edges["distance"] <= rule.radius_m].reset_index(drop=True)
    return edges.assign(weight=1 / edges["distance"].clip(lower=rule.floor_m))


def _afford(count: int, what: str) -> None:
    if count > MOST_EDGES:
        raise UsageError(
            f"That rule would make about {count:,} edges, and the limit is {MOST_EDGES:,}. "
            f"Give --edges a smaller {what}."
        )


def _searchable(xy: np.ndarray, rule: EdgeRule) -> np.ndarray:
    return plane.on_sphere(plane.to_degrees(xy, rule.globe)) if rule.globe else xy


def _table(
    points: pd.DataFrame, focal: np.ndarray, neighbour: np.ndarray, kind: str | np.ndarray, rule: EdgeRule
) -> pd.DataFrame:
    """Edges from positions among points that are sorted by id."""
    order = np.argsort(focal * len(points) + neighbour, kind="stable")
    focal, neighbour, xy = focal[order], neighbour[order], points[["x", "y"]].to_numpy(float)
    if rule.globe:
        degrees = plane.to_degrees(xy, rule.globe)
        distance = plane.geodesic_m(degrees[focal], degrees[neighbour])
    else:
        distance = np.hypot(*(xy[focal] - xy[neighbour]).T)
    ends = {"focal": points.index[focal], "neighbour": points.index[neighbour]}
    kinds = kind if isinstance(kind, str) else _KINDS[kind[order]]
    return pd.DataFrame({**ends, "distance": distance, "weight": 1.0, "kind": kinds}).astype(EDGE_COLUMNS)


def _nearest(xy: np.ndarray, rule: EdgeRule) -> tuple[np.ndarray, np.ndarray]:
    n, k, random = len(xy), min(rule.k, len(xy) - 1), np.random.default_rng(rule.seed)
    _afford(n * k, "number of neighbours")
    _, first, spot, counts = np.unique(xy @ [1, 1j], True, True, True)
    # The points of each spot stand in a shuffled ring, and each takes those that follow it.
    ring = np.lexsort((random.random(n), spot))
    spot, starts = spot[ring], np.cumsum(counts) - counts
    tree = KDTree(_searchable(xy[first], rule))
    ranks = list(range(1, min(k + 1, len(first)) + 1))
    # In the tree's own order, each search finds the last one's nodes in the cache.
    others = np.empty((len(first), len(ranks)), dtype=int)
    others[tree.indices] = tree.query(
        tree.data[tree.indices], ranks, workers=-1 if len(first) > 20_000 else 1
    )[1]
    own = np.arange(len(first))
    others[others == own[:, None]] = others[:, 0]
    others[:, 0] = own
    reached = np.cumsum(counts[others], axis=1) - 1
    entry, picks = random.integers(n, size=n), []
    for slot in range(k):
        step = (reached <= slot).sum(axis=1)
        there = others[own, step][spot]
        start = np.where(there == spot, np.arange(n) - starts[spot] + 1, entry)
        picks.append(ring[starts[there] + (start + slot) % counts[there]])
    found = np.empty((n, k), dtype=int)
    found[ring] = np.sort(np.column_stack(picks), axis=1)
    return np.repeat(np.arange(n), k), found.ravel()


def _contiguous(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Queen contiguity, then borders that nearly meet, then a link from each island to its nearest area."""
    west, south, east, north = shapely.bounds(shapes).T
    dy = 1.01 * np.degrees(NEAR_M / plane.EARTH_RADIUS_M)
    dx = dy / np.cos(np.radians(np.maximum(abs(south), abs(north)).clip(max=89)))
    a, b = shapely.STRtree(shapes).query(shapely.box(west - dx, south - dy, east + dx, north + dy))
    a, b = a[a < b], b[a < b]
    # An index of a shape's segments pays only where it has many.
    intricate = shapes[shapely.get_num_coordinates(shapes) > 20]
    shapely.prepare(intricate)
    border = shapely.intersects(shapes[a], shapes[b])
    near = ~border
    near[near] = shapely.dwithin(shapes[a[near]], shapes[b[near]], dx[a[near]])
    shapely.destroy_prepared(intricate)
    gaps = shapely.get_coordinates(shapely.shortest_line(shapes[a[near]], shapes[b[near]]))
    near[near] = plane.geodesic_m(gaps[::2], gaps[1::2]) <= NEAR_M
    a, b, kind = a[border | near], b[border | near], np.where(border, _BORDER, _NEAR)[border | near]
    islands = np.flatnonzero(~np.isnan(west) & (np.bincount(np.append(a, b), minlength=len(shapes)) == 0))
    if len(islands):
        squeeze = np.array([np.cos(np.radians(np.nanmean(south + north) / 2)), 1])
        even = shapely.transform(shapes, lambda degrees: degrees * squeeze)
        island, nearest = shapely.STRtree(even).query_nearest(
            even[islands], exclusive=True, all_matches=False
        )
        a, b = np.concatenate([a, islands[island]]), np.concatenate([b, nearest])
        kind = np.concatenate([kind, np.full(len(island), _ISLAND)])
    return a, b, kind


def _siblings(parents: pd.DataFrame, rule: EdgeRule) -> tuple[np.ndarray, np.ndarray]:
    """Pairs with the same parent. An only child looks one level further up."""
    random, alone = np.random.default_rng(rule.seed), np.ones(len(parents), dtype=bool)
    pairs = [np.empty((2, 0), dtype=int)]
    for level in parents:
        family = pd.factorize(parents[level])[0]
        ring = np.lexsort((random.random(len(family)), family))
        ring = ring[family[ring] >= 0]
        counts = np.bincount(family[ring], minlength=1)
        size, start = counts[family[ring]], (np.cumsum(counts) - counts)[family[ring]]
        reach = np.where(size <= _LARGEST_CLIQUE, size - 1, rule.k // 2) * alone[ring]
        for step in range(1, reach.max(initial=0) + 1):
            at = np.flatnonzero(reach >= step)
            pairs.append(np.stack([ring[at], ring[start[at] + (at - start[at] + step) % size[at]]]))
        alone[ring[reach > 0]] = False
    a, b = np.concatenate(pairs, axis=1)
    return a, b
