"""Paired differences, ablation, spatial dependence and disparity."""

import pandas as pd

from kgml.analysis.diagnostics import WHOLE
from kgml.base.errors import UsageError, unknown
from kgml.publish.figures import style, words
from kgml.publish.figures.figure import Figure
from kgml.publish.figures.layers import CLUSTERS
from kgml.publish.figures.results import Results, sample
from kgml.publish.figures.scores import MOST_DOTS
from kgml.publish.figures.style import coloured, mark, number

_PAIRED = "Whiskers are 95% intervals, paired on the same held-out places; grey ones include zero."


def _differences(rows: pd.DataFrame, labels: list[str], title: str) -> tuple[style.Spec, pd.DataFrame]:
    table = rows[["lower", "upper"]].assign(label=labels, value=rows["difference"])
    table["text"] = rows["difference"].map("{:+z.3f}".format).str.replace("-", "−")
    table["colour"] = ((rows["lower"] > 0) | (rows["upper"] < 0)).map({True: style.SKY, False: style.BLANK})
    return style.bars(title, whiskers=True), table


def comparison(results: Results) -> Figure:
    rows, best = results.lead_over(), results.models[0]
    learned = rows["against"].isin(results.learners)
    rows = rows[learned] if learned.any() else rows
    title = f"gain in {words.metric(results.task.lead_metric)}"
    labels = [words.clean(f"over {name}") for name in rows["against"]]
    return Figure(f"The lead of {best}", _PAIRED, *_differences(rows, labels, title))


def ablation(results: Results, model: str | None = None) -> Figure:
    rows = results.table("ablation", "ablate")
    if (model := model or rows["model"].iloc[0]) not in set(rows["model"]):
        raise unknown("ablated model", model, rows["model"].unique())
    rows = rows[rows["model"] == model].sort_values("difference")
    title = f"change in {words.metric(results.task.lead_metric)} without it"
    return Figure(
        f"Ablation: {model}", _PAIRED, *_differences(rows, results.row_labels(rows["dropped"]), title)
    )


def moran(results: Results) -> Figure:
    rows = results.table("local_moran", "diagnose")
    rows = rows[rows["group"] == WHOLE]
    table = rows[["standardised", "lag", "cluster"]].iloc[sample(len(rows), MOST_DOTS)]
    colours = {name: colour for name, colour in CLUSTERS.items() if name in set(table["cluster"])}
    encoding = {
        "x": number("standardised", "target, standardised"),
        "y": number("lag", "mean of its neighbours"),
        "color": coloured("cluster", colours | {"none": style.BLANK}, columns=3),
    }
    dots = mark("circle", encoding, size=12 if len(table) > 600 else 28, opacity=0.75)
    spec = {"width": 340, "height": 300, "layer": [style.zero_line(), style.zero_line("y"), dots]}
    caption = "A rising cloud means that like lies near like. The map has the same clusters."
    return Figure("Moran scatter plot", caption, spec, table)


def disparity(results: Results, column: str | None = None, group: str | None = None) -> Figure:
    rows = results.table("disparity", "disparity")
    for key, asked in {"column": column, "group": group}.items():
        if asked is not None and asked not in set(rows[key]):
            raise unknown(key, asked, rows[key].unique())
        rows = rows[rows[key] == (asked or rows[key].iloc[0])]
    if rows.empty:
        raise UsageError(f"{group} has no disparity across {column}.")
    change, ends = words.Change.of(results.task), []
    panel = rows["first"] + " less " + rows["second"] + "\n" + rows["features"].map(words.clean)
    for end, name in {"low": "lowest", "high": "highest"}.items():
        gap, reach = rows[f"{end}_gap"], 2 * rows[f"{end}_se_clustered"]
        amounts = {"value": gap, "lower": gap - reach, "upper": gap + reach}
        names = {"panel": panel, "label": rows["tail"].map(words.clean), "end": name}
        ends.append(pd.DataFrame(names | {key: change.shown(value) for key, value in amounts.items()}))
    colours = {"lowest": style.BLUE, "highest": style.RED}
    shared = {"y": style.named_rows(), "yOffset": style.category("end"), "color": coloured("end", colours)}
    title = f"gap between predictions{change.in_unit}"
    layers = [
        style.zero_line(),
        mark("rule", {**shared, "x": number("lower", title), "x2": {"field": "upper"}}, strokeWidth=1.5),
        mark("circle", {**shared, "x": number("value", title)}, size=55, opacity=1),
    ]
    spec = style.panels({"height": 34 * rows["tail"].nunique(), "layer": layers})
    first = rows.iloc[0]
    where = "" if first["group"] == WHOLE else f" in {words.clean(first['group'])}"
    caption = (
        f"The mean gap in each tail. Whiskers are two standard errors, clustered by {first['clustered_by']}."
    )
    return Figure(f"Disparity across {results.label(first['column'])}{where}", caption, spec, pd.concat(ends))
