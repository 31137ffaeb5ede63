"""A graph before its edges, and the features that are offered to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from kgml.base.memory import require_memory
from kgml.kg.cube import Structure
from kgml.kg.geography import WGS84, Geography
from kgml.kg.indicator import Indicator
from kgml.kg.periods import Period, parse_periods
from kgml.kg.projector.columns import NONE, Column
from kgml.kg.projector.levels import names_of

_BYTES_A_NODE = 250


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    indicator: Indicator
    values: pd.Series
    """By node."""
    structure: Structure | None = None
    column: Column | None = None
    level: str | None = None
    """The level that it was passed down from, or joined by place to."""
    later: bool = False
    """Whether a node took it from a period after its own."""


@dataclass(frozen=True, eq=False)
class Draft:
    kind: Literal["areas", "panel", "records"]
    structure: Structure
    nodes: pd.DataFrame
    """Sorted, with columns site and period, and any that are carried along."""
    sites: gpd.GeoDataFrame
    """Sorted, with columns code, name and geometry."""
    parents: pd.DataFrame
    """By site: a column for each level that contains it, by declaration or by place, finest first."""
    periods: Mapping[str, Period]
    """By code. One that is missing here has no place in time."""
    features: tuple[Feature, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    """Of parent areas and periods."""

    def spans(self) -> tuple[np.ndarray, list[Period | None]]:
        """The distinct periods of the nodes, and which of them each node has."""
        which, codes = pd.factorize(self.nodes["period"])
        return which, [self.periods.get(code) for code in codes]


def site_table(ids: pd.Index, geography: Geography, labels: Mapping[str, str]) -> gpd.GeoDataFrame:
    shapes = geography.places.geometry.reindex(ids)
    return gpd.GeoDataFrame(
        names_of(ids, geography, labels), geometry=shapes.mask(shapes.is_empty), crs=WGS84
    )


def timeline(codes: list[str], structure: Structure) -> dict[str, Period]:
    """Periods in order. Where no code is a date, as with waves of a survey, they count 0, 1, 2 by name."""
    codes = [code for code in codes if code != NONE]
    if dated := parse_periods(codes, structure.labels):
        return dict(sorted(dated.items(), key=lambda item: (item[1].end, item[1].months)))
    codes.sort(key=lambda code: (len(code), code))
    return {code: Period(n, n + 1, structure.label(code)) for n, code in enumerate(codes)}


def is_dated(period: Period | None) -> bool:
    return period is not None and period.start >= 1000


def area_nodes(areas: pd.Index, periods: Mapping[str, Period], panel: bool) -> pd.DataFrame:
    """A node for each area or, in a panel, for each area in each period."""
    if not panel:
        return pd.DataFrame({"site": areas, "period": next(iter(periods), NONE)}, areas, dtype="str")
    require_memory(
        "The panel",
        _BYTES_A_NODE * len(areas) * len(periods),
        f"{len(areas):,} areas in {len(periods):,} periods",
        "take fewer periods (--period A..B) or larger areas (--level)",
    )
    cells = pd.MultiIndex.from_product([areas, pd.Index(periods, dtype="str")], names=["site", "period"])
    nodes = cells.to_frame(index=False)
    texts = nodes["period"].map({code: period.text for code, period in periods.items()})
    return nodes.set_index((nodes["site"] + "@" + texts).rename(None)).sort_index()
