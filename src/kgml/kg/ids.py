"""Many ids at once, without a Python object for each."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgml.kg.terms import BARE_FRAGMENTS, IRI_PATTERN, local_name


def positions(values: pd.Index | pd.Series, ids: pd.Index | pd.Series) -> np.ndarray:
    """Where each value first is among the ids, or -1."""
    found = pc.index_in(pa.array(values.astype("str").array), pa.array(ids.astype("str").array))
    return found.fill_null(-1).to_numpy().astype(np.intp)


def among(values: pd.Index | pd.Series, ids: pd.Index | pd.Series) -> np.ndarray:
    """`values.isin(ids)`, which for text makes a Python object of each id, and is several times slower."""
    return positions(values, ids) >= 0


def local_names(ids: pd.Index) -> pd.Series:
    """`local_name` of each id. Only those with escapes or a bare fragment, and URNs, are taken one by one."""
    terms = pd.Series(ids, ids, dtype="str")
    linked = terms.str.match(IRI_PATTERN)
    names = terms.mask(linked, terms.str.rstrip("/#").str.replace(r"^.*[/#]", "", regex=True))
    odd = linked & (names.str.contains("%|^urn:") | terms.str.endswith(BARE_FRAGMENTS))
    names[odd] = [local_name(term) for term in terms[odd]]
    return names
