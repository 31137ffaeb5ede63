"""The shipped studies, each as one whole process, from raw files to figures and RDF."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.job import Clock, Job, command, data, scotland

STUDIES = Path(__file__).parents[2] / "studies"


def _run(study: Path, folder: Path, clock: Clock, *flags: object) -> None:
    # A study goes on from what it has finished, so nothing may be left from the last time.
    shutil.rmtree(output := folder / "output", ignore_errors=True)
    with clock():
        command("run", study, "-o", output, *flags)


def real(name: str, folder: Path, clock: Clock) -> None:
    dump = ["--file", f"dump={scotland()}"] if name == "scotland" else []
    _run(STUDIES / f"{name}.toml", folder, clock, "--data", data(), *dump)


def make_synthetic(folder: Path) -> None:
    from benchmarks.synthetic import write_sales, write_surroundings

    write_sales(folder)
    write_surroundings(folder)


def synthetic(folder: Path, clock: Clock) -> None:
    text = (STUDIES / "busan.toml").read_text("utf-8").replace('title = "', 'title = "SYNTHETIC SALES: ')
    (folder / "study.toml").write_text(text, "utf-8")
    _run(folder / "study.toml", folder, clock)


JOBS = [
    *(
        Job(f"long-study-{name}", f"`kgml run studies/{name}.toml`", partial(real, name), limit_s=900)
        for name in ("scotland", "busan", "education")
    ),
    Job(
        "long-study-synthetic",
        "The Busan study on 217,598 synthetic sales over 15 years, to fit in 6 GB",
        synthetic,
        prepare=make_synthetic,
        limit_s=1800,
    ),
]
