"""A column's value at each node: from its own area or one that contains it, in the right period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from kgml.kg.ids import among
from kgml.kg.periods import Period
from kgml.kg.projector.columns import NONE, Column, readable
from kgml.kg.projector.draft import Draft, Feature, is_dated, timeline

# A level or period counts if it has this share of the values that the fullest one has.
_ENOUGH = 0.1


def pick_periods(
    wanted: Sequence[Period | None], held: Mapping[str, Period], *, past_only: bool, nearest: bool
) -> list[str | None]:
    """For each wanted period, a held one: the latest that does not end after it, else the first that does.

    With `nearest`, the closest on either side. Of years and quarters, those most like the wanted are used.
    """
    if not held:
        return [NONE] * len(wanted)
    months = next((period.months for period in wanted if period), 12)
    length = min(
        {p.months for p in held.values()}, key=lambda m: (abs(np.log((m + 0.1) / (months + 0.1))), m)
    )
    codes = [code for code, period in held.items() if period.months == length]
    starts, ends = np.array([(held[code].start, held[code].end) for code in codes]).T
    by_text = {period.text: code for code, period in held.items()}

    def pick(period: Period | None) -> str | None:
        if period is None or not (is_dated(period) and is_dated(held[codes[0]])):
            unknown = None if past_only else codes[-1]
            return by_text.get(period.text, unknown) if period else unknown
        if nearest and not past_only:
            return codes[np.maximum(starts - period.middle, period.middle - ends).clip(min=0).argmin()]
        before = np.searchsorted(ends, period.end + 1e-9)
        return codes[before - 1] if before else None if past_only else codes[0]

    return [pick(period) for period in wanted]


@dataclass(frozen=True, eq=False)
class Joiner:
    draft: Draft

    @cached_property
    def _spans(self) -> tuple[np.ndarray, list[Period | None]]:
        return self.draft.spans()

    @cached_property
    def _site_of_node(self) -> np.ndarray:
        return self.draft.sites.index.get_indexer(self.draft.nodes["site"])

    @cached_property
    def _positions(self) -> dict[int, tuple[pd.Index, dict[str | None, np.ndarray]]]:
        return {}

    def _places(self, areas: pd.Index) -> dict[str | None, np.ndarray]:
        """By level, where each site's place stands among a cube's areas. The sites' own level is None."""
        if id(areas) not in self._positions:
            levels = {None: self.draft.sites.index, **dict(self.draft.parents.items())}
            self._positions[id(areas)] = areas, {name: areas.get_indexer(ids) for name, ids in levels.items()}
        return self._positions[id(areas)][1]

    def periods(self, codes: Sequence[str], column: Column, past_only: bool) -> list[str | None]:
        held = timeline(list(codes), column.structure)
        return pick_periods(self._spans[1], held, past_only=past_only, nearest=self.draft.kind == "records")

    def match(self, column: Column) -> tuple[str | None, np.ndarray, list[str]] | None:
        """The finest level with values, each site's place among the column's areas, and that level's periods."""
        valued = column.rows[column.rows["value"].notna()]
        area, areas = valued["area"].cat.codes.to_numpy(), valued["area"].cat.categories
        held = np.bincount(area, minlength=len(areas) + 1) > 0
        places = self._places(areas)
        covered = {level: held[at].sum() for level, at in places.items()}
        if not (most := max(covered.values())):
            return None
        level = next(level for level, count in covered.items() if count >= _ENOUGH * most)
        counts = valued["period"][np.isin(area, places[level])].value_counts()
        return level, places[level], list(counts.index[counts >= _ENOUGH * counts.max()])

    def join(self, column: Column, name: str, *, past_only: bool, zeros: bool) -> Feature | None:
        """None if the column has nothing for these sites. With `zeros`, a count's absent rows are 0."""
        if (found := self.match(column)) is None:
            return None
        level, place, codes = found
        rows, (which, wanted) = column.rows, self._spans
        picks = self.periods(codes, column, past_only)
        periods, width = rows["period"].cat.categories, len(rows["area"].cat.categories)
        period = periods.get_indexer(picks)[which]
        place = place[self._site_of_node]
        cells = pd.Index(
            rows["period"].cat.codes.to_numpy(np.int64) * width + rows["area"].cat.codes.to_numpy()
        )
        at = np.where((period >= 0) & (place >= 0), cells.get_indexer(period * width + place), -1)
        values = pd.Series(rows["value"].array.take(at, allow_fill=True), self.draft.nodes.index)
        if zeros and column.may_omit_zeros(rows["value"]):
            values = values.mask((at < 0) & (period >= 0), 0.0)

        held, used = timeline(codes, column.structure), set(picks) - {None}
        later = any(
            is_dated(own) and is_dated(held.get(code or NONE)) and held[str(code)].start >= own.end  # type: ignore[union-attr]
            for own, code in zip(wanted, picks, strict=True)
        )
        indicator = column.indicator(used.pop() if len(used) == 1 else None)
        return Feature(
            name, indicator, readable(values, column.structure), column.structure, column, level, later
        )


def gathered(column: Column, children: pd.Series, statistic: str) -> Column | None:
    """A column of finer areas, summarised for the sites (the values of `children`) that hold them."""
    rows = column.rows[among(column.rows["area"], children.index)].dropna()
    if rows.empty or rows["value"].dtype.kind != "f":
        return None
    sites = children.reindex(rows["area"].astype("str")).astype("category").set_axis(rows.index)
    rolled = rows.assign(area=sites).groupby(["area", "period"], observed=True)["value"].agg(statistic)
    return replace(column, observations=rolled.astype(float).reset_index(), positions=np.arange(len(rolled)))
