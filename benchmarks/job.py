"""What a benchmark job is. Each module of `benchmarks.jobs` lists its own in `JOBS`."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

WORK = Path(os.environ.get("KGML_BENCH_WORK") or Path(__file__).parent / ".work")


@dataclass
class Clock:
    """`with clock():` times the work itself. `times` scales up a peer that was run on a part of the job."""

    seconds: float = 0.0
    extrapolated: bool = False
    steps: dict[str, float] = field(default_factory=dict)
    """The seconds of each named part."""

    @contextmanager
    def __call__(self, times: float = 1.0, step: str = "") -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += (taken := (time.perf_counter() - start) * times)
        self.steps |= {step: round(taken, 3)} if step else {}
        self.extrapolated |= times != 1.0


# Runs in a process of its own with an empty cache, on the job's input folder. Returns its answer as JSON values.
Contender = Callable[[Path, Clock], Any]


def close(ours: Any, theirs: Any) -> bool:
    import numpy as np

    return np.shape(ours) == np.shape(theirs) and bool(np.allclose(ours, theirs, rtol=1e-6))


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    kgml: Contender
    peers: Mapping[str, Contender] = field(default_factory=dict)
    prepare: Callable[[Path], None] | None = None
    """Fills the input folder, once and untimed."""
    goals: Mapping[str, float] = field(default_factory=dict)
    """By peer, how many times as fast kgml should be. Default: 2."""
    limit_s: float | None = None
    """The goal of a job that has no peer."""
    agree: Callable[[Any, Any], bool] = close
    requires: tuple[str, ...] = ()
    """Peers to install with pip, apart from kgml's environment."""


def data() -> Path:
    return Path(os.environ["KGML_TEST_DATA"]).resolve()


def scotland(suffix: str = "nt", first: int = 2015, last: int = 2015) -> Path:
    """The Scottish tables as RDF, made on first use."""
    path = WORK / f"scotland-{first}-{last}.{suffix}"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        tool = data().parent / "tools" / "scotland_rdf.py"
        subprocess.run([sys.executable, tool, partial, "--years", str(first), str(last)], check=True)
        partial.rename(path)
    return path


def command(*arguments: object) -> str:
    """Run the kgml command line, and return its standard output."""
    call = [sys.executable, "-m", "kgml", *map(str, arguments)]
    return subprocess.run(call, check=True, stdout=subprocess.PIPE, text=True).stdout
