"""Membership among many ids."""

import numpy as np
import pandas as pd


def among(values: pd.Index | pd.Series, ids: pd.Index | pd.Series) -> np.ndarray:
    """`values.isin(ids)`, which for text makes a Python object of each id, and is several times slower."""
    return pd.Index(ids).unique().get_indexer(values) >= 0
