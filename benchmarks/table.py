"""The speed table of docs/benchmarks.md, from the stored results."""

import json
import os
import platform
import re
from pathlib import Path

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def machine() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GB, Python {platform.python_version()}"


def _time(seconds: float) -> str:
    return f"{seconds:,.0f}" if seconds >= 100 else f"{seconds:.3g}"


def _cost(measured: dict) -> str:
    return (
        f"{_time(measured['seconds'])} s{'*' if measured['extrapolated'] else ''}, {measured['peak_mb']:,} MB"
    )


def _rows(name: str, result: dict) -> list[str]:
    ours, limit = result["kgml"], result["limit_s"]
    first = f"| {result['title']} (`{name}`) | {_cost(ours)} "
    lines = []
    if limit or not result["peers"]:
        goal = f"under {limit:g} s{'' if ours['seconds'] < limit else ': **missed**'}" if limit else ""
        lines.append(f"| | | | {goal} |")
    for peer, theirs in result["peers"].items():
        ratio = theirs["seconds"] / ours["seconds"]
        verdict = "" if ratio >= theirs["goal"] else ": **missed**"
        verdict += "" if theirs["agrees"] else "; **answers differ**"
        lines.append(f"| {peer} | {_cost(theirs)} | {ratio:,.1f}x | {theirs['goal']:g}x{verdict} |")
    return [(first if number == 0 else "| | ") + line for number, line in enumerate(lines)]


def _by_step(results: list[dict]) -> str:
    """A row for each command, and a column for each job."""
    measured = [result["kgml"] for result in results]
    rows = [["Seconds", *(result["title"] for result in results)], ["---"] * (len(results) + 1)]
    for step in dict.fromkeys(step for one in measured for step in one["steps"]):
        rows.append(
            [f"`{step}`", *(_time(one["steps"][step]) if step in one["steps"] else "" for one in measured)]
        )
    rows.append(["Peak MB", *(f"{one['peak_mb']:,}" for one in measured)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def replace_section(name: str, text: str) -> None:
    """Put `text` between the page's two comments of this name."""
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    PAGE.write_text(
        marked.sub(lambda match: f"{match[1]}{text}\n{match[2]}", PAGE.read_text("utf-8")), "utf-8"
    )


def write_page() -> None:
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    machines = sorted({result["machine"] for result in results.values()})
    head = [f"Machine: {'; '.join(machines)}.", "", "| Job | kgml | Peer | Its cost | Ratio | Goal |"]
    stepped = {name: result for name, result in results.items() if "steps" in result["kgml"]}
    rows = [row for name, result in results.items() if name not in stepped for row in _rows(name, result)]
    replace_section("commands", _by_step(list(stepped.values())))
    replace_section("speed", "\n".join([*head, "|---|---|---|---|---|---|", *rows]))
