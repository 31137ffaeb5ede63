"""How well the models do."""

import numpy as np
import pandas as pd

from kgml.base.errors import UsageError, unknown
from kgml.publish.figures import style, words
from kgml.publish.figures.figure import Figure
from kgml.publish.figures.results import Results, sample
from kgml.publish.figures.style import Spec, category, coloured, mark, number, panels

MOST_DOTS = 2500
CURVE_POINTS = 80


def _on_split(results: Results, split: str | None) -> tuple[str, pd.DataFrame]:
    if (split := split or results.split) not in results.run.splits:
        raise unknown("split", split, results.run.splits)
    scores = results.run.scores
    return split, scores[scores["split"] == split]


def model_scores(results: Results, metric: str | None = None, split: str | None = None) -> Figure:
    split, rows = _on_split(results, split)
    if (metric := metric or results.task.lead_metric) not in set(rows["metric"]):
        raise unknown("metric", metric, rows["metric"].unique())
    ranked = results.leaderboard.loc[lambda board: board["split"] == split, "model"]
    rows = rows[rows["metric"] == metric].drop_duplicates("model").set_index("model").reindex(ranked)
    value, sd, name = rows["value"], rows["sd"], words.metric(metric)
    table = pd.DataFrame({"label": ranked.map(words.clean).to_numpy(), "value": value, "lower": value - sd})
    table = table.assign(upper=value + sd, text=value.map(lambda v: f"{v:z,.{0 if abs(v) >= 100 else 3}f}"))
    if metric == "r2":
        # One model that fails badly must not squeeze the rest.
        table[["value", "lower", "upper"]] = table[["value", "lower", "upper"]].clip(-0.5, 1)
    table["colour"] = [style.BLUE, *[style.PALE] * (len(table) - 1)]
    spec = style.bars(name + words.Change(rows["scale"].iloc[0]).note, whiskers=True)
    caption = "Pooled over held-out predictions. Whiskers span one standard deviation over folds each way."
    return Figure(f"{name[0].upper()}{name[1:]} on the {split} split", caption, spec, table)


def group_scores(results: Results) -> Figure:
    if not results.groups:
        raise UsageError("This run has no groups. Train with --regimes or --by.")
    rows, lead = results.group_scores, results.task.lead_metric
    rows = rows[(rows["split"] == results.split) & rows["model"].isin(results.learners)]
    table = pd.DataFrame({"panel": rows["group"].map(words.two_lines), "label": rows["model"]})
    table = table.assign(value=rows[lead].clip(-0.5), text=rows[lead].map("{:z.3f}".format))
    table["colour"] = np.where(rows["group"].duplicated(), style.PALE, style.BLUE)
    name = words.metric(lead)
    spec = panels(style.bars(name + words.Change(results.task.scale).note) | {"width": style.PANEL})
    caption = "Each model is fitted and tested within the group, so its scores are not those of the whole."
    return Figure(
        f"{name[0].upper()}{name[1:]} of each group on the {results.split} split", caption, spec, table
    )


def _grid(table: pd.DataFrame, x: Spec, y: Spec, width: int) -> Spec:
    """Columns shade (0 to 1) and text."""
    shade = number("shade", scale={"domain": [0, 1], "range": ["#f4f8fb", "#6fadd8"]}, legend=None)
    cells = [
        mark("rect", {"color": shade}, stroke="white"),
        mark("text", {"text": {"field": "text"}}),
    ]
    return panels({"width": width, "height": {"step": 30}, "encoding": {"x": x, "y": y}, "layer": cells})


def class_scores(results: Results, split: str | None = None) -> Figure:
    if not results.task.classes:
        raise UsageError("This run predicts a number, so it has no classes. Try --task above-mean.")
    split, rows = _on_split(results, split)
    rows = rows[rows["metric"].str.contains(":")].set_index("model").loc[results.models].reset_index()
    parts, value = rows["metric"].str.partition(":"), rows["value"]
    table = pd.DataFrame({"panel": parts[2].map(words.two_lines), "metric": parts[0].map(words.metric)})
    table = table.assign(label=rows["model"], value=value, text=value.map("{:z.3f}".format), shade=value**3)
    spec = _grid(table, category("metric", axis={"labelAngle": 0}), style.named_rows(), style.PANEL)
    return Figure(f"Scores per class on the {split} split", "Each class against all the others.", spec, table)


def predicted_against_actual(results: Results, model: str | None = None) -> Figure:
    task, models = results.task, results.run.chosen(model) if model else results.learners
    held = {name: results.predictions[name].dropna(subset="fold") for name in models}
    title = f"Predicted against observed on the {results.split} split"
    if task.classes:
        pairs = pd.concat(held, names=["panel"]).groupby(
            ["panel", "observed_class", "predicted_class"], sort=False
        )
        table = pairs.size().rename("count").reset_index()
        table["shade"] = table["count"] / table.groupby(["panel", "observed_class"])["count"].transform("sum")
        table = table.assign(text=table["count"].map("{:,}".format)).map(
            lambda cell: words.clean(cell) if isinstance(cell, str) else cell
        )
        classes, slant = (
            {"domain": [words.clean(name) for name in task.classes]},
            0 if len(task.classes) < 4 else -45,
        )
        x = category("predicted_class", title="predicted", scale=classes, axis={"labelAngle": slant})
        y = category("observed_class", title="observed", scale=classes)
        spec = _grid(table, x, y, max(160, 34 * len(task.classes)))
        return Figure(title, "Held-out counts, shaded by their share of the row.", spec, table)

    count, board = len(held[models[0]]), results.leaderboard.drop_duplicates("model").set_index("model")
    named = {
        f"{name}: R² {board.loc[name, 'r2']:z.3f}": rows[["observed", "predicted"]].iloc[
            sample(len(rows), MOST_DOTS)
        ]
        for name, rows in held.items()
    }
    table = pd.concat(named, names=["panel"]).apply(task.original).reset_index("panel")
    low, high = table["observed"].min(), table["observed"].max()
    ends = [low / 1.1, high * 1.1] if task.transform else [low - (high - low) / 20, high + (high - low) / 20]
    table["predicted"] = table["predicted"].clip(*ends)
    scale = {"domain": ends, "type": "log" if task.transform else "linear", "nice": False}
    axis: Spec = {"tickCount": 4}
    if task.transform and high > 4 * low:
        steps = np.outer(10.0 ** np.arange(-12, 16), [1, 2, 5] if high < 300 * low else [1]).ravel()
        axis["format"] = ".6~g"
        axis["values"] = steps[(steps >= ends[0]) & (steps <= ends[1])].tolist()
    x, y = (number(name, name, scale=scale, axis=axis) for name in ("observed", "predicted"))
    many = count > 600
    dots = mark(
        "circle", {"x": x, "y": y}, color=style.BLUE, size=7 if many else 20, opacity=0.3 if many else 0.55
    )
    diagonal = {"x": {"value": 0}, "y": {"value": "height"}, "x2": {"value": "width"}, "y2": {"value": 0}}
    line = {"transform": [{"sample": 1}], **mark("rule", diagonal, color=style.INK, strokeDash=[4, 3])}
    spec = panels({"height": style.PANEL, "layer": [dots, line]}, columns=2 if len(models) == 4 else 3)
    part = f"A sample of {MOST_DOTS:,} of the {count:,}" if count > MOST_DOTS else f"All {count:,}"
    caption = f"{part} held-out predictions. Any beyond the observed range are drawn at the edge."
    return Figure(title, caption, spec, table)


def learning_curves(results: Results, model: str | None = None, measure: str = "loss") -> Figure:
    rows = results.table("history", "train --model xgboost")
    sides = {f"train_{measure}": "training", f"validation_{measure}": "validation"}
    models = results.run.chosen(model) if model else results.models
    rows = rows[rows["model"].isin(models) & (rows["split"] == results.split) & (rows["fold"] >= 0)]
    rows = rows.reindex(columns=["model", "fold", "epoch", *sides]).dropna(subset=list(sides), how="all")
    if rows.empty:
        raise UsageError(f"This run has no curve of {measure} for {model or 'any model'}.")
    last = rows.groupby(["model", "fold"])["epoch"].transform("max")
    kept = (rows["epoch"] % (1 + last // CURVE_POINTS) == 0) | (rows["epoch"] <= 10) | (rows["epoch"] == last)
    rows = rows[kept].sort_values("model", key=lambda names: names.map(models.index), kind="stable")
    table = rows.rename(columns={"model": "panel", **sides}).melt(["panel", "fold", "epoch"], var_name="side")
    encoding = {
        "x": number("epoch", "epoch or round", scale={"nice": False}),
        "y": number("value", measure, scale={"zero": False}, axis={"labelFlush": True}),
        "color": coloured("side", {"training": style.BLUE, "validation": style.ORANGE}),
        "detail": {"field": "fold"},
    }
    spec = panels(mark("line", encoding, strokeWidth=1.2, opacity=0.8), free="xy")
    caption = "A line for each fold. Each model has its own scale, so compare shapes and not heights."
    return Figure(f"Learning curves: {measure}", caption, spec, table.dropna())
