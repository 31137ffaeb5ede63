"""A run's figures as methods, and all of them as files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from kgml.base.errors import UsageError, listed, unknown
from kgml.base.progress import step
from kgml.base.spreadsheet import write_table
from kgml.kg.terms import resolve
from kgml.publish.figures import analyses, attributions, gallery, maps, places, scores
from kgml.publish.figures.figure import FORMATS, Figure
from kgml.publish.figures.layers import Layers
from kgml.publish.figures.results import Explained, Results
from kgml.publish.report import NAME
from kgml.publish.report.answer import Answer
from kgml.publish.report.tables import every_table
from kgml.run import Run, safe_name
from kgml.study.explaining import find_nodes

# In bytes. File systems allow 255.
_LONGEST_NAME = 180


def check_formats(formats: Sequence[str]) -> None:
    for name in formats:
        if name not in FORMATS:
            raise unknown("format", name, FORMATS)


def _file_names(names: Sequence[str]) -> Iterator[str]:
    """Harmless, short enough, and distinct even where case is ignored."""
    taken = set()
    for name in names:
        words = "".join(letter if letter.isalnum() or letter == "_" else " " for letter in name).split()
        stem = free = "-".join(words).encode()[:_LONGEST_NAME].decode(errors="ignore")
        again = 1
        while free.casefold() in taken:
            free = f"{stem}-{(again := again + 1)}"
        taken.add(free.casefold())
        yield free


class Report:
    """Each method gives a `Figure`, which shows in a notebook and has `save("name.pdf")` and `to_altair()`.

    Where `model` or `method` is left out, the best model that has such a result is taken.
    """

    def __init__(self, run: Run) -> None:
        self._results = Results(run)
        self.path = run.folder / NAME
        self.files: list[Path] = []
        """What the last `save` wrote."""

    def __repr__(self) -> str:
        return f"<Report of {self._results.run.title}>\n{self.answer}"

    @property
    def answer(self) -> str:
        """The words that the page leads with."""
        answer = Answer.of(self._results)
        return " ".join([f"{answer.headline}.", *answer.sentences])

    @cached_property
    def groups(self) -> dict[str, "Report"]:
        """The figures and tables of each regime or value of --by."""
        return {name: Report(run) for name, run in self._results.run.groups.items()}

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return every_table(self._results)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Every figure that the run's results allow, by name."""
        return dict(gallery.of_everything(self._layers))

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self._results)

    def scores(self, metric: str | None = None, split: str | None = None) -> Figure:
        return scores.model_scores(self._results, metric, split)

    def comparison(self) -> Figure:
        return analyses.comparison(self._results)

    def class_scores(self, split: str | None = None) -> Figure:
        return scores.class_scores(self._results, split)

    def group_scores(self) -> Figure:
        return scores.group_scores(self._results)

    def predicted_against_actual(self, model: str | None = None) -> Figure:
        return scores.predicted_against_actual(self._results, model)

    def learning_curves(self, model: str | None = None, measure: str = "loss") -> Figure:
        return scores.learning_curves(self._results, model, measure)

    def drivers(self, top: int = 10) -> Figure:
        return attributions.drivers(self._results, top)

    def beeswarm(self, model: str | None = None, method: str | None = None, top: int = 15) -> Figure:
        each = self._results.explained("attributions", model, method)
        return attributions.beeswarm(self._results, each, top)

    def importance(self, model: str | None = None, method: str | None = None, top: int = 15) -> Figure:
        each = self._results.explained(("attributions", "importances"), model, method)
        return attributions.importances(self._results, each, top)

    def coefficients(self, model: str | None = None, method: str | None = None, top: int = 20) -> Figure:
        """Of a linear or spatial model or, with `method="surrogate"`, of a surrogate."""
        return attributions.coefficients(self._results, self._results.explained("terms", model, method), top)

    def effect_curves(self, model: str | None = None, top: int = 9) -> Figure:
        return attributions.effect_curves(self._results, self._results.explained("curves", model, None), top)

    def class_effects(self, model: str | None = None) -> Figure:
        return attributions.class_effects(self._results, self._results.explained("curves", model, None))

    def top_features(
        self, node: str, model: str | None = None, method: str | None = None, top: int = 20
    ) -> Figure:
        """`node` is a code, name or IRI."""
        return places.top_features(self._results, *self._at(node, model, method), top)

    def subgraph(self, node: str, model: str | None = None, method: str = "gnnexplainer") -> Figure:
        return places.subgraph(self._results, *self._at(node, model, method))

    def ablation(self, model: str | None = None) -> Figure:
        return analyses.ablation(self._results, model)

    def moran(self) -> Figure:
        return analyses.moran(self._results)

    def disparity(self, column: str | None = None, group: str | None = None) -> Figure:
        return analyses.disparity(self._results, column, group)

    def graph(self) -> Figure:
        return maps.graph_map(self._results)

    def map(
        self,
        layer: str = "predicted",
        feature: str | None = None,
        *,
        model: str | None = None,
        method: str | None = None,
        period: str | int | None = None,
    ) -> Figure:
        """`layer` is observed, predicted, residual, interval, probability, outcome, attribution, coefficient,
        local-r2, cluster, regime, count or feature. A panel shows its latest `period` by default."""
        found, spots = self._layers.all, self._layers.spots
        for key, asked in {"kind": layer, "model": model, "method": method, "feature": feature}.items():
            known = list(dict.fromkeys(filter(None, (getattr(each, key) for each in found))))
            if asked is None:
                continue
            if key == "feature" and known:
                asked = resolve(asked, known, self._results.labels, "feature")
            if asked not in known:
                has = f" It has {listed(known, 20)}." if known else ""
                raise UsageError(f'This run has no map with the {key} "{asked}".{has}')
            found = [each for each in found if getattr(each, key) == asked]
        if period is not None and str(period) not in spots.periods:
            raise unknown("period", str(period), spots.periods)
        when = None if period is None else spots.periods.index(str(period))
        return maps.layer_map(self._results, spots, found[0], when)

    def _positions(self, nodes: Sequence[str]) -> list[int]:
        graph = self._results.graph
        return graph.index.get_indexer(find_nodes(graph, nodes)).tolist()

    def _at(self, node: str, model: str | None, method: str | None) -> tuple[Explained, int]:
        at = self._positions([str(node)])[0]
        return self._results.explained("attributions", model, method, at), at

    def save(
        self, folder: str | os.PathLike[str], formats: Sequence[str] = ("png",), nodes: Sequence[str] = ()
    ) -> list[Path]:
        """Write every figure, those of `nodes` too, and every table as CSV. Groups go in groups/NAME/."""
        check_formats(formats)
        folder, results, asked = Path(folder), self._results, self._positions(nodes)
        for node in asked:
            results.explained("attributions", None, None, node)
        figures = dict(gallery.of_places(results, asked)) | self.figures if asked else self.figures
        named = dict(zip(_file_names(list(figures)), figures.values(), strict=True))
        captions = pd.DataFrame(
            {"figure": name, "title": figure.title, "caption": figure.caption}
            for name, figure in named.items()
        )
        tables = {**self.tables, "predictions": results.named_predictions(), "captions": captions}
        self.files = []
        with step(f"Drawing {results.run.title}", len(figures)) as advance:
            for name, figure in named.items():
                # A fresh copy, so that the drawing is not kept once it is saved.
                drawn = replace(figure)
                self.files += [drawn.save(folder / f"{name}.{suffix}") for suffix in formats]
                advance(1)
        for name, table in zip(_file_names(list(tables)), tables.values(), strict=True):
            self.files.append(folder / f"{name}.csv")
            write_table(table, self.files[-1])
        for name, group in self.groups.items():
            self.files += group.save(folder / "groups" / safe_name(name), formats)
        return self.files
