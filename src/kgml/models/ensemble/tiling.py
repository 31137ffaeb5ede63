"""Two ways to keep the process's matrices small: merge like rows into units, and cut the map into tiles."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

LEAST_TILE = 1200
# The share of a tile's units that it predicts for; the others surround them.
CORE = 0.6


def merged(unit: np.ndarray, x: np.ndarray, most: int) -> np.ndarray:
    """For each row its unit, after halving those that vary most in `x` until there are `most`. Order is kept."""
    if len(unit) <= most:
        return np.argsort(np.argsort(unit, kind="stable"))
    every = np.arange(len(unit))
    unit = np.unique(unit, return_inverse=True)[1]
    while x.shape[1] and (room := most - unit.max() - 1) > 0:
        adding = sparse.csr_array((np.ones(len(unit)), (unit, every)))
        offsets = x - (adding @ x / adding.sum(axis=1)[:, None])[unit]
        squares = adding @ offsets**2
        gains = squares.max(axis=1)
        chosen = np.argsort(-gains, kind="stable")[: min(room, 8 + len(gains) // 4)]
        halved = np.isin(unit, chosen[gains[chosen] > 1e-9])
        if not halved.any():
            break
        above = offsets[every, squares.argmax(axis=1)[unit]] > 0
        unit = np.unique(2 * unit + (halved & above), return_inverse=True)[1]
    return unit


def tiles(anchors: np.ndarray, exact: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """For each unit its home tile, and each tile's units in order.

    Up to `exact` units make one tile. Beyond, tiles shrink so that together they cost about as much.
    """
    if len(anchors) <= exact:
        return np.zeros(len(anchors), dtype=int), [np.arange(len(anchors))]
    size = max(min(LEAST_TILE, exact), int(np.sqrt(CORE * exact**3 / len(anchors) / 3)))
    points, point, counts = np.unique(anchors, axis=0, return_inverse=True, return_counts=True)
    home, members, tree = np.zeros(len(points), dtype=int), [], KDTree(anchors)
    for number, core in enumerate(pieces(points, int(CORE * size), counts)):
        home[core] = number
    for core in positions(home[point]).values():
        # The nearest unit to each of a sample of the core, then the second nearest to each, and so on.
        found = tree.query(anchors[core[:: 1 + len(core) // 32]], size)[1]
        members.append(np.sort(pd.unique(np.concatenate([core, found.T.ravel()]))[: max(size, len(core))]))
    return home[point], members


def pieces(points: np.ndarray, size: int, weights: np.ndarray | None = None) -> list[np.ndarray]:
    """Positions of compact sets of points, of about `size` in weight, by cutting across the longer side."""
    weights = np.ones(len(points)) if weights is None else weights
    waiting, done = [np.arange(len(points))], []
    while waiting:
        part = waiting.pop()
        count = int(np.ceil(weights[part].sum() / size))
        if count < 2 or len(part) < 2:
            done.append(part)
            continue
        part = part[np.argsort(points[part, np.ptp(points[part], axis=0).argmax()], kind="stable")]
        running = np.cumsum(weights[part])
        cut = np.searchsorted(running, running[-1] * (count // 2) / count, side="right")
        waiting += np.split(part, [min(max(cut, 1), len(part) - 1)])
    return done


def positions(codes: np.ndarray) -> dict[int, np.ndarray]:
    """Where each code occurs, in order of code."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))
