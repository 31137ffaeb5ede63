"""Shapley values of any game, and of any function of a matrix's rows, by sampling orders of the players."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from kgml.models.base import BASE, LOCATION

# The most cells that the function is given at once.
CELLS = 2**22


def along_orders(
    worth: Callable[[int, np.ndarray], np.ndarray], whole: np.ndarray, players: int, pairs: int, seed: int
) -> np.ndarray:
    """Games by players: the mean that each adds on joining, over `pairs` orders and the reverse of each.

    `worth(pair, coalitions)` gives games by coalitions, for a row of flags per coalition. `whole` is each
    game's worth with every player.
    """
    shares, random = np.zeros((len(whole), players)), np.random.default_rng(seed)
    for pair in range(pairs if players else 0):
        turn = random.permutation(players)
        for place in (turn, players - 1 - turn):
            before = worth(pair, place < np.arange(players)[:, None])
            shares += np.diff(np.column_stack([before, whole]))[:, place] / (2 * pairs)
    return shares


def sampled(
    function: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    players: Sequence[str],
    background: np.ndarray,
    pairs: int,
    seed: int = 0,
) -> pd.DataFrame:
    """For each row, `BASE` and each player's share of `function(row)`. They add up exactly.

    `players` names the player of each column; those of `BASE` are never changed. The `background` is dealt
    into `pairs` parts, each with an order of the players and its reverse. An absent player takes the mean of
    the part or, for `LOCATION` and columns with gaps, its first row. So few stand-ins would shift all of a
    player's values alike. But true values average zero over the background, so that shift is measured there
    and removed. Sums of curves and of products of two columns are then exact, even with one pair.
    """
    names = [name for name in dict.fromkeys(players) if name != BASE]
    player = pd.Index(names, dtype="str").get_indexer(pd.Index(players, dtype="str"))
    both = np.vstack([background, rows])
    whole, placing = function(both), np.array(players) == LOCATION
    stand_ins = [
        np.where(placing | np.isnan(part).any(axis=0), part[0], part.mean(axis=0))
        for part in np.array_split(background, min(pairs, len(background)))
    ]

    def worth(pair: int, coalitions: np.ndarray) -> np.ndarray:
        own = np.column_stack([coalitions, np.ones(len(coalitions), dtype=bool)])[:, player]
        parts = np.array_split(both, min(len(both), 1 + len(both) * own.size // CELLS))
        mixed = (np.where(own, part[:, None], stand_ins[pair]).reshape(-1, len(player)) for part in parts)
        return np.concatenate([function(block) for block in mixed]).reshape(len(both), -1)

    shares = along_orders(worth, whole, len(names), len(stand_ins), seed)
    shares = shares[len(background) :] - shares[: len(background)].mean(axis=0)
    table = pd.DataFrame(shares, columns=names)
    table.insert(0, BASE, whole[len(background) :] - shares.sum(axis=1))
    return table
