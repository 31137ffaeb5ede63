"""Which features a study's run keeps: those of its indicators, less those that others predict too well."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from kgml.analysis.diagnostics.describing import inflation
from kgml.base.errors import DataError
from kgml.base.progress import Note, listening, tell
from kgml.base.settings import several
from kgml.kg.graph import GeoGraph
from kgml.kg.projector.naming import matches
from kgml.models.design import Design
from kgml.study.plan import Planned
from kgml.study.prepare import prepare

Indicators = Mapping[str, Sequence[str]]


def indicator_table(indicators: Indicators, graph: GeoGraph) -> pd.DataFrame:
    """Columns indicator and feature, which is missing where the graph has none.

    An indicator takes the features whose name or label matches its own name, else its first pattern that fits.
    """
    labels = {name: indicator.label for name, indicator in graph.indicators.items()}
    rows = []
    for indicator, patterns in indicators.items():
        tries = (
            [f for f in graph.features if matches(p, [f, labels.get(f)])] for p in (indicator, *patterns)
        )
        rows += [(indicator, feature) for feature in next(filter(None, tries), [None])]
    return pd.DataFrame(rows, columns=["indicator", "feature"], dtype="str")


def inflated(features: pd.DataFrame, most: float, spared: Collection[str] = ()) -> dict[str, float]:
    """Drop the number with the largest VIF until none is above `most`. Gives each with its VIF at the time."""
    dropped: dict[str, float] = {}
    while True:
        left = features.drop(columns=list(dropped))
        design = Design.fit(left)
        factors = inflation(design, design.matrix(left)).set_index("term")["vif"]
        factors = factors[factors.index.isin(left.columns.difference(list(spared))) & (factors > most)]
        if factors.empty:
            return dropped
        dropped[str(factors.idxmax())] = factors.max()


def kept_features(planned: Planned) -> list[str]:
    """No value of the target has a say in this."""
    with listening(None):
        graph = prepare(planned.study).graph
    kept = list(graph.features.columns)
    if planned.indicators:
        found = indicator_table(planned.indicators, graph).dropna()
        if found.empty:
            raise DataError("The sources have none of [indicators]. Add patterns there.")
        kept = list(found["feature"].unique())
        count = f"{found['indicator'].nunique()} of the study's {len(planned.indicators)}"
        tell(Note("indicators", f"The sources have {count}. indicators.csv lists the rest.", "all_features"))
    if planned.max_vif and kept:
        ranked = [str(name) for call in planned.steps["disparity"] for name in several(call["across"])]
        spared = [name for name in kept if any(matches(pattern, [name]) for pattern in ranked)]
        dropped = inflated(graph.features[kept], planned.max_vif, spared)
        kept = [name for name in kept if name not in dropped]
        text = ", ".join(f"{name} ({factor:,.1f})" for name, factor in dropped.items()) or "nothing"
        tell(Note("left out", f"With a VIF above {planned.max_vif:g}: {text}.", "max_vif"))
    return kept
