"""Every table of a run, by the name of its file."""

from dataclasses import asdict, fields

import pandas as pd

from kgml.kg.projection import Credit
from kgml.publish.figures.results import Explained, Results

TITLES = {
    "leaderboard": "Held-out scores",
    "scores": "Every score, on each scale and for each class",
    "comparisons": "Paired differences between models",
    "summaries": "What each fit found",
    "group_scores": "Held-out scores of each group's own models",
    "sources": "Sources",
    "features": "Features used",
    "left_out": "Features left out",
    "areas_left_out": "Areas left out",
    "unplaced": "Records with no place, against the rest",
    "ranking": "Rank of each feature",
    "checks": "How far to trust the explanations",
    "descriptives": "Descriptives",
    "vif": "Variance inflation",
    "dependence": "Spatial dependence",
    "group_tests": "Tests between groups",
    "disparity": "Gaps at each end",
    "disparity_scores": "Scores with each set of features",
}


def title(name: str) -> str:
    return TITLES.get(name) or name[0].upper() + name[1:].replace("_", " ").replace("-", ": ", 1)


def leaderboard(results: Results) -> pd.DataFrame:
    """With the mean number of epochs or rounds that each model ran for."""
    board, history = results.leaderboard, results.tables.get("history")
    if history is None:
        return board
    epochs = history[history["fold"] >= 0].groupby(["split", "model", "fold"])["epoch"].max()
    return board.join(
        epochs.groupby(["split", "model"]).mean().round().rename("epochs"), on=["split", "model"]
    )


def of_data(results: Results) -> dict[str, pd.DataFrame]:
    projection = results.run.projection
    sources = pd.DataFrame(map(asdict, projection.credits), columns=[each.name for each in fields(Credit)])
    return {"sources": sources, **projection.tables}


def _spread(each: Explained) -> pd.DataFrame:
    quartiles = each.wide.describe().T.drop(columns="count")
    return quartiles.rename(columns={"std": "sd", "50%": "median"}).rename_axis("term").reset_index()


def of_explanations(results: Results) -> dict[str, pd.DataFrame]:
    tables, checks = {}, []
    for each in results.explanations:
        name, explanation = each.key, each.explanation
        checks.append({"model": each.model, "method": each.method, **explanation.checks})
        if each.kind == "local coefficients":
            tables[f"coefficients-{name}"] = _spread(each)
        elif not explanation.local:
            kind = {"terms": "coefficients", "curves": "effects"}.get(each.kind, "importance")
            tables[f"{kind}-{name}"] = explanation.values.dropna(axis=1, how="all")
    return tables | ({"checks": pd.DataFrame(checks)} if checks else {})


def every_table(results: Results) -> dict[str, pd.DataFrame]:
    tables = {"leaderboard": leaderboard(results), "scores": results.run.scores, **results.tables}
    if results.groups:
        tables["group_scores"] = results.group_scores
    tables |= of_data(results) | of_explanations(results)
    return {name: table for name, table in tables.items() if len(table)}
