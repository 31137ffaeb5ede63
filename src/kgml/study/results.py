"""The figures of a study's runs, and how they stand to its paper."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from kgml.analysis.diagnostics.describing import group_tests
from kgml.analysis.diagnostics.diagnosis import WHOLE
from kgml.base.errors import listed
from kgml.kg.projector.naming import matches
from kgml.run import Run
from kgml.study.file import StudyFile

DATA = "data"
_COLUMNS = ["subject", "figure", "value", "mean_seeds", "sd_seeds"]


def _own_figures(run: Run) -> Iterator[tuple]:
    tables, graph, split = run.tables, run.graph, run.splits[0]
    yield DATA, "nodes", run.projection.target.count()
    yield DATA, "sites", len(graph.sites)
    yield DATA, "features", graph.features.shape[1]
    columns = ["model", "metric", *_COLUMNS[2:]]
    scores = run.scores[run.scores["split"] == split].reindex(columns=["scale", *columns])
    scores = scores.sort_values("scale", key=lambda scale: scale != run.task.scale, kind="stable")
    yield from scores.drop_duplicates(["model", "metric"])[columns].itertuples(index=False)
    facts = tables["summaries"].query("split == @split and fold >= 0 and fact != 'seconds'")
    values = pd.to_numeric(facts["value"], errors="coerce").groupby([facts["model"], facts["fact"]]).mean()
    yield from ((*key, value) for key, value in values.dropna().items())
    for row in tables.get("ablation", pd.DataFrame()).itertuples():
        yield row.model, f"{row.metric} without {row.dropped}", row.value
    for (model, method), found in run.explanations.items():
        yield from ((model, f"{method} {check}", value) for check, value in found.checks.items())
        if method == "coefficients" and not found.local:
            yield from ((model, f"coefficient of {row.term}", row.value) for row in found.values.itertuples())


def _diagnosed_figures(tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple]:
    def subject(group: str) -> str:
        return DATA if group == WHOLE else f"{group} {DATA}"

    for row in tables.get("descriptives", pd.DataFrame()).itertuples():
        for moment in ("mean", "sd", "skewness", "excess_kurtosis"):
            yield subject(row.group), f"{moment} of {row.variable}", getattr(row, moment)
    for row in tables.get("dependence", pd.DataFrame()).itertuples():
        yield subject(row.group), row.test, row.statistic


def result_table(runs: Mapping[str, Run]) -> pd.DataFrame:
    """Columns run, subject (a model or "data", after its group if any), figure, value, and those over seeds.

    Scores are those of the main split, on the modelling scale. Facts of a fit are means over its folds.
    """
    rows = []
    for name, run in runs.items():
        figures = [*_own_figures(run), *_diagnosed_figures(run.tables)]
        for group, part in run.groups.items():
            figures += [(f"{group} {subject}", *rest) for subject, *rest in _own_figures(part)]
        rows += [{"run": name, **dict(zip(_COLUMNS, figure, strict=False))} for figure in figures]
    table = pd.DataFrame(rows, columns=["run", *_COLUMNS])
    return table.astype(dict.fromkeys(_COLUMNS[2:], float)).drop_duplicates(["run", "subject", "figure"])


def comparison(
    published: Mapping[str, Mapping[str, Mapping[str, float]]], results: pd.DataFrame
) -> pd.DataFrame:
    """Each published figure, beside ours where there is one. A run's name may have the wildcards * and ?."""
    rows = [
        (run, subject, figure, value)
        for pattern, subjects in published.items()
        for run in [name for name in results["run"].unique() if matches(pattern, [name])]
        for subject, figures in subjects.items()
        for figure, value in figures.items()
    ]
    theirs = pd.DataFrame(rows, columns=["run", "subject", "figure", "paper"])
    return theirs.merge(results.rename(columns={"value": "ours"}), how="left")


def tests_between(runs: Mapping[str, Run]) -> pd.DataFrame:
    """The tests of means and variances between diagnosed runs, for the variables that all of them have."""
    tables = {name: run.tables["descriptives"].query("group == @WHOLE") for name, run in runs.items()}
    shared = sorted(set.intersection(*(set(table["variable"]) for table in tables.values())))
    return group_tests(
        {name: t.set_index("variable").loc[shared].reset_index() for name, t in tables.items()}
    )


def summary(
    title: str,
    file: StudyFile,
    files: Mapping[str, Sequence[Path]],
    runs: Mapping[str, Run],
    tables: Mapping[str, pd.DataFrame],
) -> str:
    """The study on one page of plain text."""

    def shown(table: pd.DataFrame) -> str:
        return table.dropna(axis=1, how="all").to_string(
            index=False, na_rep="", float_format="{:,.3f}".format
        )

    used = (f"{name}: {listed(path.name for path in paths) or 'none'}" for name, paths in files.items())
    parts = {title: file.paper, "Files": "\n".join(used)}
    parts["Departures from the paper"] = "\n".join(f"- {text}" for text in file.departures)
    if "indicators" in tables:
        absent = tables["indicators"].query("feature.isna()")["indicator"]
        parts["Indicators that the sources lack"] = "\n".join(f"- {name}" for name in absent)
    if "published" in tables:
        parts["Beside the paper"] = shown(tables["published"])
    for name, run in runs.items():
        verdicts = run.tables.get("disparity_verdict", {"text": []})["text"]
        parts[f"Run {name}: held-out scores"] = "\n\n".join([shown(run.leaderboard()), *verdicts])
    return "\n".join(
        f"{heading}\n{'=' * len(heading)}\n{text}\n"
        for heading, text in parts.items()
        if text or heading == title
    )
