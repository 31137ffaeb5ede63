"""The manual's examples run, and its generated table is current."""

import re
import shlex
from pathlib import Path

import pytest

import kgml
from kgml.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Pages whose examples need nothing but kgml's own.
SELF_CONTAINED = [
    "README.md",
    "training.md",
    "explaining.md",
    "publishing.md",
    "report.md",
    "ensemble.md",
    "networks.md",
    "architecture.md",
    "tutorial.md",
]
EXAMPLE = re.compile(r"^    (kgml [^\n]*)$|^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def offline(command):
    return not re.search(r"kgml serve|--to |scotland\.nt", command)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    from kgml.explain.registry import EXPLAINERS
    from kgml.models.registry import MODELS

    monkeypatch.chdir(tmp_path)
    for registry in (MODELS, EXPLAINERS):
        monkeypatch.setattr(registry, "_members", dict(registry._members))


def succeed(cli, command):
    done = cli(*shlex.split(command, comments=True)[1:])
    assert done.code == 0, f"{command}\n{done.err}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name in SELF_CONTAINED], ids=lambda page: page.name
)
def test_examples_run(page, cli, scratch):
    examples, names = EXAMPLE.findall(page.read_text("utf-8")), {"__name__": __name__}
    assert examples
    for command, python in examples:
        if python:
            exec(python, names)
        elif offline(command):
            succeed(cli, command)


def test_each_commands_help_has_an_example_that_runs(cli, scratch):
    succeed(cli, "kgml train --cube example:us-income --period 2000..2009 --model last-value -o income")
    examples = {
        c.name: re.search(r"Example: (kgml .*)", c.callback.__doc__)[1] for c in app.registered_commands
    }
    for name in dict.fromkeys(["train", "publish", *examples]):
        assert examples[name].startswith(f"kgml {name} ")
        if offline(examples[name]):
            succeed(cli, examples[name])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_table_of_models_is_the_registrys():
    table = kgml.models()
    rows = "\n".join(f"| `{row.model}` | {row.summary} | {row.explainers} |" for row in table.itertuples())
    assert rows in (ROOT / "docs" / "models.md").read_text("utf-8"), f"Put this in docs/models.md:\n{rows}"
