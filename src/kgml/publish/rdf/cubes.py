"""Predictions, explanations and scores as cubes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from kgml.explain.base import Explanation
from kgml.kg.cube import Cube, Structure
from kgml.kg.vocabulary import RECORD, REF_AREA, REF_PERIOD, SDMX_CODE, SITE, STATUS, XSD
from kgml.publish.rdf.identifiers import Identifiers, own, term_labels, term_ranges

# By column of a result, the attribute that it becomes.
_ATTRIBUTES = {
    "lower": "lower",
    "upper": "upper",
    "observed": "observed",
    "observed_class": "observedClass",
    "predicted_class": "predictedClass",
    "class": "class",
    "held_out": "heldOut",
    "fold": "fold",
    "neighbours": "fromNeighbours",
    "se": "standardError",
    "sd": "spread",
    "p": "pValue",
    "direct": "directImpact",
    "indirect": "indirectImpact",
    "total": "totalImpact",
    "local_r2": "localR2",
    "at": "at",
}
_NAMED = ("model", "method", "feature", "metric")
_LITERAL = ("term", "split", "scale")

# By cube, its measure.
_MEASURES = {
    "attributions": "attribution",
    "base-values": "baseValue",
    "edge-masks": "edgeMask",
    "coefficients": "coefficient",
    "local-coefficients": "coefficient",
    "importances": "importance",
    "effects": "effect",
}


def result_cubes(
    ids: Identifiers, explanations: Mapping[tuple[str, str], Explanation], main: bool
) -> Iterator[Cube]:
    """The main run's cubes are called "predictions", "attributions" and so on, which `kgml pull` takes."""
    run, prefix = ids.run, "" if main else "group-"
    for split, rows in run.predictions.groupby("split", sort=False):
        name = "predictions" if split == run.splits[0] else f"predictions-{split}"
        yield _cube(ids, prefix + name, "predicted", _predictions(ids, rows))
    parts = defaultdict(list)
    for (model, method), explanation in explanations.items():
        for name, table in _tables(explanation).items():
            parts[name].append(table.assign(model=_constant(model, table), method=_constant(method, table)))
    for name, tables in parts.items():
        yield _cube(ids, prefix + name, _MEASURES[name], pd.concat(tables, ignore_index=True))
    yield _cube(ids, prefix + "scores", "score", run.scores)


def _constant(value: str, table: pd.DataFrame) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(len(table), dtype=np.int8), [value])


def _predictions(ids: Identifiers, rows: pd.DataFrame) -> pd.DataFrame:
    """A prediction for a period after all that its model was trained on is a forecast."""
    run, held = ids.run, rows["fold"].notna().to_numpy()
    time = run.graph.nodes["time"]
    later = time.loc[rows["node"]].to_numpy() > time[run.projection.target.notna()].max()
    forecast = later | (held & (rows["split"] == "temporal").to_numpy())
    columns: dict[str, Any] = {
        "held_out": np.where(held, "true", "false"),
        "status": np.where(forecast, SDMX_CODE + "obsStatus-F", SDMX_CODE + "obsStatus-E"),
    }
    if classes := run.task.classes:
        columns["class"] = classes[1] if len(classes) == 2 else rows["predicted_class"]
    return rows.drop(columns="split").rename(columns={"predicted": "value"}).assign(**columns)


def _tables(explanation: Explanation) -> dict[str, pd.DataFrame]:
    """By cube, the rows that an explanation adds. Its shape decides, so any explainer can be published."""
    values = explanation.values
    if "at" in values:
        point = values["at"].map(repr, na_action="ignore")
        return {"effects": values.assign(term=values["term"].fillna(point) if "term" in values else point)}
    if "term" in values:
        term = values["term"].astype("str")
        if "output" in values:
            values = values.assign(**{"class": values["output"]})
            term = term if values["output"].nunique() == 1 else term + " for " + values["output"]
        return {"local-coefficients" if explanation.local else "coefficients": values.assign(term=term)}
    tables = {"attributions" if explanation.local else "importances": values}
    if explanation.base is not None:
        tables["base-values"] = explanation.base.rename("value").rename_axis("node").reset_index()
    if explanation.edges is not None:
        tables["edge-masks"] = explanation.edges
    return tables


def _cube(ids: Identifiers, name: str, measure: str, rows: pd.DataFrame) -> Cube:
    run, target = ids.run, ids.run.projection.indicator
    keys: dict[str, Any] = ids.places(rows["node"]) if "node" in rows else {}
    attributes = {SITE: keys.pop(SITE)} if SITE in keys else {}
    keys |= {own(column): ids.each(column, rows[column]) for column in _NAMED if column in rows}
    keys |= {own(column): pd.Categorical(rows[column]) for column in _LITERAL if column in rows}
    if "focal" in rows:
        keys |= {own("focal"): ids.vertices(rows["focal"]), own("linked"): ids.vertices(rows["neighbour"])}
        attributes[own("topFeature")] = ids.each("feature", rows["top_feature"])
    if "status" in rows:
        attributes[STATUS] = pd.Categorical(rows["status"])
    for column, term in _ATTRIBUTES.items():
        if column in rows and rows[column].notna().any():
            numeric = pd.api.types.is_numeric_dtype(rows[column])
            attributes[own(term)] = (
                rows[column].to_numpy(float, na_value=np.nan) if numeric else pd.Categorical(rows[column])
            )
    table = pd.DataFrame({**keys, **attributes, own(measure): rows["value"].to_numpy(float)})

    iri = ids.of(name)
    labels = {term: term_labels()[term] for term in table if term in term_labels()}
    labels[iri] = f"{run.title}: {name.removeprefix('group-').replace('-', ' ')}"
    if REF_PERIOD in keys:
        labels |= {
            code: run.graph.labels[code] for code in keys[REF_PERIOD].categories if code in run.graph.labels
        }
    unit = target.unit if measure == "predicted" and not run.task.classes else None
    if unit and target.unit_label:
        labels[unit] = target.unit_label
    structure = Structure(
        iri,
        tuple(keys),
        (own(measure),),
        tuple(attributes),
        REF_AREA if REF_AREA in keys and RECORD not in keys else None,
        REF_PERIOD if REF_PERIOD in keys else None,
        labels=labels,
        units={own(measure): unit} if unit else {},
        datatypes={term: kind for term in table if (kind := term_ranges().get(term, "")).startswith(XSD)},
        learned_from=tuple(sorted(credit.iri for credit in run.projection.credits)),
    )
    return Cube(structure, table)
