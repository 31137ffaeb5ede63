"""SDMX's unit multiplier: a value times ten to its power is in the stated unit."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd

from kgml.base.errors import DataError
from kgml.base.progress import Note
from kgml.kg.terms import local_name

# As in 3, -2, sdmx-code:unitMult-3 and .../CL_UNIT_MULT/3. A hyphen after a letter is no sign.
_POWER = re.compile(r"(?:^|(?<=[/#:_-]))([+-]?\d{1,2})(?:\.0+)?$")


def is_multiplier(term: str) -> bool:
    return re.fullmatch(r"(?i)unit[_ -]?mult(iplier)?", local_name(term)) is not None


def power_of(code: str, where: str) -> int:
    if (found := _POWER.search(code.strip())) is None:
        raise DataError(f'{where} has the unit multiplier "{code}", which is no power of ten, such as 3.')
    return int(found[1])


def no_multiplier(code: str) -> str:
    """The code of the same list for the power 0."""
    return _POWER.sub("0", code.strip())


def multiplied(values: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """By moving the decimal point, as 1.1 * 1000 is not 1100 in binary."""
    result = values.copy()
    for power in np.unique(powers[powers != 0]):
        at, distinct = pd.factorize(values[powers == power], use_na_sentinel=False)
        moved = [float(Decimal(repr(value)).scaleb(int(power))) for value in distinct.tolist()]
        result[powers == power] = np.array(moved)[at]
    return result


def multiplier_note(title: str) -> Note:
    return Note("reading", f'The values of "{title}" are multiplied out by its unit multiplier.')
