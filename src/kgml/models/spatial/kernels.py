"""The compiled loops of GWR: distances to the k-th site, kernel-weighted sums, and local solves.

Sites lie in the order of a k-d tree. `boxes[b]` is (least x, least y, greatest x, greatest y) of the sites in
`spans[b]`, and the halves of box b are 2b + 1 and 2b + 2.
"""

import numpy as np
from numba import njit

# Blocks of points are weighed against runs of sites, so that the weights stay in cache for a matrix product.
BLOCK = 32
RUN = 256

# In bandwidths, where a Gaussian weight falls below 1e-12.
GAUSSIAN_REACH = 7.5

# A column is locally constant or collinear when the columns before it leave less than this local variance.
SINGULAR = 1e-9


@njit(cache=True, nogil=True)
def kth_distances(
    points: np.ndarray, x: np.ndarray, y: np.ndarray, boxes: np.ndarray, spans: np.ndarray, k: int
) -> np.ndarray:
    """For each point, the distance to its k-th nearest site.

    It differs from the last point's by at most the step between them, so only a ring of sites is looked at.
    """
    radii, ring, stack = np.empty(len(points)), np.empty(len(x) + 1), np.empty(64, np.int64)
    for i in range(len(points)):
        px, py = points[i]
        inner, outer = 0.0, np.inf
        if i:
            step = np.hypot(px - points[i - 1, 0], py - points[i - 1, 1]) + 1e-9 * radii[i - 1] + 1e-9
            inner, outer = max(radii[i - 1] - step, 0.0) ** 2, (radii[i - 1] + step) ** 2
        inside, found, depth, stack[0] = 0, 0, 1, 0
        while depth:
            depth -= 1
            box = stack[depth]
            left, below = boxes[box, 0] - px, boxes[box, 1] - py
            right, above = px - boxes[box, 2], py - boxes[box, 3]
            if max(left, right, 0.0) ** 2 + max(below, above, 0.0) ** 2 > outer:
                continue
            if min(left, right) ** 2 + min(below, above) ** 2 < inner:
                inside += spans[box, 1] - spans[box, 0]
            elif 2 * box + 1 < len(boxes):
                stack[depth], stack[depth + 1] = 2 * box + 1, 2 * box + 2
                depth += 2
            else:
                for site in range(spans[box, 0], spans[box, 1]):
                    ring[found] = square = (x[site] - px) ** 2 + (y[site] - py) ** 2
                    inside += square < inner
                    found += (square >= inner) & (square <= outer)
        radii[i] = np.sqrt(_select(ring, found, k - 1 - inside))
    return radii


@njit(cache=True, nogil=True)
def _select(values: np.ndarray, size: int, rank: int) -> float:
    """Quickselect in place, partitioning with no branch on the values."""
    low, high = 0, size
    while True:
        pivot, split = values[(low + high) // 2], low
        for at in range(low, high):
            value = values[at]
            values[at], values[split] = values[split], value
            split += value < pivot
        if rank < split:
            high = split
            continue
        for at in range(split, high):
            if values[at] == pivot:
                values[at] = values[split]
                split += 1
        if rank < split:
            return pivot
        low = split


@njit(cache=True, nogil=True, fastmath=True)
def weighted_sums(
    points: np.ndarray,
    radii: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    values: np.ndarray,
    gaussian: bool,
    squared: bool,
    others: bool,
) -> np.ndarray:
    """For each point, the sum of the sites' rows of `values` times their weights, or their squared weights.

    With `others`, a site at the point itself counts for nothing.
    """
    sums = np.zeros((len(points), values.shape[1]))
    scratch, part, stack = np.empty(BLOCK * RUN), np.empty((BLOCK, values.shape[1])), np.empty(64, np.int64)
    for first in range(0, len(points), BLOCK):
        block, radius = points[first : first + BLOCK], radii[first : first + BLOCK]
        depth, stack[0] = 1, 0
        while depth:
            depth -= 1
            box = stack[depth]
            start, size, reached, covered = spans[box, 0], spans[box, 1] - spans[box, 0], False, False
            for i in range(len(block)):
                left, below = boxes[box, 0] - block[i, 0], boxes[box, 1] - block[i, 1]
                right, above = block[i, 0] - boxes[box, 2], block[i, 1] - boxes[box, 3]
                limit = (radius[i] * (GAUSSIAN_REACH if gaussian else 1.0)) ** 2
                reached |= max(left, right, 0.0) ** 2 + max(below, above, 0.0) ** 2 < limit
                covered |= min(left, right) ** 2 + min(below, above) ** 2 < limit
            if not reached:
                continue
            if size > (RUN if covered else BLOCK):
                stack[depth], stack[depth + 1] = 2 * box + 1, 2 * box + 2
                depth += 2
                continue
            weights = scratch[: len(block) * size].reshape((len(block), size))
            xs, ys = x[start : start + size], y[start : start + size]
            for i in range(len(block)):
                px, py, scale, row = block[i, 0], block[i, 1], 1 / radius[i] ** 2, weights[i]
                for j in range(size):
                    z = ((xs[j] - px) ** 2 + (ys[j] - py) ** 2) * scale
                    weight = np.exp(-z / 2) if gaussian else max(1 - z, 0.0) ** 2
                    row[j] = 0.0 if others and z == 0 else weight * weight if squared else weight
            np.dot(weights, values[start : start + size], part[: len(block)])
            for i in range(len(block)):
                for column in range(values.shape[1]):
                    sums[first + i, column] += part[i, column]
    return sums


@njit(cache=True, nogil=True, fastmath=True)
def cross_products(columns: np.ndarray, site: np.ndarray, sites: int) -> np.ndarray:
    """For each site, the lower triangle of the cross-products of its rows."""
    width = columns.shape[1]
    packed = np.zeros((sites, width * (width + 1) // 2))
    for row in range(len(columns)):
        for a in range(width):
            for b in range(a + 1):
                packed[site[row], a * (a + 1) // 2 + b] += columns[row, a] * columns[row, b]
    return packed


@njit(cache=True, nogil=True, fastmath=True)
def local_solves(
    packed: np.ndarray, x: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve each point's weighted regression, from the packed cross-products of [X y].

    Gives the coefficients, the inverse R of the Cholesky factor of X'WX (whose inverse is R'R), and the
    leverage of each row of `x`. The rows of point i are `starts[i]` to `starts[i + 1]`. A column that cannot
    be told apart has zeros in its coefficient and in R.
    """
    width = x.shape[1]
    beta, roots = np.zeros((len(packed), width)), np.zeros((len(packed), width, width))
    leverage, factor = np.zeros(len(x)), np.zeros((width + 1, width + 1))
    for point in range(len(packed)):
        sums, root = packed[point], roots[point]
        for a in range(width + 1):
            for b in range(min(a + 1, width)):
                left = sums[a * (a + 1) // 2 + b]
                for c in range(b):
                    left -= factor[a, c] * factor[b, c]
                if b < a:
                    factor[a, b] = left * root[b, b]
                elif left > SINGULAR * max(sums[0], sums[a * (a + 3) // 2]):
                    root[a, a] = 1 / np.sqrt(left)
        for a in range(width):
            for b in range(a):
                share = factor[a, b] * root[a, a]
                for c in range(b + 1):
                    root[a, c] -= share * root[b, c]
            for c in range(a + 1):
                beta[point, c] += factor[width, a] * root[a, c]
        for row in range(starts[point], starts[point + 1]):
            for a in range(width):
                along = 0.0
                for c in range(a + 1):
                    along += root[a, c] * x[row, c]
                leverage[row] += along * along
    return beta, roots, leverage
