"""Shapley values of any function of a matrix's rows, by sampling orders of the players."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from kgml.models.base import BASE

# The most cells that the function is given at once.
CELLS = 2**22


def sampled(
    function: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    players: Sequence[str],
    background: np.ndarray,
    pairs: int,
    seed: int = 0,
) -> pd.DataFrame:
    """For each row, `BASE` and each player's share of `function(row)`. They add up exactly.

    `players` names the player of each column; those of `BASE` are never changed. An absent player takes its
    columns from one of the first `pairs` rows of `background`, each with an order of the players and its
    reverse. So few stand-ins would shift all of a player's values alike. But true values average zero over
    the background, so that shift is measured there and removed, which makes additive functions exact.
    """
    names = [name for name in dict.fromkeys(players) if name != BASE]
    player = pd.Index(names, dtype="str").get_indexer(pd.Index(players, dtype="str"))
    both = np.vstack([background, rows])
    whole = function(both)
    shares = np.zeros((len(both), len(names)))
    random = np.random.default_rng(seed)
    stand_ins = background[: pairs if names else 0]
    for stand_in in stand_ins:
        turn = random.permutation(len(names))
        for place in (turn, len(names) - 1 - turn):
            # Before each player's turn, which columns are the row's own.
            present = np.append(place, -1)[player] < np.arange(len(names))[:, None]
            for part in np.array_split(
                np.arange(len(both)), min(len(both), 1 + len(both) * present.size // CELLS)
            ):
                mixed = np.where(present, both[part, None], stand_in).reshape(-1, len(player))
                worth = np.column_stack([function(mixed).reshape(len(part), -1), whole[part]])
                shares[part] += np.diff(worth)[:, place] / (2 * len(stand_ins))
    shares = shares[len(background) :] - shares[: len(background)].mean(axis=0)
    table = pd.DataFrame(shares, columns=names)
    table.insert(0, BASE, whole[len(background) :] - shares.sum(axis=1))
    return table
