"""Features that are the target in other words, found by their structure and by their numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kgml.base.errors import listed
from kgml.kg.ids import positions
from kgml.kg.projector import words
from kgml.kg.projector.columns import Column
from kgml.kg.projector.draft import Draft, Feature

_MOST_ROWS = 3000
_MOST_TERMS = 40
# A sum or ratio is exact if it misses by less than this share of the target's spread. Figures are rounded.
_EXACT = 0.03
# The same for a larger area's figure. Its own median or weighted mean is only near that of its parts' figures.
_ROLLED = {"sum": _EXACT, "mean": 0.3, "median": 0.3}
_FOR_PARENTS = "the target itself, for larger areas"


def _differences(column: Column, target: Column) -> list[str]:
    return [d for d, code in column.codes.items() if target.codes.get(d, code) != code]


def is_target(column: Column, target: Column) -> bool:
    same = (column.structure.iri, column.measure) == (target.structure.iri, target.measure)
    return same and not _differences(column, target)


def by_structure(features: Sequence[Feature], target: Column) -> dict[str, str]:
    """The reason for each feature whose place in the cube, or whose label, gives the target away."""
    structure, found = target.structure, {}
    own = [f.column for f in features if f.column and f.column.structure.iri == structure.iri]
    totals = {
        d: words.total_code(structure, sorted({code, *(c.codes.get(d, code) for c in own)}))
        for d, code in target.codes.items()
        if not words.is_unit(d)
    }
    for feature in features:
        if (column := feature.column) is None:
            continue
        mine = column.structure.iri == structure.iri
        differing = (
            [d for d in _differences(column, target) if not words.is_unit(d)]
            if mine
            else list(column.varying)
        )
        if mine and differing and all(totals.get(d) for d in differing):
            if any(target.codes[d] == totals[d] for d in differing):
                found[feature.name] = "a part of the target's total"
            elif column.measure != target.measure or all(column.codes[d] == totals[d] for d in differing):
                found[feature.name] = "a total or share that includes the target"
        elif mine and not differing and column.measure == target.measure:
            found[feature.name] = "the target in another unit"
        elif mine or not words.is_generic(column.structure, column.measure):
            about, taken = _subject(column, differing)
            wanted, asked = _subject(target, differing if mine else target.varying)
            # The number of sales is not their median price.
            apart = (taken & words.COUNTS and asked & words.SUMMARIES) or (
                asked & words.COUNTS and taken & words.SUMMARIES
            )
            if about and feature.level and (about, taken) == (wanted, asked) and not mine:
                found[feature.name] = _FOR_PARENTS
            elif about == wanted and (taken or asked) and not apart and (about or mine):
                found[feature.name] = "another statistic of the same figure as the target"
    return found


def _subject(column: Column, dimensions: Sequence[str]) -> tuple[frozenset[str], frozenset[str]]:
    terms = (column.measure, *(column.codes[d] for d in dimensions))
    return words.subject(" ".join(map(column.structure.label, terms)))


def by_number(features: pd.DataFrame, target: pd.Series, period: pd.Series, label: str) -> dict[str, str]:
    """The reason for each feature that follows the target all but perfectly, or gives it by a sum or ratio."""
    known = target.notna().to_numpy()
    features, target, period = features[known], target[known], period[known]
    if target.dtype.kind != "f":
        return {
            name: "the target's classes under other names"
            for name in features
            if _recodes(features[name], target)
        }
    numbers, found = features.select_dtypes("float"), dict[str, str]()
    # An index whose base changes each year restates the target only within a year.
    fullest = np.flatnonzero(period == period.mode().iloc[-1]) if period.nunique() > 1 else np.arange(0)
    for rows in (np.arange(len(target)), fullest):
        if len(rows) < 4:
            continue
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_ROWS])
        table, y = numbers.iloc[rows].drop(columns=list(found)), target.to_numpy()[rows]
        for name in table:
            if _follows(table[name].to_numpy(), y):
                found[name] = "almost perfectly correlated with the target"
        while terms := _sum_terms(table.drop(columns=list(found), errors="ignore"), y):
            # Of a total less the other parts, the total goes. Of a sum of parts, all do.
            found |= dict.fromkeys(
                [n for n, sign in terms.items() if sign > 0] or terms, "gives the target by an exact sum"
            )
        while terms := _ratio_terms(table.drop(columns=list(found), errors="ignore"), y):
            name = _culprit(table[list(terms)], y, label)
            found[name] = (
                f"gives the target by an exact ratio with {listed(sorted(terms.keys() - {name}), 3)}"
            )
    return found


def by_parents(features: Sequence[Feature], target: pd.Series, draft: Draft) -> dict[str, str]:
    """The reason for each feature passed down from larger areas that is the target rolled up to them."""
    found = {}
    for feature in features:
        if feature.level not in draft.parents or not feature.values.dtype.kind == target.dtype.kind == "f":
            continue
        parent = pd.factorize(draft.parents[feature.level])[0][
            positions(draft.nodes["site"], draft.parents.index)
        ]
        rolled = target.groupby([parent, feature.values]).agg(list(_ROLLED)).dropna()
        x = rolled.index.get_level_values(1).to_numpy()
        for statistic, share in _ROLLED.items() if len(rolled) >= 4 else ():
            y = rolled[statistic].to_numpy()
            if np.quantile(abs(x - y), 0.8) < share * _spread(y) / 2 or (len(y) >= 10 and _follows(x, y)):
                found[feature.name] = _FOR_PARENTS
    return found


def _recodes(values: pd.Series, target: pd.Series) -> bool:
    """Whether a feature with few values, each seen several times, settles the class."""
    pairs = pd.DataFrame({"value": values, "class": target}).dropna()
    distinct = pairs["value"].nunique()
    return pairs["class"].nunique() > 1 and len(pairs.drop_duplicates()) == distinct <= len(pairs) / 5


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return abs(a @ b) / (np.sqrt((a @ a) * (b @ b)) or 1)


def _follows(x: np.ndarray, y: np.ndarray) -> bool:
    """One huge city makes any two counts correlate, so their ranks must agree too."""
    both = ~np.isnan(x)
    x, y = x[both], y[both]
    if len(x) < 4:
        return False
    linear = _correlation(x, y)
    ranked = _correlation(pd.Series(x).rank().to_numpy(), pd.Series(y).rank().to_numpy())
    if len(x) < 10:
        return linear > 0.99999 and ranked > 0.999
    return ranked > 0.9995 or (linear > 0.998 and ranked > 0.99)


def _sum_terms(table: pd.DataFrame, y: np.ndarray) -> dict[str, int]:
    # Publishers leave out zeros, so a sum may hold only with the gaps read as such.
    return _identity(table, y) or (_identity(table.fillna(0.0), y) if table.isna().any(axis=None) else {})


def _ratio_terms(table: pd.DataFrame, y: np.ndarray) -> dict[str, int]:
    logs = np.log(table.where(table > 0))
    # The target may be a logarithm already.
    return _identity(logs, np.log(np.where(y > 0, y, np.nan))) or _identity(logs, y)


def _identity(table: pd.DataFrame, y: np.ndarray) -> dict[str, int]:
    """Columns, each with a sign, that add up to `y` but for a constant. They are taken greedily."""
    table = table.loc[:, table.notna().mean() >= 0.9]
    rows = table.notna().all(axis=1).to_numpy() & ~np.isnan(y)
    x, y = table.to_numpy()[rows], y[rows]
    if len(y) < 10 or x.shape[1] < 2 or not (spread := _spread(y)):
        return {}
    # Damping the rows that lie far out keeps one of them from deciding the fit.
    weight = 1 / np.maximum(abs(y - np.median(y)) / spread, 3)
    design = (x - np.average(x, axis=0, weights=weight**2)) * weight[:, None]
    goal = (y - np.average(y, weights=weight**2)) * weight
    rest, left, chosen = design.copy(), goal.copy(), []
    floor = 1e-14 * (design**2).sum(axis=0)
    for _ in range(min(_MOST_TERMS, x.shape[1], len(y) // 2)):
        norms = (rest**2).sum(axis=0)
        gain = np.divide((left @ rest) ** 2, norms, out=np.zeros_like(norms), where=norms > floor)
        if not gain.any():
            break
        chosen.append(best := gain.argmax())
        unit = rest[:, best] / np.sqrt(norms[best])
        left -= unit * (unit @ left)
        rest -= np.outer(unit, unit @ rest)
        if len(chosen) > 1 and _spread(left / weight) < _EXACT * spread:
            signs = np.linalg.lstsq(design[:, chosen], goal)[0].round().clip(-1, 1)
            if np.count_nonzero(signs) > 1 and _spread(y - x[:, chosen] @ signs) < _EXACT * spread:
                return {table.columns[n]: int(sign) for n, sign in zip(chosen, signs, strict=True) if sign}
    return {}


def _spread(values: np.ndarray) -> float:
    return float(np.subtract(*np.quantile(values, [0.9, 0.1])))


def _culprit(terms: pd.DataFrame, y: np.ndarray, label: str) -> str:
    """Of price per area and area, the first: it is named like the target, or else follows it more closely."""
    wanted = set(words.words(label))

    def likeness(name: str) -> tuple[int, float]:
        said = set(words.words(name))
        return len(said & wanted) + bool(said & {"per", "unit"}), abs(
            terms[name].rank().corr(pd.Series(y, terms.index).rank())
        )

    return max(terms.columns, key=likeness)
