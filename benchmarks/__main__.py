"""Run the benchmarks, and write docs/benchmarks.md.

python -m benchmarks              every job but those named "long-..."
python -m benchmarks 'gwr-*'      the jobs whose names match; the others keep their last figures
"""

import fnmatch
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.contender import all_jobs
from benchmarks.job import WORK, Job
from benchmarks.table import RESULTS, machine, write_page


def install(requirements: tuple[str, ...]) -> list[str]:
    """Folders that hold each peer, apart from kgml's environment."""
    folders = []
    for requirement in requirements:
        folder = WORK / "peers" / requirement
        if not folder.exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
            subprocess.run([*pip, requirement], check=True)
        folders.append(str(folder))
    return folders


def measure(job: Job, contender: str, inputs: Path) -> dict:
    paths = [] if contender == "kgml" else install(job.requires)
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        environment = os.environ | {"KGML_CACHE": scratch, "PYTHONPATH": os.pathsep.join([".", *paths])}
        report = Path(scratch) / "report.json"
        call = [sys.executable, "-m", "benchmarks.contender", job.name, contender, inputs, report]
        subprocess.run(call, check=True, env=environment)
        return json.loads(report.read_text())


def run(job: Job) -> dict:
    inputs = WORK / "inputs" / job.name
    if not (inputs / ".ready").exists():
        inputs.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            [sys.executable, "-m", "benchmarks.contender", job.name, "prepare", inputs], check=True
        )
        (inputs / ".ready").touch()
    ours = measure(job, "kgml", inputs)
    answer = ours.pop("answer")
    peers = {}
    for name in job.peers:
        theirs = measure(job, name, inputs)
        agrees = bool(job.agree(answer, theirs.pop("answer")))
        peers[name] = theirs | {"agrees": agrees, "goal": job.goals.get(name, 2)}
    return {"title": job.title, "kgml": ours, "peers": peers, "limit_s": job.limit_s, "machine": machine()}


def main(patterns: list[str]) -> int:
    jobs, failed = all_jobs(), 0
    for name, job in jobs.items():
        if not (
            any(fnmatch.fnmatch(name, p) for p in patterns) if patterns else not name.startswith("long-")
        ):
            continue
        try:
            result = run(job)
        except subprocess.CalledProcessError:
            print(f"{name}: failed", flush=True)
            failed = 1
            continue
        print(name, json.dumps({key: result[key] for key in ("kgml", "peers")}), flush=True)
        results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | {name: result}
        RESULTS.write_text(json.dumps({n: results[n] for n in jobs if n in results}, indent=1) + "\n")
    write_page()
    return failed


sys.exit(main(sys.argv[1:]))
