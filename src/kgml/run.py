"""What came out of a study, and its folder."""

import hashlib
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import geopandas as gpd
import pandas as pd

from kgml.analysis.problem import Problem, Task
from kgml.analysis.splits import FINAL, Fold
from kgml.base import storage
from kgml.base.errors import DataError, UsageError, listed, unknown
from kgml.base.files import tidy, writing_folder
from kgml.base.workers import Workers
from kgml.explain.base import Case, Explanation
from kgml.kg.graph import GeoGraph
from kgml.kg.ids import among
from kgml.kg.projection import Projection
from kgml.models.base import Fitted, Model
from kgml.models.registry import MODELS, configured

FORMAT = 1

T = TypeVar("T")

# Every file that kgml itself puts in a run.
_OWN = re.compile(
    r"(groups/[^/]+/)?(run\.json|study\.toml|scores\.csv|predictions\.parquet|report\.html|graph\.zip|folds\.zip"
    r"|models/[^/]+\.zip|tables/[^/]+\.parquet|explanations/[^/]+/(values\.parquet|explanation\.zip))"
    r"|(.*/)?(\.DS_Store|\.kgml-[^/]+\.(lock|partial/.*))"
)


@dataclass(frozen=True)
class Folds:
    """Every fold that a stored model was fitted on."""

    folds: tuple[Fold, ...]


@dataclass(frozen=True)
class _Explained:
    model: str
    method: str
    explanation: Explanation


def safe_name(name: str) -> str:
    """Any text as one harmless file name. Letters of every script stay as they are."""
    return re.sub(r"[^\w-]", lambda match: quote(match[0], safe="").replace(".", "%2E"), name)


def model_path(folder: Path, model: str, fold: Fold) -> Path:
    return (
        folder
        / "models"
        / f"{safe_name(f'{model}-{fold.split}')}-{'final' if fold.number == FINAL else fold.number}.zip"
    )


def _checksum(content: bytes) -> str:
    """Git may change the line ends of a run that it holds."""
    return hashlib.sha256(content.replace(b"\r", b"")).hexdigest()


def _manifest_checksum(manifest: Mapping[str, Any]) -> str:
    return _checksum(json.dumps({**manifest, "checksum": None}, sort_keys=True).encode())


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Write run.json, with checksums of itself and of scores.csv. The other files hold their own."""
    whole = {**manifest, "scores_checksum": _checksum((folder / "scores.csv").read_bytes())}
    whole = json.loads(json.dumps(whole))
    text = json.dumps(whole | {"checksum": _manifest_checksum(whole)}, indent=1, ensure_ascii=False)
    (folder / "run.json").write_text(text + "\n", "utf-8")


def _check_contained(folder: Path) -> None:
    """A link, a pipe or a device among someone else's files would lead kgml out of their folder."""
    inside = folder.resolve()
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if _OWN.fullmatch(name) or name.partition("/")[0] in ("groups", "models", "tables", "explanations"):
            special = path.exists() and not (path.is_file() or path.is_dir())
            if special or (path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(inside)):
                raise DataError(
                    f"{path} leads outside the run. Put a copy of the file or folder in its place."
                )


def check_replaceable(folder: Path) -> None:
    """A new run may take the place of nothing, an empty folder, or a run with no other files in it."""
    tidy(folder.parent)
    if not folder.exists():
        return
    if not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give -o a folder for the run.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise UsageError(f"{folder} is the folder that you are in. Give -o a new folder for the run.")
    is_run = sum((folder / name).is_file() for name in ("run.json", "graph.zip", "folds.zip")) > 1
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if not path.is_dir() and not (is_run and _OWN.fullmatch(name)):
            raise UsageError(
                f"{folder} holds files that are no part of a run, such as {name}. Give -o a new folder."
            )


class Run:
    """A finished run. It needs only its folder: `Run("run")`."""

    def __init__(self, folder: "str | os.PathLike[str] | Run") -> None:
        self.folder = Path(folder).absolute()
        if not self.folder.exists():
            tidy(self.folder.parent)
        if (self.folder / "run.json").exists():
            _check_contained(self.folder)
        self.manifest = self._read_manifest()

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Run {self.folder.name!r} of {self.title}>\n{self.leaderboard().to_string(index=False)}"

    def _repr_html_(self) -> str:
        table = self.leaderboard().to_html(
            index=False, float_format=lambda v: f"{v:,.0f}" if abs(v) >= 1000 else f"{v:.3f}", na_rep=""
        )
        scale = " on the log scale" if self.task.scale == "log" else ""
        folder = f"<code>{escape(str(self.folder))}</code>"
        return f"<p><b>{escape(self.title)}</b>, in {folder}. Held-out scores{scale}:</p>{table}"

    def _read_manifest(self) -> dict[str, Any]:
        path = self.folder / "run.json"
        if not path.is_file():
            raise UsageError(f"{self.folder} is no run: it has no run.json. `kgml train -o` makes one.")
        with storage.reading(path):
            manifest = json.loads(path.read_bytes())
            if manifest["format"] > FORMAT:
                raise DataError(f"{self.folder} has format {manifest['format']}, which needs a newer kgml.")
            if "checksum" in manifest and manifest["checksum"] != _manifest_checksum(manifest):
                raise ValueError("it does not match its checksum")
            if lacking := {"id", "title", "study", "task", "splits", "models", "groups"} - manifest.keys():
                raise ValueError(f"it lacks {listed(sorted(lacking))}")
        return manifest

    def _read(self, read: Callable[..., T], *arguments: Any) -> T:
        """Files are read when first needed, and by then another command may have replaced the run."""
        try:
            return read(*arguments)
        finally:
            self._check_unchanged()

    def _read_scores(self) -> pd.DataFrame:
        with storage.reading(path := self.folder / "scores.csv"):
            found = _checksum(content := path.read_bytes())
            if self.manifest.get("scores_checksum", found) != found:
                raise ValueError("it does not match its checksum")
            return pd.read_csv(io.BytesIO(content))

    @property
    def id(self) -> str:
        """A hash of the study and its predictions: the same for the same results."""
        return self.manifest["id"]

    @property
    def title(self) -> str:
        return self.manifest["title"]

    @property
    def study(self) -> Mapping[str, Any]:
        """Its settings. Where to compute is for the reader to say: a run never names a cluster."""
        return {
            key: value for key, value in self.manifest["study"].items() if key not in Workers.model_fields
        }

    @property
    def splits(self) -> list[str]:
        """The first is the main one: explanations and the final models belong to it."""
        return list(self.manifest["splits"])

    @property
    def model_names(self) -> list[str]:
        return list(self.manifest["models"])

    @cached_property
    def task(self) -> Task:
        task = self.manifest["task"]
        return Task(task["name"], task["transform"], tuple(task["classes"]))

    @cached_property
    def projection(self) -> Projection:
        return self._read(storage.load, Projection, self.folder / "graph.zip")

    @property
    def graph(self) -> GeoGraph:
        return self.projection.graph

    @property
    def problem(self) -> Problem:
        return Problem(self.graph, self.projection.target, self.task)

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._read(self._read_scores)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Held out where observed. Nodes with no target have no fold, and come from the fit on every label."""
        return self._read(storage.load_table, self.folder / "predictions.parquet")

    def leaderboard(self) -> pd.DataFrame:
        """A row per split and model, best first, with the main scores on the modelling scale."""
        scores, lead = self.scores, self.task.lead_metric
        scores = scores[(scores["scale"] == self.task.scale) | scores["metric"].isin(["mdape", "coverage"])]
        scores = scores[~scores["metric"].str.contains(":")].set_index(["split", "model"])
        table = scores.pivot(columns="metric", values="value")[scores["metric"].unique()]
        table.insert(1, "sd", scores.loc[scores["metric"] == lead, "sd"])
        table = table.sort_values(lead, ascending=False, kind="stable").rename_axis(columns=None)
        return pd.concat({split: table.loc[split] for split in self.splits}, names=["split"]).reset_index()

    @cached_property
    def best(self) -> str:
        """The model with the best held-out score on the main split."""
        return self.leaderboard()["model"].iloc[0]

    def chosen(self, models: Sequence[str] | str | None = None) -> list[str]:
        """The named models, each checked to be in this run; "all"; or with none named, the best."""
        names = [models] if isinstance(models, str) else list(models or [self.best])
        if names == ["all"]:
            return self.model_names
        for name in names:
            if name not in self.model_names:
                raise UsageError(f'This run has no model "{name}". It has {listed(self.model_names, 20)}.')
        return names

    def to_geopandas(self, model: str | None = None) -> gpd.GeoDataFrame:
        """One model's predictions on the main split, by node, with each place's code, name and geometry."""
        rows, graph = self.predictions, self.graph
        rows = rows[(rows["model"] == self.chosen(model)[0]) & (rows["split"] == self.splits[0])]
        places = graph.sites[["code", "name", "geometry"]].iloc[graph.site_positions].set_axis(graph.index)
        return places.assign(period=graph.nodes["period"]).join(rows.set_index("node"), how="inner")

    @cached_property
    def _folds(self) -> tuple[Fold, ...]:
        return self._read(storage.load, Folds, self.folder / "folds.zip").folds

    def folds(self, split: str | None = None) -> list[Fold]:
        """The test folds of a split; by default, of the main one."""
        if (split := split or self.splits[0]) not in self.splits:
            raise unknown("split", split, self.splits)
        return [fold for fold in self._folds if fold.split == split and fold.number >= 0]

    @property
    def final_fold(self) -> Fold:
        return next(fold for fold in self._folds if fold.number == FINAL)

    def model(self, name: str) -> Model:
        """A model's settings as the study gave them, before any tuning."""
        return configured(name, self.manifest["models"][name])

    def fitted(self, model: str, fold: Fold | None = None) -> Fitted:
        """The model as fitted on a fold of the main split; by default, on every label."""
        path = model_path(self.folder, model, fold or self.final_fold)
        return self._read(storage.load, MODELS[model].load().fitted, path)

    def cases(
        self, model: str, nodes: pd.Index | None = None, *, whole: bool = False, output: str | None = None
    ) -> Iterator[Case]:
        """Each node with the fit that predicted it; with `whole`, all with the fit on every label."""
        left = self.graph.index if nodes is None else nodes.sort_values()
        for fold in [*([] if whole else self.folds()), self.final_fold]:
            own = left if fold.number == FINAL else left[among(left, fold.test)]
            left = left[~among(left, own)]
            if len(own):
                view = self.problem.view(fold)
                observed = view.observed[among(view.observed.index, own)]
                column = output or view.labels.outputs[-1]
                yield Case(self.fitted(model, fold), view.graph, own, view.labels, observed, column)

    @property
    def groups(self) -> dict[str, "Run"]:
        """A run for each regime or value of --by."""
        return {name: Run(self.folder / "groups" / safe_name(name)) for name in self.manifest["groups"]}

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Comparisons, learning curves, and whatever later commands added, by name."""
        paths = sorted((self.folder / "tables").glob("*.parquet"))
        return {unquote(path.stem): self._read(storage.load_table, path) for path in paths}

    def add_tables(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """Store each table's columns, not its index, in place of any of the same name."""
        self._check_unchanged()
        for name, table in tables.items():
            storage.save_table(
                table, self.folder / "tables" / f"{safe_name(name)}.parquet", self._check_unchanged
            )

    @property
    def explanations(self) -> dict[tuple[str, str], Explanation]:
        """By model and method."""
        return self.read_explanations()

    def read_explanations(self, *, skip_damaged: bool = False) -> dict[tuple[str, str], Explanation]:
        tidy(self.folder / "explanations")
        found = {}
        for folder in sorted((self.folder / "explanations").glob("[!.]*/")):
            with suppress(DataError) if skip_damaged else nullcontext():
                stored = self._read(storage.load, _Explained, folder / "explanation.zip")
                values = self._read(storage.load_table, folder / "values.parquet")
                found[stored.model, stored.method] = replace(stored.explanation, values=values)
        return found

    def add_explanation(self, model: str, method: str, explanation: Explanation) -> None:
        self._check_unchanged()
        with writing_folder(self.folder / "explanations" / safe_name(f"{model}-{method}")) as folder:
            storage.save_table(explanation.values, folder / "values.parquet")
            rest = replace(explanation, values=pd.DataFrame())
            storage.save(_Explained(model, method, rest), folder / "explanation.zip")
            self._check_unchanged()

    def _check_unchanged(self) -> None:
        if self._read_manifest()["id"] != self.id:
            raise DataError(f"Another run has taken the place of {self.folder}. Try again.")
