"""The main job as users call it: whole processes, imports included."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.job import Clock, Job, command, scotland

PRICES = "http://statistics.gov.scot/data/house-sales-prices"
_WITH_KGML = """
import sys, kgml
cube, source, folder, results = sys.argv[1:]
run = kgml.train(cube, source=source, transform="log", model="graphsage", output=folder)
kgml.explain(run)
kgml.publish(run, results)
print(run.leaderboard()["r2"].item())
"""


def _train(run: Path, *flags: str) -> dict:
    return json.loads(command("train", "--cube", PRICES, "--source", scotland(), "-o", run, "--json", *flags))


def _r2(result: dict, model: str) -> float:
    return next(s["value"] for s in result["scores"] if (s["model"], s["metric"]) == (model, "r2"))


def show_help(_: Path, clock: Clock) -> bool:
    with clock():
        return "train" in command("--help")


def train_example(folder: Path, clock: Clock) -> None:
    with clock():
        command("train", "--cube", "example:georgia", "-o", folder / "run")


def train_scotland(folder: Path, clock: Clock) -> float:
    with clock():
        return _r2(_train(folder / "run"), "ensemble")


def explain_ensemble(folder: Path, clock: Clock) -> None:
    with clock():
        command("explain", folder / "run", "--model", "ensemble")


def explained_run(folder: Path) -> None:
    _train(folder / "run", "--transform", "log")
    command("explain", folder / "run")


def publish(folder: Path, clock: Clock) -> None:
    with clock():
        command("publish", folder / "run", "-o", folder / "results.ttl")


def whole_process(folder: Path, clock: Clock) -> float:
    with clock():
        result = _train(folder / "run", "--transform", "log", "--model", "graphsage")
        command("explain", folder / "run")
        command("publish", folder / "run", "-o", folder / "results.ttl")
    return _r2(result, "graphsage")


def one_process(folder: Path, clock: Clock) -> float:
    with clock():
        call = [sys.executable, "-c", _WITH_KGML, PRICES, scotland(), folder / "run", folder / "results.ttl"]
        return float(subprocess.run(call, check=True, stdout=subprocess.PIPE).stdout)


def _script(parser: str):  # noqa: ANN202
    def run(folder: Path, clock: Clock) -> float:
        call = [sys.executable, "-m", "benchmarks.glued", parser, scotland(), folder / f"{parser}.nt"]
        with clock():
            return float(subprocess.run(call, check=True, stdout=subprocess.PIPE).stdout)

    return run


def _source(_: Path) -> None:
    scotland()


def _as_good(ours: float, theirs: float) -> bool:
    return ours > theirs - 0.02


JOBS = [
    Job("help", "`kgml --help`", show_help, limit_s=0.3),
    Job("train-example", "`kgml train` on `example:georgia`", train_example),
    Job(
        "train-scotland", "`kgml train` on Scotland, five models", train_scotland, prepare=_source, limit_s=60
    ),
    Job(
        "explain-ensemble",
        "`kgml explain` of `ensemble`, 6,976 zones",
        explain_ensemble,
        prepare=lambda folder: _train(folder / "run", "--transform", "log", "--model", "ensemble") and None,
        limit_s=120,
    ),
    Job(
        "publish",
        "`kgml publish` of Scotland, four models explained",
        publish,
        prepare=explained_run,
        limit_s=5,
    ),
    Job(
        "whole-process",
        "Scotland from dump to published attributions, GraphSAGE, as one script",
        one_process,
        {"pyoxigraph + libpysal + PyG": _script("pyoxigraph")},
        _source,
        agree=_as_good,
    ),
    Job("whole-process-cli", "The same as three commands", whole_process, prepare=_source),
    Job(
        "long-whole-process",
        "The same script, against rdflib",
        one_process,
        {"rdflib + libpysal + PyG": _script("rdflib")},
        _source,
        {"rdflib + libpysal + PyG": 5},
        agree=_as_good,
    ),
]
