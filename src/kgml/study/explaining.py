"""Explain the models of a run, and keep the answers in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kgml.analysis.fitting import context_for
from kgml.base.errors import UsageError, listed, unknown
from kgml.base.files import locked
from kgml.base.progress import Note, tell
from kgml.base.workers import Workers
from kgml.explain.base import Explainer, Explanation
from kgml.explain.ranking import importance, ranking
from kgml.explain.registry import EXPLAINERS, suited
from kgml.explain.running import by_predicted_class, explain_cases, joined, restricted
from kgml.kg.graph import GeoGraph
from kgml.kg.terms import folded
from kgml.models.registry import MODELS
from kgml.run import Run
from kgml.study.settings import settings_by_owner

# How many held-out nodes `drivers` explains.
DRIVER_NODES = 150


@dataclass(frozen=True)
class Question:
    model: str
    method: str
    explainer: Explainer


def _learners(run: Run) -> list[str]:
    """The run's models, best first, without the baselines unless it has no others."""
    ranked = list(run.leaderboard()["model"].unique())
    return [name for name in ranked if "baseline" not in MODELS[name].traits] or ranked


def questions(
    run: Run, models: Sequence[str], methods: Sequence[str], settings: Mapping[str, Any], *, by_node: bool
) -> list[Question]:
    """What to compute. Whatever is named and cannot work is refused here, before any of it starts."""
    if run.graph.features.columns.empty and run.graph.kind != "panel":
        raise UsageError("This run has no features, so there is nothing to attribute a prediction to.")
    names = run.chosen(models) if models else _learners(run)
    everything = list(methods) == ["all"]
    pairs = [(name, method) for name in names for method in suited(name)[: None if everything else 1]]
    if methods and not everything:
        pairs = []
        for method in methods:
            if method not in EXPLAINERS:
                raise unknown("explainer", method, EXPLAINERS)
            able = [name for name in names if method in suited(name)]
            if not able or (models and list(models) != ["all"] and able != names):
                unable = next(name for name in names if name not in able)
                takers = listed((name for name in MODELS if method in suited(name)), 20)
                raise UsageError(
                    f"{method} cannot explain {unable}. It explains {takers}. "
                    f"For {unable}, use --method {' or '.join(suited(unable))}."
                )
            pairs += [(name, method) for name in able]
    given = settings_by_owner(settings, dict.fromkeys(method for _, method in pairs))
    asked = [Question(name, m, EXPLAINERS[m].load().parse(given[m], owner=m)) for name, m in pairs]
    whole = [question.method for question in asked if not question.explainer.by_node]
    if by_node and whole and not everything:
        raise UsageError(
            f"{whole[0]} describes a whole model, not one place. Leave out --node, or use --method shap."
        )
    return [question for question in asked if question.explainer.by_node or not by_node]


def find_nodes(graph: GeoGraph, names: Sequence[str]) -> pd.Index:
    """The nodes named by id, or by their place's IRI, code or name. A place stands for its latest node."""
    found = []
    for name in names:
        if name in graph.index:
            found.append(name)
            continue
        sites = graph.sites.assign(id=graph.sites.index)
        for column in ("id", "code", "name"):
            matches = sites[sites[column].map(folded, na_action="ignore") == folded(name)]
            if len(matches):
                break
        else:
            raise unknown("node", name, pd.concat([sites["name"], sites["code"]]).dropna())
        if len(matches) > 1:
            choices = listed(f"--node {code}" for code in matches["code"].fillna(matches["id"]))
            raise UsageError(f'{len(matches)} places are called "{name}". Choose one: {choices}.')
        found.append(graph.nodes[graph.nodes["site"] == matches.index[0]].sort_values("time").index[-1])
    return pd.Index(found, dtype="str").unique()


def answer(
    run: Run, question: Question, nodes: pd.Index | None, workers: Workers, output: str | None = None
) -> Explanation:
    """Each node is explained by the fit that predicted it, so what adds up, adds up to the run's prediction."""
    explainer, classes = question.explainer, run.task.classes
    if output is not None and output not in classes:
        raise unknown("class", output, classes)
    cases = list(run.cases(question.model, nodes, whole=explainer.whole_model, output=output))
    if len(classes) > 2 and output is None and explainer.by_node and not explainer.whole_model:
        cases = [part for case in cases for part in by_predicted_class(case)]
    context = context_for(workers, run.study.get("seed", 0))
    return explain_cases(
        explainer, cases, context, workers, f"Explaining {question.model} by {question.method}"
    )


def keep(run: Run, answers: Mapping[tuple[str, str], Explanation]) -> None:
    """Store explanations. One of a few nodes joins the stored one, and never displaces a fuller one."""
    with locked(run.folder / "explanations"):
        _keep(run, answers)


def _keep(run: Run, answers: Mapping[tuple[str, str], Explanation]) -> None:
    stored = run.read_explanations(skip_damaged=True)
    for key, new in answers.items():
        old = stored.get(key)
        if old is not None and old.local and new.local:
            fresh = pd.Index(new.values["node"].unique())
            others = pd.Index(old.values["node"].unique()).difference(fresh)
            if len(others) and (old.settings, old.output) != (new.settings, new.output):
                tell(
                    Note(
                        "kept",
                        f"The run keeps its fuller {' '.join(key)} explanation, made with other settings.",
                    )
                )
                continue
            if len(others):
                new = joined([restricted(old, others), new], [len(others), len(fresh)])
        run.add_explanation(*key, new)
        stored[key] = new
    run.add_tables({"ranking": ranking(stored)})


def drivers(run: Run, workers: Workers) -> pd.DataFrame:
    """What drives the best model that has features, from a sample of nodes.

    Columns model, method, feature, importance, and direction: the rank correlation of a feature's value
    with its attribution.
    """
    question = questions(run, _learners(run)[:1], (), {}, by_node=True)[0]
    test = run.folds()[-1].test
    sample = pd.Index(test.to_series().sample(min(len(test), DRIVER_NODES), random_state=0))
    explanation = answer(run, question, sample, workers)
    # The fold's own graph has a panel's past targets among its features.
    numbers = run.problem.view(run.folds()[-1]).graph.features.select_dtypes("number").loc[sample]
    effects = explanation.values.pivot(index="node", columns="feature", values="value")
    varying = [name for name in numbers if min(numbers[name].nunique(), effects[name].nunique()) > 1]
    direction = numbers[varying].rank().corrwith(effects[varying].rank())
    table = importance(explanation).rename("importance").to_frame().assign(direction=direction)
    return table.rename_axis("feature").reset_index().assign(model=question.model, method=question.method)
