"""One explainer over the cases of a run, and their answers as one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.base import progress
from kgml.base.workers import Workers
from kgml.explain.base import Case, Explainer, Explanation
from kgml.explain.deletion import deletion_test
from kgml.kg.ids import among
from kgml.models.base import Context


def by_predicted_class(case: Case) -> Iterator[Case]:
    """The case in parts, each explaining the class that its nodes are given."""
    called = case.fitted.predict(case.graph, case.nodes).idxmax(axis=1)
    for name, part in called.groupby(called):
        observed = case.observed[among(case.observed.index, part.index)]
        yield replace(case, nodes=part.index, observed=observed, output=str(name))


def _checked(shared: tuple[Explainer, Context], case: Case, threads: int) -> Explanation:
    explainer, context = shared[0], replace(shared[1], threads=threads)
    with progress.listening(None):
        explanation = explainer.explain(case, context)
    return replace(
        explanation, checks={**explanation.checks, **deletion_test(case, explanation, context.seed)}
    )


def explain_cases(
    explainer: Explainer, cases: Sequence[Case], context: Context, workers: Workers, title: str = "Explaining"
) -> Explanation:
    """Explain each case, put it to the deletion test, and join the answers."""
    parts: list[Explanation] = []
    weights = []
    with progress.step(title, sum(len(case.nodes) for case in cases)) as advance:
        answers = workers.map(_checked, (explainer, context), cases, cases[0].graph.features.size)
        for case, part in zip(cases, answers, strict=True):
            advance(len(case.nodes))
            if len(part.values) or not parts:
                parts.append(part)
                weights.append(len(case.nodes))
    outputs = {case.output for case in cases}
    output = (
        "" if not cases[0].labels.classes else outputs.pop() if len(outputs) == 1 else "the predicted class"
    )
    return replace(joined(parts, weights), output=output, settings=explainer.model_dump(mode="json"))


def joined(parts: Sequence[Explanation], weights: Sequence[int]) -> Explanation:
    """Nodes side by side; values per feature as their mean, with its spread. Checks are weighted means."""
    first = parts[0]
    values = pd.concat([part.values for part in parts], ignore_index=True)
    if first.local:
        values = values.astype({"node": "str", "feature": "str"}).sort_values(
            "node", kind="stable", ignore_index=True
        )
    elif len(parts) > 1:
        by_feature = values.groupby("feature", sort=False)
        values = by_feature.mean().assign(sd=by_feature["value"].std()).reset_index()
    table = pd.DataFrame([dict(part.checks) for part in parts], dtype=float)
    checks = (table.mul(weights, axis=0).sum() / table.notna().mul(weights, axis=0).sum()).to_dict()
    if "deletion_top" in checks:
        checks["deletion_ratio"] = checks["deletion_top"] / (checks["deletion_random"] or np.nan)
    base = None if first.base is None else pd.concat([part.base for part in parts]).sort_index()
    edges = None if first.edges is None else pd.concat([part.edges for part in parts], ignore_index=True)
    return replace(first, values=values, base=base, edges=edges, checks=checks)


def restricted(explanation: Explanation, nodes: pd.Index) -> Explanation:
    """An explanation by node, for these nodes only."""
    values, base, edges = explanation.values, explanation.base, explanation.edges
    return replace(
        explanation,
        values=values[among(values["node"], nodes)],
        base=None if base is None else base[among(base.index, nodes)],
        edges=None if edges is None else edges[among(edges["node"], nodes)],
    )
