"""The Scottish report, with every model explained: writing it, and opening it."""

from pathlib import Path

from benchmarks.job import Clock, Job
from benchmarks.jobs.pipeline import explained_run

MOST_MB = 10


def write(folder: Path, clock: Clock) -> None:
    from kgml.publish.report import write_report

    with clock():
        path = write_report(folder / "run")
    size = path.stat().st_size / 1e6
    print(f"report.html: {size:.1f} MB")
    if size >= MOST_MB:
        raise SystemExit(f"The report should be under {MOST_MB} MB.")


def open_and_search(folder: Path, clock: Clock) -> None:
    from benchmarks.browser import READY, chromium
    from kgml.publish.report import write_report

    path = write_report(folder / "run")
    with chromium() as browser:
        page = browser.new_context(offline=True).new_page()
        with clock():
            page.goto(path.as_uri())
            page.wait_for_selector(READY)
            page.fill("#search", "S01006552")
            page.press("#search", "Enter")
            page.wait_for_selector(f"{READY} .bars svg")


JOBS = [
    Job("report-write", f"Writing Scotland's report, under {MOST_MB} MB", write, prepare=explained_run),
    Job(
        "report-open",
        "Opening it in Chromium, until a zone is found and explained",
        open_and_search,
        prepare=explained_run,
        limit_s=3,
    ),
]
