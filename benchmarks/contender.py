"""One contender of one job, in a process of its own."""

import json
import pkgutil
import resource
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import jobs
from benchmarks.job import Clock, Job


def all_jobs() -> dict[str, Job]:
    modules = (
        import_module(f"{jobs.__name__}.{found.name}") for found in pkgutil.iter_modules(jobs.__path__)
    )
    return {job.name: job for module in modules for job in getattr(module, "JOBS", ())}


def main(name: str, contender: str, inputs: str, report: str = "") -> None:
    job, clock = all_jobs()[name], Clock()
    if contender == "prepare":
        if job.prepare:
            job.prepare(Path(inputs))
        return
    answer = {"kgml": job.kgml, **job.peers}[contender](Path(inputs), clock)
    peak_kb = max(
        resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    measured = {
        "seconds": round(clock.seconds, 4),
        "peak_mb": peak_kb // 1024,
        "extrapolated": clock.extrapolated,
    } | ({"steps": clock.steps} if clock.steps else {})
    Path(report).write_text(json.dumps(measured | {"answer": answer}, default=lambda value: value.tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
