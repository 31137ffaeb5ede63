"""Explain a run's models."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pydantic import Field

from kgml.base.settings import Assignments, Texts
from kgml.base.workers import Workers
from kgml.explain.base import Explanation
from kgml.explain.ranking import ranking
from kgml.publish.report import write_report
from kgml.run import Run
from kgml.study.accounts import account
from kgml.study.explaining import answer, find_nodes, keep, questions
from kgml.study.settings import Names


class Explaining(Workers):
    """Each field is the flag of the same name."""

    model: Names = ()
    method: Names = ()
    node: Texts = ()
    set: Assignments = Field(default_factory=dict)
    of_class: str | None = None


@dataclass(frozen=True, eq=False)
class Explained:
    explanations: Mapping[tuple[str, str], Explanation]
    """By model and method."""
    accounts: tuple[str, ...] = ()
    """In words, for each node that was asked for."""

    @property
    def values(self) -> pd.DataFrame:
        """Every value, with its model and method."""
        tables = {key: explanation.values for key, explanation in self.explanations.items()}
        return pd.concat(tables, names=["model", "method"]).reset_index([0, 1]).reset_index(drop=True)

    @property
    def ranking(self) -> pd.DataFrame:
        """How each model and method ranks the features."""
        return ranking(self.explanations)

    @property
    def checks(self) -> pd.DataFrame:
        """What each explanation holds, and how far to trust it."""
        return pd.DataFrame(
            {
                "model": model,
                "method": method,
                "quantity": found.quantity,
                "scale": found.scale,
                **found.checks,
            }
            for (model, method), found in self.explanations.items()
        )

    def __repr__(self) -> str:
        return "\n\n".join(self.accounts) or self.ranking.head(15).to_string(index=False)


def explain(run: str | os.PathLike[str], **options: Any) -> Explained:
    """Explain each model of a run at every node, and store the result in the run.

    `model` and `method` narrow it; by default each model gets the method that suits it best. `node` takes
    codes, names or IRIs, and explains those alone. A run's regimes or groups are explained too.
    """
    opened, asked = Run(run), Explaining.parse(options)
    plan = questions(opened, asked.model, asked.method, asked.set, by_node=bool(asked.node))
    nodes = find_nodes(opened.graph, asked.node) if asked.node else None
    answers = {(q.model, q.method): answer(opened, q, nodes, asked, asked.of_class) for q in plan}
    keep(opened, answers)
    for group in opened.groups.values() if nodes is None else ():
        able = [q for q in plan if q.model in group.model_names]
        keep(group, {(q.model, q.method): answer(group, q, None, asked, asked.of_class) for q in able})
    write_report(opened)
    if nodes is None:
        return Explained(answers)
    local = {key: found for key, found in answers.items() if found.local}
    return Explained(
        answers, tuple(account(opened, *key, e, node) for node in nodes for key, e in local.items())
    )
