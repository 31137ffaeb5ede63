"""Score `ensemble` beside a tuned XGBoost on the same folds, and write the table of docs/benchmarks.md.

python -m benchmarks.accuracy              every row
python -m benchmarks.accuracy 'busan-*'    the rows whose names match; the others keep their last figures
"""

import fnmatch
import json
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.job import data, scotland
from benchmarks.table import replace_section
from kgml.analysis.fitting import Trial, carry_out
from kgml.analysis.problem import Problem, Task
from kgml.kg.projection import Projection
from kgml.models.trees import XGBoost
from kgml.study.prepare import prepare
from kgml.study.settings import Study
from kgml.study.training import splitters, write_run

RESULTS = Path(__file__).with_name("accuracy.json")
# Once tuned, the peer is grown more slowly and for longer than by default.
PATIENT = {"learning_rate": 0.04, "rounds": 2000}
LUCAS_CRS = (
    "+proj=lcc +lat_0=39.6666666666667 +lon_0=-82.5 +lat_1=41.7 +lat_2=40.4333333333333 "
    "+x_0=600000 +y_0=0 +ellps=GRS80"
)


def _hedonic(name: str) -> dict[str, Any]:
    return {"cube": data() / "korea" / "hedonic" / name, "measure": "Property Prices", "transform": "logged"}


def _zones() -> dict[str, Any]:
    cube = "http://statistics.gov.scot/data/house-sales-prices"
    return {"cube": cube, "source": scotland(), "transform": "log"}


def _houses() -> dict[str, Any]:
    cube = data() / "lucas-county" / "houses.csv.gz"
    return {"cube": cube, "crs": LUCAS_CRS, "measure": "price", "drop": "avalue", "transform": "log"}


# The options of `kgml.train` for each dataset.
DATA: dict[str, Callable[[], dict[str, Any]]] = {
    "Scotland 2015": _zones,
    "Busan": lambda: _hedonic("busan_2019.csv.gz"),
    "Daejeon": lambda: _hedonic("daejeon_2019_en.xlsx"),
    "Lucas County": _houses,
    "Georgia": lambda: {"cube": "example:georgia"},
    "US income": lambda: {"cube": "example:us-income", "transform": "log"},
}


@dataclass(frozen=True)
class Row:
    data: str
    split: str
    goal: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    remark: str = ""


ROWS = {
    "scotland-random": Row("Scotland 2015", "random", 0.81),
    "scotland-above-mean": Row("Scotland 2015", "random", 0.88, {"task": "above-mean"}, "; accuracy"),
    "scotland-councils": Row("Scotland 2015", "grouped", 0.70, {"group": "council"}, " by council"),
    "scotland-blocks": Row("Scotland 2015", "blocks"),
    "busan-sites": Row("Busan", "grouped", 0.92, remark=" by site"),
    "busan-random": Row("Busan", "random", 0.979),
    "daejeon-sites": Row("Daejeon", "grouped", remark=" by site"),
    "daejeon-random": Row("Daejeon", "random"),
    "lucas-sites": Row("Lucas County", "grouped", remark=" by site"),
    "lucas-temporal": Row("Lucas County", "temporal"),
    "georgia-random": Row("Georgia", "random"),
    "income-temporal": Row("US income", "temporal"),
}


def tuned_peer(study: Study, projection: Projection) -> dict[str, Any]:
    """What `--tune` chooses for XGBoost in the first fold. Other folds test on those labels, to its favour."""
    problem = Problem(
        projection.graph, projection.target, Task.of(projection.target, study.task, study.transform)
    )
    splitter = splitters(study, problem)[0]
    fold = splitter.folds()[0]
    (outcome,) = carry_out(problem, [Trial("xgboost", XGBoost(), fold, tune_on=splitter.inner(fold))], study)
    return outcome.trial.model.model_dump(include=set(XGBoost.search)) | PATIENT


def measure(row: Row) -> dict[str, Any]:
    options = {**DATA[row.data](), **row.options, "split": row.split, "model": ["ensemble", "xgboost"]}
    study = Study.parse(options)
    projection = prepare(study)
    peer = tuned_peer(study, projection)
    with tempfile.TemporaryDirectory() as folder:
        run = write_run(Study.parse(options | {"set": {"xgboost": peer}}), projection, Path(folder))
        scores, task = run.scores, run.task
    lead = scores[(scores["metric"] == task.lead_metric) & (scores["scale"] == task.scale)]
    coverage = scores["value"][(scores["metric"] == "coverage") & (scores["model"] == "ensemble")]
    return lead.set_index("model")["value"].round(5).to_dict() | {
        "coverage": next(iter(coverage.round(4)), None),
        "xgboost settings": peer,
    }


def line(name: str, result: Mapping[str, Any]) -> str:
    row, ours, theirs, coverage = ROWS[name], result["ensemble"], result["xgboost"], result["coverage"]
    goal = "" if row.goal is None else f"{row.goal:g}"
    if row.goal is not None and (ours < row.goal or ours <= theirs):
        goal += ": **missed**"
    covered = "" if coverage is None else f"{coverage:.1%}"
    return f"| {row.data} (`{name}`) | {row.split}{row.remark} | {ours:.4f} | {theirs:.4f} | {goal} | {covered} |"


def main(patterns: list[str]) -> None:
    names = [name for name in ROWS if any(fnmatch.fnmatch(name, pattern) for pattern in patterns or ["*"])]
    if not names:
        sys.exit(f"No row matches. The rows are {', '.join(ROWS)}.")
    head = ["| Data | Split | `ensemble` | Tuned XGBoost | Target | 90% intervals cover |", "|---" * 6 + "|"]
    for name in names:
        result = measure(ROWS[name])
        print(line(name, result), flush=True)
        results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | {name: result}
        results = {known: results[known] for known in ROWS if known in results}
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
        replace_section("accuracy", "\n".join([*head, *(line(*item) for item in results.items())]))


if __name__ == "__main__":
    main(sys.argv[1:])
