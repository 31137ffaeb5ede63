"""Every diagnostic of one target on one graph, and of its groups."""

from collections.abc import Mapping

import pandas as pd

from kgml.analysis.diagnostics import WHOLE
from kgml.analysis.diagnostics.dependence import dependence_tests, pointed_to
from kgml.analysis.diagnostics.describing import descriptives, group_tests, inflation
from kgml.analysis.diagnostics.moran import local_moran
from kgml.analysis.problem import FEWEST_LABELS
from kgml.base.errors import listed
from kgml.base.progress import step
from kgml.kg.graph import GeoGraph
from kgml.models.design import Design
from kgml.models.spatial.autoregression import same_site_share
from kgml.models.spatial.weights import weights_among

TARGET = "(target)"
INFLATED = 10


def diagnosis(
    graph: GeoGraph, target: pd.Series, permutations: int = 999, seed: int = 0, threads: int = 1
) -> dict[str, pd.DataFrame]:
    """The tables descriptives, vif and diagnosis; and dependence and local_moran where they can be made.

    They cover the nodes that have a `target`, which is on the modelling scale.
    """
    target = target.dropna()
    rows, numeric = graph.index.get_indexer(target.index), pd.api.types.is_numeric_dtype(target)
    features, weights = graph.features.iloc[rows], weights_among(graph, rows)
    numbers = features.select_dtypes("number")
    tables = {"descriptives": descriptives(target.to_frame(TARGET).join(numbers) if numeric else numbers)}
    if len(target) < FEWEST_LABELS or target.nunique() < 2:
        return tables | _verdict(
            None, [f"There is too little to test: {len(target):,} nodes have a target, or it is constant."]
        )
    design = Design.fit(features)
    x = design.matrix(features)
    vif = tables["vif"] = inflation(design, x)
    if not numeric:
        model, words = None, ["The target is a class, and the spatial tests need a number."]
    elif not weights.row_sums.any():
        model, words = None, ["No two nodes with a target are neighbours: see --boundaries and --edges."]
    else:
        y = target.to_numpy(dtype=float)
        tables["dependence"] = dependence_tests(y, x, weights, permutations, seed, threads)
        tables["local_moran"] = local_moran(y, weights).set_axis(target.index.rename("node")).reset_index()
        model, reason = pointed_to(tables["dependence"])
        words = [reason]
        if share := same_site_share(graph, rows, weights):
            words.append(
                f"{share:.1%} of the edges join two nodes at one site, which alone raises these statistics."
            )
    if (vif["vif"] > INFLATED).any():
        names = listed(vif.loc[vif["vif"] > INFLATED, "term"], 5)
        words.append(f"The VIF is above {INFLATED} for {names}, whose coefficients are unstable.")
    if left_out := design.summary().get("left out"):
        words.append(f"Linear models leave out {left_out}.")
    return tables | _verdict(model, words)


def _verdict(model: str | None, words: list[str]) -> dict[str, pd.DataFrame]:
    return {"diagnosis": pd.DataFrame({"model": [model], "text": [" ".join(words)]}, dtype="str")}


def diagnosis_by_group(
    parts: Mapping[str, tuple[GeoGraph, pd.Series]], permutations: int = 999, seed: int = 0, threads: int = 1
) -> dict[str, pd.DataFrame]:
    """The tables of each part under a first column "group", and group_tests between those besides `WHOLE`."""
    found = {}
    with step("Diagnosing", len(parts)) as advance:
        for name, (graph, target) in parts.items():
            found[name] = diagnosis(graph, target, permutations, seed, threads)
            advance(1)
    tables = {}
    for kind in ("descriptives", "vif", "dependence", "local_moran", "diagnosis"):
        if same := {name: own[kind] for name, own in found.items() if kind in own}:
            tables[kind] = pd.concat(same, names=["group"]).reset_index("group").reset_index(drop=True)
    groups = {name: own["descriptives"] for name, own in found.items() if name != WHOLE}
    return tables | ({"group_tests": group_tests(groups)} if len(groups) > 1 else {})
