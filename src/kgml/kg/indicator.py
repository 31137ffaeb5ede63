"""What a feature or a target is, in its source's own terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Indicator:
    """One slice of one cube. One that kgml derives, such as the time index, has no cube."""

    label: str
    cube: str | None = None
    measure: str | None = None
    codes: Mapping[str, str] = field(default_factory=dict)
    """The code of every dimension but area and period."""
    period: str | None = None
    """None where it differs from node to node, or the cube has none."""
    unit: str | None = None
    unit_label: str | None = None
    area_dimension: str | None = None
    period_dimension: str | None = None
