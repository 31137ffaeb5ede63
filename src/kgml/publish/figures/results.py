"""A run in the shapes that figures need, each worked out once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kgml.base.errors import UsageError, listed
from kgml.explain.base import Explanation
from kgml.kg.ids import positions
from kgml.models.base import NEIGHBOURS
from kgml.models.registry import MODELS
from kgml.publish.figures import words
from kgml.publish.figures.atlas import Atlas
from kgml.run import Run


def sample(count: int, most: int) -> np.ndarray:
    """The same rows every time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def kind_of(explanation: Explanation) -> str:
    """What an explanation holds, by the shape of its table."""
    columns = explanation.values.columns
    if explanation.local:
        return "local coefficients" if "term" in columns else "attributions"
    return "curves" if "at" in columns else "terms" if "term" in columns else "importances"


@dataclass(frozen=True, eq=False)
class Explained:
    """One stored explanation of a run."""

    model: str
    method: str
    explanation: Explanation
    nodes: pd.Index
    """All of the run's."""

    @property
    def kind(self) -> str:
        return kind_of(self.explanation)

    @property
    def signed(self) -> bool:
        return self.explanation.scale != "mask"

    @property
    def name(self) -> str:
        output = self.explanation.output
        method = "" if self.method == "coefficients" else f", {self.method}"
        return words.clean(self.model + method + (f" for “{output}”" if output else ""))

    @property
    def key(self) -> str:
        """For the name of a file."""
        return f"{self.model}-{self.method}".removesuffix("-coefficients")

    @cached_property
    def rows(self) -> np.ndarray:
        """For each value, the position of its node."""
        return positions(self.explanation.values["node"], self.nodes)

    @cached_property
    def wide(self) -> pd.DataFrame:
        """A row per node of the run, and a column per feature or term, the most important first."""
        values = self.explanation.values
        column, names = pd.factorize(values["term" if "term" in values else "feature"])
        table = np.full((len(names), len(self.nodes)), np.nan)
        table[column, self.rows] = values["value"]
        wide = pd.DataFrame(table.T, columns=pd.Index(names, dtype="str"))
        if self.explanation.spills:
            passed = np.bincount(self.rows, values["neighbours"].fillna(0), len(wide))
            wide[NEIGHBOURS] = np.where(np.bincount(self.rows, minlength=len(wide)), passed, np.nan)
        size = (
            values["size"].groupby(column).mean().set_axis(names) if "size" in values else wide.abs().mean()
        )
        return wide[size.sort_values(ascending=False, kind="stable").index]

    @cached_property
    def covered(self) -> np.ndarray:
        """The positions of the nodes that it explains."""
        return np.unique(self.rows)


class Results:
    def __init__(self, run: Run) -> None:
        self.run, self.graph, self.task = run, run.graph, run.task
        self.split = run.splits[0]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return self.run.tables

    def table(self, name: str, command: str) -> pd.DataFrame:
        if name not in self.tables:
            raise UsageError(f"This run has no {name} table. `kgml {command}` makes one.")
        return self.tables[name]

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        return self.run.leaderboard()

    @cached_property
    def models(self) -> list[str]:
        """The best first."""
        return list(self.leaderboard["model"].unique())

    @property
    def learners(self) -> list[str]:
        """Without the baselines, unless there are no others."""
        return [name for name in self.models if name not in self.having("baseline")] or self.models

    def having(self, trait: str) -> list[str]:
        return [name for name in self.models if name in MODELS and trait in MODELS[name].traits]

    @cached_property
    def predictions(self) -> dict[str, pd.DataFrame]:
        """By model, the rows of the main split, indexed by the position of their node."""
        rows = self.run.predictions
        rows = rows[rows["split"] == self.split]
        rows = rows.drop(columns=["node", "split"]).set_axis(positions(rows["node"], self.graph.index))
        return dict(iter(rows.groupby("model", sort=False)))

    @cached_property
    def explanations(self) -> list[Explained]:
        """In the order of `models`, signed ones first."""
        found = [Explained(*key, e, self.graph.index) for key, e in self.run.explanations.items()]
        found = [each for each in found if len(each.explanation.values)]
        return sorted(found, key=lambda each: (self.models.index(each.model), not each.signed))

    def explained(
        self, kinds: str | tuple[str, ...], model: str | None, method: str | None, node: int | None = None
    ) -> Explained:
        """The first explanation of one of these kinds that matches what is given."""
        kinds = (kinds,) if isinstance(kinds, str) else kinds
        able = [e for e in self.explanations if e.kind in kinds and (node is None or node in e.covered)]
        for each in able:
            if model in (None, each.model) and method in (None, each.method):
                return each
        what = {"terms": "coefficients", "curves": "effect curves"}.get(kinds[0], kinds[0])
        asked = (f" of {model}" if model else "") + (f" by {method}" if method else "")
        where = "" if node is None else f" for {self.site_names.iloc[self.graph.site_positions[node]]}"
        has = f"It has those of {listed(f'{e.model} by {e.method}' for e in able)}. " if able else ""
        raise UsageError(f"This run has no {what}{asked}{where}. {has}`kgml explain` makes more.")

    def lead_over(self) -> pd.DataFrame:
        """The best model's paired difference from each other one, on the main split."""
        rows = self.table("comparisons", "train --model ols --model xgboost")
        return rows[(rows["split"] == self.split) & (rows["model"] == self.models[0])]

    def named_predictions(self) -> pd.DataFrame:
        rows, graph = self.run.predictions, self.graph
        nodes = positions(rows["node"], graph.index)
        names = graph.sites[["code", "name"]].iloc[graph.site_positions[nodes]].set_axis(rows.index)
        period = graph.nodes["period"].astype("category").map(lambda code: graph.labels.get(code, code))
        return names.assign(period=period.iloc[nodes].to_numpy()).join(rows)

    @cached_property
    def group_scores(self) -> pd.DataFrame:
        boards = {name: part.leaderboard for name, part in self.groups.items()}
        return pd.concat(boards, names=["group"]).reset_index("group").reset_index(drop=True)

    @cached_property
    def groups(self) -> dict[str, "Results"]:
        return {name: Results(run) for name, run in self.run.groups.items()}

    @cached_property
    def atlas(self) -> Atlas:
        return Atlas.of(self.graph)

    @cached_property
    def labels(self) -> dict[str, str]:
        return words.feature_labels(self.graph)

    @property
    def unit(self) -> str | None:
        """Of the target's amounts. The unit of a target that is a logarithm is not theirs."""
        return None if self.task.transform == "logged" else self.run.projection.indicator.unit_label

    def label(self, term: str) -> str:
        return words.term_label(term, self.labels)

    def row_labels(self, terms: pd.Series | pd.Index) -> list[str]:
        """For an axis, where two rows with one label would be drawn as one."""
        labels = pd.Series([words.two_lines(self.label(term)) for term in terms])
        again = labels.groupby(labels).cumcount()
        return [f"{label} ({n + 1})" if n else label for label, n in zip(labels, again, strict=True)]

    @cached_property
    def site_names(self) -> pd.Series:
        sites = self.graph.sites
        names = sites["name"].astype("str").fillna(sites["code"].astype("str"))
        return names.fillna(sites.index.to_series())
