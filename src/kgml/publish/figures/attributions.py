"""What the models lean on, over all places."""

import numpy as np
import pandas as pd

from kgml.base.errors import UsageError
from kgml.explain.ranking import importance
from kgml.publish.figures import style, words
from kgml.publish.figures.figure import Figure
from kgml.publish.figures.results import Explained, Results
from kgml.publish.figures.style import mark, number

TOP = 15
SWARM = 500
CURVES = 9
# A rank correlation under this gives a driver no direction.
ONE_WAY = 0.5


def _trust(each: Explained) -> str:
    checks, said = each.explanation.checks, []
    if np.isfinite(checks.get("fidelity", np.nan)):
        said.append(f"It reproduces {max(checks['fidelity'], 0):.0%} of the variance of unseen predictions.")
    if np.isfinite(checks.get("deletion_ratio", np.nan)):
        said.append(
            f"Deleting a top feature moves a prediction {checks['deletion_ratio']:.1f}× as far as a random one."
        )
    return " ".join(["", *said])


def _sizes(results: Results, size: pd.Series) -> pd.DataFrame:
    texts = [words.amount(value) for value in size]
    return pd.DataFrame({"label": results.row_labels(size.index), "value": size.to_numpy(), "text": texts})


def drivers(results: Results, top: int = 10) -> Figure:
    rows = results.table("drivers", "train").head(top)
    direction = rows["direction"].where(rows["direction"].abs() >= ONE_WAY, 0)
    change = words.Change(results.task.scale)
    table = _sizes(results, pd.Series(change.shown(rows["importance"].to_numpy()), rows["feature"]))
    table["colour"] = style.by_sign(direction)
    table["text"] += change.unit + np.select([direction > 0, direction < 0], [" ▲", " ▼"], "")
    model, method = rows.iloc[0][["model", "method"]]
    caption = (
        f"By {method}, on a sample of held-out places. More of a feature raises the prediction (▲, red) or "
        "lowers it (▼, blue); grey has no one direction."
    )
    return Figure(
        f"What drives {model}", caption, style.bars("typical size of the effect" + change.in_unit), table
    )


def importances(results: Results, each: Explained, top: int = TOP) -> Figure:
    explanation = each.explanation
    size = each.wide.abs().mean() if each.kind == "attributions" else importance(explanation)
    table = _sizes(results, size.head(top)).assign(colour=style.BLUE)
    spec = style.bars(f"mean {explanation.quantity}")
    return Figure(f"Importance: {each.name}", f"Sizes, with no direction.{_trust(each)}", spec, table)


def _swarmed(values: np.ndarray, width: float) -> np.ndarray:
    """Offsets from -0.5 to 0.5 that stack the values of each bin about the row's middle."""
    bins = pd.Series(np.round(values / width))
    turn = bins.groupby(bins).cumcount().to_numpy()
    offset = (turn + 1) // 2 * np.where(turn % 2, 1, -1)
    return offset / max(2 * np.abs(offset).max(), 10)


def beeswarm(results: Results, each: Explained, top: int = TOP) -> Figure:
    nodes = each.covered[np.random.default_rng(0).permutation(len(each.covered))[:SWARM]]
    effects = each.wide.iloc[nodes, :top].fillna(0.0)
    numbers = results.graph.features.select_dtypes("number").iloc[nodes].reindex(columns=effects.columns)
    low, high = np.quantile(effects, [0.0005, 0.9995])
    values = effects.to_numpy().T.clip(low, high)
    table = pd.DataFrame(
        {
            "label": np.repeat(results.row_labels(effects.columns), len(nodes)),
            "value": values.ravel(),
            "offset": np.concatenate([_swarmed(row, (high - low) / 110 or 1) for row in values]).round(2),
            "rank": numbers.rank(pct=True).to_numpy().T.ravel().round(1),
        }
    )
    scale = {"domain": [0, 0.5, 1], "range": [style.SIGNED[0], "#b9a9c9", "#d6372c"], "interpolate": "lab"}
    legend = {"values": [0, 1], "labelExpr": "datum.value ? 'high' : 'low'", "gradientThickness": 7}
    legend |= {"gradientLength": 100, "title": "value of the feature", "titlePadding": 3, "offset": 4}
    colour = {"condition": {"test": "!isValid(datum.rank)", "value": style.UNSIGNED}, "legend": legend}
    title = each.explanation.quantity + words.Change.of(results.task, each.explanation.scale).note
    encoding = {
        "y": style.named_rows(grid=True),
        "yOffset": number("offset", scale={"domain": [-0.6, 0.6]}),
        "x": number("value", title, scale={"nice": False, "padding": 6}),
        "color": {"field": "rank", "type": "quantitative", "scale": scale, **colour},
    }
    dots = mark("circle", encoding, size=9 if len(nodes) > 200 else 16, opacity=0.85, invalid="show")
    spec = {"width": style.WIDTH - 60, "height": 28 * len(values), "layer": [style.zero_line(), dots]}
    part = f"a sample of {len(nodes):,} of " if len(nodes) < len(each.covered) else ""
    caption = (
        f"A dot for each of {part}{len(each.covered):,} predictions; right of zero raises it.{_trust(each)}"
    )
    return Figure(f"Attributions: {each.name}", caption, spec, table)


def coefficients(results: Results, each: Explained, top: int = 20) -> Figure:
    """Per standard deviation, so that features in unlike units can be compared."""
    rows = each.explanation.values
    rows = rows[rows["size"] > 0].nlargest(top, "size")
    standardised = each.explanation.quantity.endswith("per standard deviation")
    value = rows["value"] if standardised else np.sign(rows["value"]) * rows["size"]
    table = _sizes(results, value.set_axis(rows["term"])).assign(colour=style.by_sign(value))
    table["text"] = [words.amount(number, signed=True) for number in value]
    caption = "The change for one standard deviation more of each term."
    if whiskers := "se" in rows and bool(rows["se"].notna().any()):
        reach = (1.96 * rows["se"] * value / rows["value"]).to_numpy()
        table = table.assign(lower=table["value"] - reach, upper=table["value"] + reach)
        caption += " Whiskers are 95% intervals. The table has them in the features' own units."
    title = "per standard deviation" + words.Change.of(results.task, each.explanation.scale).note
    return Figure(
        f"Coefficients: {each.name}", caption + _trust(each), style.bars(title, whiskers=whiskers), table
    )


def effect_curves(results: Results, each: Explained, top: int = CURVES) -> Figure:
    rows = each.explanation.values.dropna(subset="at")
    if rows.empty:
        raise UsageError("Effect curves need a feature that is a number, and this run has none.")
    names = rows.groupby("feature")["size"].max().nlargest(top).index
    rows = rows.set_index("feature").loc[names]
    panel = rows.index.map(dict(zip(names, results.row_labels(names), strict=True)))
    table = pd.DataFrame({"panel": panel, "at": rows["at"].to_numpy(), "value": rows["value"].to_numpy()})
    change = words.Change.of(results.task, each.explanation.scale)
    x = number("at", scale={"zero": False, "nice": False}, axis={"tickCount": 4})
    line = mark(
        "line", {"x": x, "y": number("value", f"effect{change.note}")}, color=style.BLUE, point={"size": 12}
    )
    spec = style.panels({"height": 120, "layer": [style.zero_line("y"), line]}, free="x")
    caption = (
        "How the prediction moves with each feature. The dots are quantiles: few data lie between far ones."
    )
    return Figure(f"Effect curves: {each.name}", caption, spec, table)


def class_effects(results: Results, each: Explained, top: int = 24) -> Figure:
    """The features of effect curves that have classes in place of numbers."""
    rows = each.explanation.values.dropna(subset="term").nlargest(top, "size")
    table = _sizes(results, rows.set_index("term")["value"]).assign(colour=style.by_sign(rows["value"]))
    spec = style.bars("effect" + words.Change.of(results.task, each.explanation.scale).note)
    return Figure(f"Effects of classes: {each.name}", "Against the average prediction.", spec, table)
