"""Small jobs, each with a way to see what it has written."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx

import kgml
from tests.faults.processes import succeed

TRAIN = "train --cube homes.csv --measure rent --model ols --folds 2 --jobs 1 -o out/run"
SALES = "lon,lat,price,rooms\n" + "".join(f"{n % 9}.5,{n % 7}.5,{900 + n},{n % 4}\n" for n in range(400))


def run_state(folder="out/run"):
    """Everything in a run, read as its users read it."""
    run = kgml.Run(folder)
    for fold in (*run.folds(), run.final_fold):
        run.fitted("ols", fold)
    assert "drivers" in run.tables
    explained = {key: found.values.to_csv() for key, found in run.explanations.items()}
    return run.id, run.graph.features.to_csv(), run.scores.to_csv(), run.predictions.to_csv(), explained


def graph_state(server):
    """The size of each graph that says that it is whole."""
    query = """SELECT ?digest (COUNT(*) AS ?n) { GRAPH ?g { ?g <urn:kgml:def:digest> ?digest . ?s ?p ?o } }
        GROUP BY ?digest ORDER BY ?digest"""
    return httpx.post(server.query, data={"query": query}, headers={"Accept": "text/csv"}).text


@dataclass(frozen=True)
class Job:
    line: str
    state: Callable[[], object]
    before: tuple[str, ...]
    """The commands that leave an earlier, different result in its place."""
    reset: Callable[[], object] = lambda: None

    def prepare(self):
        Path("sales.csv").write_text(SALES)
        for line in self.before:
            succeed(*line.split())
        Path("out").mkdir(exist_ok=True)
        shutil.copytree("out", "before")

    def again(self, *, cold=True):
        """Back to the earlier result."""
        shutil.rmtree("out")
        if cold:
            shutil.rmtree("cache", ignore_errors=True)
        shutil.copytree("before", "out")
        self.reset()


def job(name, server=None):
    def writing(line, output, *before):
        earlier = tuple(f"{one} -o out/{output}" if "-o " not in one else one for one in before)
        return Job(f"{line} -o out/{output}", Path("out", output).read_bytes, earlier)

    earlier = "pull rents.ttl --period 2014"
    match name:
        case "pull":
            return writing("pull rents.ttl", "rents.csv", earlier)
        case "pull from a server":
            return writing(f"pull rents --source {server.query}", "rents.ttl", earlier)
        case "ingest":
            return writing("ingest sales.csv rents.ttl", "all.nt.gz", "ingest rents.ttl")
        case "train":
            return Job(TRAIN, run_state, (f"{TRAIN} --seed 1",))
        case "explain":
            line = "explain out/run --jobs 1"
            return Job(line, run_state, (TRAIN, f"{line} --node S01000001"))
        case "publish":
            return writing("publish out/run", "results.ttl", TRAIN, "ingest rents.ttl")
        case "publish to a server":
            line = f"publish out/run --to {server.store}"
            before = (TRAIN, line, "explain out/run --jobs 1 --node S01000001")
            saved = []

            def reset():
                if not saved:
                    saved.append(httpx.get(server.store, headers={"Accept": "application/n-quads"}).content)
                quads = {"Content-Type": "application/n-quads"}
                httpx.put(server.store, content=saved[0], headers=quads).raise_for_status()

            return Job(line, lambda: graph_state(server).splitlines()[1:], before, reset)
    raise KeyError(name)


def leftovers():
    return [*Path().rglob(".kgml-*"), *Path("tmp").iterdir()]
