"""The projector's question and its answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
from pydantic import Field

from kgml.base.progress import Note
from kgml.base.settings import Pairs, Settings, Texts
from kgml.kg.graph import GeoGraph
from kgml.kg.indicator import Indicator
from kgml.kg.source import Origin


class Selection(Settings):
    """What to project. Each field is the flag of the same name; one left unset takes the default."""

    measure: str | None = None
    period: str | None = None
    where: Pairs = Field(default_factory=dict)
    per: str | None = None
    transform: Literal["log", "logged"] | None = None
    """A target that is "logged" is divided by `per` inside its logarithm."""
    features: Texts = ()
    keep: Texts = ()
    drop: Texts = ()
    static: Texts = ()
    level: str | None = None
    statistic: Literal["mean", "median", "sum", "count", "min", "max"] | None = None
    edges: str | None = None
    absent: Literal["zero", "missing"] | None = None
    missing: Texts = ()
    seed: int = Field(default=0, ge=0, lt=2**31)


@dataclass(frozen=True)
class Credit:
    """A cube that was used, and whose it is."""

    iri: str
    title: str
    licence: str | None = None
    publisher: str | None = None


@dataclass(frozen=True, eq=False)
class Projection:
    """A graph, the target apart from it, and the account of how both were chosen."""

    graph: GeoGraph
    target: pd.Series
    """With the graph's index: float64 in the source's units, or categorical. Missing where unobserved."""
    indicator: Indicator
    """What the target is."""
    account: tuple[Note, ...] = ()
    credits: tuple[Credit, ...] = ()
    origins: tuple[Origin, ...] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Long lists behind the account, such as "left_out" (feature, reason)."""
    past_only: bool = False
    """Whether features were kept from periods after their node's."""

    def __repr__(self) -> str:
        return "\n".join([repr(self.graph), *(f"{note.topic:<10} {note.text}" for note in self.account)])
