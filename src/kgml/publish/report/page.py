"""The page: which figures and tables go in which section, and the one file that holds them."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import islice
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

import jinja2
import pandas as pd

from kgml.analysis.diagnostics import WHOLE
from kgml.base.progress import Note
from kgml.base.spreadsheet import spreadsheet_csv
from kgml.kg.projection import Credit
from kgml.kg.projector.account import counted
from kgml.publish.figures import gallery, style, words
from kgml.publish.figures.figure import Figure
from kgml.publish.figures.results import Results
from kgml.publish.report import blobs, tables
from kgml.publish.report.answer import Answer
from kgml.publish.report.blobs import Blobs
from kgml.publish.report.mapping import map_data

MOST_ROWS = 100
# A longer table is not in the page even as CSV.
MOST_CSV_ROWS = 5000
# How many groups, and figures of single places, the page draws.
MOST_GROUPS = 8
MOST_OF_PLACES = 8

_SCRIPTS = ("data.js", "figures.js", "canvas.js", "place.js", "search.js", "map.js")
_TABLES = {
    "scores": ("leaderboard", "scores", "comparisons", "summaries"),
    "reasons": ("ranking", "checks", "coefficients-", "importance-", "ablation"),
    "diagnostics": ("dependence", "descriptives", "vif", "group_tests"),
    "disparity": ("disparity", "disparity_scores"),
}


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


@cache
def _template() -> jinja2.Template:
    options: dict[str, Any] = {
        "trim_blocks": True,
        "lstrip_blocks": True,
        "undefined": jinja2.StrictUndefined,
    }
    environment = jinja2.Environment(autoescape=True, **options)
    environment.tests["address"] = lambda text: bool(re.match(r"https?://\S+$", str(text)))
    return environment.from_string(_asset("assets/page.html"))


@cache
def _scripts() -> dict[str, str]:
    """Each with the hash by which the page allows it, and no other, to run."""
    notice = f"/*\n{_asset('vendor/LICENSE.txt')}*/\n"
    own = "\n".join(['"use strict";', *(_asset(f"assets/{name}") for name in _SCRIPTS)])
    texts = own, notice + _asset("vendor/vega.min.js"), _asset("vendor/vega-lite.min.js")
    return {base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(): text for text in texts}


def _cells(column: pd.Series) -> list[str]:
    """The numbers of a column share their decimals, unless their sizes differ widely."""
    if pd.api.types.is_integer_dtype(column):
        return ["" if pd.isna(value) else f"{value:,}" for value in column]
    if not pd.api.types.is_float_dtype(column):
        return ["" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value) for value in column]
    column = column.astype(float)
    known = column.dropna()
    if (known % 1 == 0).all():
        spell: Callable[[float], str] = "{:,.0f}".format
    else:
        spell = "{:z.3f}".format if 0.002 < known.abs().max() < 10 else words.amount
    return ["" if pd.isna(value) else spell(value).replace("-", "−") for value in column]


def _place_of(location: str) -> str:
    """A file by its name and an endpoint by its address, without a user's folders, password or key."""
    if not re.match(r"\w{2,}://", location):
        return PurePath(location).name
    parts = urlsplit(location)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class _Parts:
    """Turns figures and tables into what the template shows, and keeps their data."""

    def __init__(self) -> None:
        self.store = Blobs()

    def figures(self, named: Iterable[tuple[str, Figure]]) -> dict[str, dict[str, Any]]:
        return {
            name: {
                "name": name,
                "title": figure.title,
                "caption": figure.caption,
                "wide": "facet" in figure.spec and figure.table["panel"].nunique() > 2,
                "piece": self.store.add(blobs.of_json(figure.bare())),
            }
            for name, figure in named
        }

    def table(self, name: str, table: pd.DataFrame) -> dict[str, Any]:
        shown = table.dropna(axis=1, how="all")
        if name == "summaries":
            shown = shown[shown["fold"] < 0].drop(columns=["fold", "split"])
        if set(shown.get("group", ())) == {WHOLE}:
            shown = shown.drop(columns="group")
        columns = [column for _, column in shown.head(MOST_ROWS).items()]
        whole = len(table) <= MOST_CSV_ROWS
        return {
            "name": name,
            "title": tables.title(name),
            "headings": [words.metric(str(column.name)) for column in columns],
            "numeric": [pd.api.types.is_numeric_dtype(column) for column in columns],
            "rows": list(zip(*map(_cells, columns), strict=True)),
            "count": len(shown),
            "piece": self.store.add(blobs.of_text(spreadsheet_csv(table))) if whole else None,
        }

    def tables(self, found: Mapping[str, pd.DataFrame], names: Iterable[str]) -> list[dict[str, Any]]:
        """A name that ends in a hyphen stands for all that start with it."""
        return [
            self.table(name, table)
            for wanted in names
            for name, table in found.items()
            if name == wanted or (wanted.endswith("-") and name.startswith(wanted))
        ]

    def group(self, name: str, part: Results) -> dict[str, Any]:
        named = [*gallery.of_fit(part), *gallery.of_explanations(part), *gallery.of_ablation(part)]
        return {
            "name": name,
            "size": _size(part),
            "headline": Answer.of(part).headline,
            "figures": self.figures((f"{name}-{key}", figure) for key, figure in named),
            "tables": self.tables(tables.of_explanations(part), ["coefficients-"]),
        }


def _title(results: Results) -> str:
    """A bare measure, such as "price", goes after the title of its cube."""
    projection, title = results.run.projection, results.run.title
    cubes = [credit.title for credit in projection.credits if credit.iri == projection.indicator.cube]
    return f"{cubes[0]}: {title}" if cubes and len(title.split()) < 3 and cubes[0] not in title else title


def _size(results: Results) -> str:
    graph = results.graph
    if graph.kind == "records":
        return f"{counted(len(graph), 'record')} at {counted(len(graph.sites), 'site')}"
    periods = f" in {counted(graph.nodes['period'].nunique(), 'period')}" if graph.kind == "panel" else ""
    return counted(len(graph.sites), "area") + periods


def _account(results: Results) -> list[Note]:
    """The page gets sent on, so it does not say where on the analyst's disk the sources lie."""
    projection, notes = results.run.projection, []
    locations = sorted((origin.location for origin in projection.origins), key=len, reverse=True)
    for note in projection.account:
        text = note.text
        for location in locations:
            text = text.replace(location, _place_of(location))
        notes.append(replace(note, text=text))
    return notes


def _sources(results: Results) -> dict[tuple[str | None, str | None], list[Credit]]:
    """By licence and publisher."""
    sources = defaultdict(list)
    for credit in results.run.projection.credits:
        sources[credit.licence, credit.publisher].append(credit)
    return sources


def _verdicts(table: pd.DataFrame | None) -> list[tuple[str, str]]:
    rows = [] if table is None else table.itertuples()
    return [("" if row.group == WHOLE else row.group, row.text) for row in rows]


def page(results: Results) -> str:
    run, parts, found = results.run, _Parts(), tables.every_table(results)
    scores = parts.figures([*gallery.of_scores(results), *gallery.of_fit(results)])
    reasons = parts.figures([*gallery.of_explanations(results), *gallery.of_ablation(results)])
    lead = [
        scores.pop(f"scores-{results.split}"),
        *([reasons.pop("drivers")] if "drivers" in reasons else []),
    ]
    content = {
        "run": run,
        "title": _title(results),
        "size": _size(results),
        "graph": results.graph,
        "answer": Answer.of(results),
        "lead": lead,
        "account": _account(results),
        "sources": _sources(results),
        "origins": [(_place_of(origin.location), origin) for origin in run.projection.origins],
        "explained": bool(results.explanations),
        "without_coefficients": [
            model
            for model in results.having("coefficients")
            if not any((each.model, each.method) == (model, "coefficients") for each in results.explanations)
        ],
        "figures": {
            "scores": scores,
            "reasons": reasons | parts.figures(islice(gallery.of_places(results), MOST_OF_PLACES)),
            "diagnostics": parts.figures([*gallery.of_graph(results), *gallery.of_diagnosis(results)]),
            "disparity": parts.figures(gallery.of_disparity(results)),
            "groups": parts.figures(gallery.of_groups(results)),
        },
        "tables": {section: parts.tables(found, names) for section, names in _TABLES.items()}
        | {"data": parts.tables(found, run.projection.tables)}
        | {"groups": parts.tables(found, ["group_scores"])},
        "groups": [parts.group(*group) for group in islice(results.groups.items(), MOST_GROUPS)],
        "diagnosis": _verdicts(found.get("diagnosis")),
        "verdicts": _verdicts(found.get("disparity_verdict")),
    }
    data = {**map_data(results, parts.store), "config": style.CONFIG}
    fixed = {"scripts": _scripts(), "style": _asset("assets/page.css"), "most_rows": MOST_ROWS}
    return _template().render(**content, **fixed, data=data, pieces=" ".join(parts.store.pieces)).lstrip()
