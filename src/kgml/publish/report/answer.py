"""What a run found, in a few sentences."""

from dataclasses import dataclass

import numpy as np

from kgml.models.base import HISTORY, LOCATION, NEIGHBOURS
from kgml.publish.figures import words
from kgml.publish.figures.attributions import ONE_WAY
from kgml.publish.figures.results import Results

_PLAYERS = {LOCATION: "location", NEIGHBOURS: "the neighbours", HISTORY: "each place's own past"}
_QUESTIONS = {
    "random": "filling gaps among known places",
    "holdout": "filling gaps among known places",
    "grouped": "predicting sites or groups that it has not seen",
    "blocks": "predicting regions that it has not seen",
    "temporal": "forecasting later periods",
}


@dataclass(frozen=True)
class Answer:
    headline: str
    sentences: list[str]
    tiles: list[tuple[str, str]]
    """A figure, and what it is."""

    @classmethod
    def of(cls, results: Results) -> "Answer":
        best, split, lead = results.models[0], results.split, results.task.lead_metric
        score = f"{words.metric(lead)} {results.leaderboard[lead].iloc[0]:.3f}"
        verb = "is best, with" if len(results.models) > 1 else "reaches"
        said = [_margin(results), _drivers(results), *_other_splits(results)]
        said.append(f"The {split} split tests {_QUESTIONS[split]}. Every score is of held-out predictions.")
        return cls(f"{best} {verb} {score} on the {split} split", [s for s in said if s], _tiles(results))


def _margin(results: Results) -> str:
    if len(results.models) < 2:
        return ""
    second = results.models[1]
    pair = results.lead_over().set_index("against").loc[second]
    reach = f"(95% interval {pair['lower']:.3f} to {pair['upper']:.3f})".replace("-", "−")
    lead = f"It leads {second} by {pair['difference']:.3f}"
    if not np.isfinite(pair["lower"]):
        return f"{lead}."
    return f"{lead} {reach}" + ("." if pair["lower"] > 0 else ", which could be chance.")


def _drivers(results: Results) -> str:
    rows = results.tables.get("drivers")
    if rows is None or results.having("baseline") == results.models or not (rows["importance"] > 0).any():
        return ""
    named = []
    for row in rows[rows["importance"] > 0].head(3).itertuples():
        way = " (more raises it)" if row.direction > 0 else " (more lowers it)"
        name = _PLAYERS.get(row.feature) or f"“{results.label(row.feature)}”"
        named.append(name + (way if abs(row.direction) >= ONE_WAY else ""))
    listing = f"{', '.join(named[:-1])} and {named[-1]}" if len(named) > 1 else named[0]
    model = rows["model"].iloc[0]
    whose = "Its prediction" if model == results.models[0] else f"The prediction of {model}"
    return f"{whose} depends most on {listing}."


def _other_splits(results: Results) -> list[str]:
    lead, firsts = results.task.lead_metric, results.leaderboard.drop_duplicates("split").iloc[1:]
    return [
        f"On the {row['split']} split, {row['model']} scores highest, with {words.metric(lead)} {row[lead]:.3f}."
        for _, row in firsts.iterrows()
    ]


def _tiles(results: Results) -> list[tuple[str, str]]:
    task, scores = results.task, results.run.scores
    rows = scores[(scores["model"] == results.models[0]) & (scores["split"] == results.split)]
    value = rows.set_index("metric")["value"].dropna()
    original = rows[rows["scale"] == "original"].set_index("metric")["value"].dropna()
    tiles = []
    if task.classes:
        tiles = [
            (f"{value[name]:.3f}", words.metric(name)) for name in ("accuracy", "f1", "auc") if name in value
        ]
    else:
        lead = results.leaderboard["r2"].iloc[0]
        tiles.append((f"{lead:.3f}", "R²" + words.Change.of(task).note))
        if "mdape" in value:
            tiles.append((f"{value[['mdape']].iloc[0]:.1f}%", "median error"))
        if "mae" in original:
            unit = results.unit
            tiles.append((words.amount(original["mae"]), "mean error" + (f", in {unit}" if unit else "")))
        if "coverage" in value:
            tiles.append((f"{value[['coverage']].iloc[0]:.0%}", "inside their 90% interval"))
    return tiles
