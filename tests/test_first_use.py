"""What a newcomer meets: pricing flats, failures as JSON, completion, and notebooks."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import kgml
from kgml.base.progress import Note, listening, step, tell
from kgml.commands.notebook import watched


def test_flats_are_priced_with_the_locations_of_the_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    n = np.arange(66)
    lots = pd.DataFrame({"시군구": "부산광역시 중구 가동", "번지": n % 12 + 1})
    lots[:12].assign(경도=129 + n[:12] / 100, 위도=35.1 + n[:12] % 5 / 100).to_csv("lots.csv", index=False)
    flats = lots.assign(전용면적=40 + n * 7 % 61, 계약년월=202303, 계약일=n % 28 + 1, 층=n % 9 + 1)
    flats["거래금액"] = 400 * flats["전용면적"] + n * 997 % 3000
    flats[:60].to_csv("old.csv", index=False)
    flats[60:].to_csv("new.csv", index=False)
    flats[60:].assign(거래금액="").to_csv("unpriced.csv", index=False)
    (tmp_path / "other.csv").write_text("region,jobs\nA1,5\nB2,7\n")
    sources = ("--source", "old.csv", "--source", "other.csv", "--locations", "lots.csv")
    assert "kgml predict run --source FILE" in cli("train", *sources, "--model", "ols").out

    priced, blind = (
        pd.DataFrame(cli("predict", "run", "--source", name, "--json").json).set_index("area").sort_index()
        for name in ("new.csv", "unpriced.csv")
    )
    truth = flats[60:].set_index("전용면적")["거래금액"] * 10_000
    assert priced["observed"].to_dict() == truth.to_dict()
    assert priced["predicted"].to_dict() == pytest.approx(truth.to_dict(), rel=0.15)
    assert blind["observed"].isna().all()
    assert blind["predicted"].equals(priced["predicted"])


@pytest.mark.parametrize(
    "command", ["inspect", "pull", "validate", "predict", "explain", "report", "publish", "run", "models"]
)
def test_a_failure_is_one_json_value_too(cli, command):
    failed = cli(command, "nowhere.csv", "--json")
    assert failed.code > 0
    assert failed.err == f"Error: {failed.json['error']}\n"


@pytest.mark.parametrize(
    ("line", "offered"),
    [("pre", ["predict"]), ("train --split b", ["blocks"]), ("train --model xg", ["xgboost"])],
)
def test_bash_completes_commands_and_values(cli, monkeypatch, line, offered):
    monkeypatch.setenv("_KGML_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"kgml {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    assert cli().out.split() == offered


@pytest.fixture
def drawn(monkeypatch):
    """The HTML of each output that a notebook would show."""
    pages = []

    def display(bundle, **_):
        pages.append(bundle["text/html"])
        return SimpleNamespace(update=display)

    for name in ("ipykernel", "IPython", "IPython.display"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(display=display, get_ipython=object))
    return pages


def test_a_notebook_shows_bars_then_only_the_notes(drawn):
    def verb():
        with step("Reading <b>", 4):
            tell(Note("left out", "<script>"), Note("left out", "<script>"))

    watched(verb)()
    assert '<progress max="4" value="0"></progress> Reading &lt;b&gt;' in drawn[0]
    assert (drawn[-1].count("&lt;script&gt;"), drawn[-1].count("<progress")) == (1, 0)
    assert kgml.train.__wrapped__.__name__ == "train"
    drawn.clear()
    with listening(None):
        watched(verb)()
    assert drawn == []
