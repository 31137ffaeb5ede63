import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import kgml
from kgml.api import steps, studies
from kgml.base.errors import UsageError
from kgml.base.files import locked
from kgml.study.choosing import inflated

STUDY = """\
title = "Flats"
cube = "{flats}"
model = "ols"
folds = 3

[files.flats]
find = ["**/flats*.csv"]
get = "Ask the council."

[runs.first]
ablate = { drop = "size" }
publish = true

[runs.second]
model = "mean"

[published.first]
ols = { r2 = 0.5, "r2 without size" = 0.1, unknown = 3 }
"""


def flats(seed=0, count=90):
    random = np.random.default_rng(seed)
    columns = {name: random.uniform(1, 2, count) for name in ("longitude", "latitude", "size", "floor")}
    table = pd.DataFrame(columns)
    return table.assign(price=10 * table["size"] + table["floor"] + random.normal(0, 1, count))


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flats().to_csv("flats.csv", index=False)
    (tmp_path / "s.toml").write_text(STUDY)
    return tmp_path


@pytest.fixture
def trained(monkeypatch):
    """The name of each run that a study trains."""
    names = []

    def train(output, **options):
        names.append(output.name)
        return kgml.train(output=output, **options)

    monkeypatch.setattr(studies, "train", train)
    return names


def test_a_runs_own_study_gives_the_same_numbers_from_anywhere(here, cli, monkeypatch):
    (here / "flats").mkdir()  # The cube's name, and no part of the study.
    flags = (
        "--model ols,xgboost --set xgboost.rounds=9 --split blocks --folds 3 --seed 4 --per size --drop floor"
    )
    assert cli("train", "--source", "flats.csv", "--cube", "flats", *flags.split(), "-o", "run").code == 0
    monkeypatch.chdir(here / "flats")
    done = cli("run", "../run/study.toml", "-o", "again", "--json")
    assert done.code == 0, done.err
    first, again = kgml.Run(here / "run"), kgml.Run(done.json["run"])
    pd.testing.assert_frame_equal(again.predictions, first.predictions, check_exact=True)
    assert again.manifest["models"] == first.manifest["models"]

    shutil.move(here / "flats.csv", "flats.csv")
    assert "--data DIR" in cli("run", "../run").err
    assert kgml.run("../run", data=".", output="moved").id == first.id


def test_published_figures_stand_beside_ours(here, cli):
    done = cli("run", "s.toml", "--json")
    assert done.code == 0, done.err
    run = kgml.Run(done.json["runs"]["first"])
    rows = run.predictions
    r2 = 1 - ((rows["observed"] - rows["predicted"]) ** 2).mean() / rows["observed"].var(ddof=0)
    table = pd.read_csv("s-results/published.csv").set_index("figure")
    assert table.loc["r2", ["paper", "ours"]].tolist() == pytest.approx([0.5, r2])
    assert table.loc["r2 without size", "ours"] < 0.1
    assert np.isnan(table.loc["unknown", "ours"])
    assert "flats: flats.csv" in (here / "s-results/summary.txt").read_text()
    assert len(kgml.pull("predictions", source="s-results/published/first.ttl")) == len(rows)


def test_an_interrupted_study_goes_on_and_redoes_only_what_changed(here, trained, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(steps, "publish", interrupt)
        kgml.run("s.toml", output="out")
    ablation = here / "out/runs/first/tables/ablation.parquet"
    written = ablation.stat().st_mtime_ns
    first = kgml.run("s.toml", output="out")
    assert (trained, ablation.stat().st_mtime_ns) == (["first", "second"], written)

    (here / "out/published/first.ttl").unlink()
    (here / "out/notes.txt").write_text("mine")
    (here / "s.toml").write_text(STUDY.replace('ablate = { drop = "size" }', ""))
    kgml.run("s.toml", output="out")
    assert (len(trained), ablation.exists(), (here / "out/published/first.ttl").exists()) == (2, False, True)

    flats(seed=1).to_csv("flats.csv", index=False)
    assert kgml.run("s.toml", output="out", only="first").runs["first"].id != first.runs["first"].id
    assert (trained[2:], (here / "out/notes.txt").read_text()) == (["first"], "mine")


def test_seeds_and_files_can_be_given_beside_the_study(here, cli):
    flats(count=60).to_csv("other.csv", index=False)
    done = cli("run", "s.toml", "--file", "flats=other.csv", "--seeds", 2, "--only", "second", "--json")
    run = kgml.Run(done.json["runs"]["second"])
    assert (list(done.json["runs"]), len(run.graph), "sd_seeds" in run.scores) == (["second"], 60, True)


FAULTS = [
    ("folds = 3", "fold = 3", 'no setting "fold". Did you mean: folds'),
    ("folds = 3", 'folds = "three"', "folds: Input should be a valid integer"),
    ("folds = 3", "format = 2", "needs a newer kgml"),
    ("folds = 3", 'edges = "queen"', "edges: "),
    ("folds = 3", "max_vif = 0.5", "max_vif: "),
    ("folds = 3", 'scheduler = "tcp://127.0.0.1:1"', "scheduler is no part of a study"),
    ("folds = 3", 'output = "../x"', "output is no part of a study"),
    ('model = "mean"', 'model = "os:system"', 'runs.second: model: There is no model "os:system"'),
    ('model = "mean"', "set.ols.depth = 1", 'runs.second: set: There is no setting "ols.depth"'),
    ('model = "mean"', 'title = "x"', "runs.second.title belongs at the top"),
    ('model = "mean"', 'cube = "{houses}"', 'runs.second: There is no entry in [files] called "houses"'),
    ('model = "mean"', 'boundaries = "none.gpkg"', "runs.second: boundaries: There is no file"),
    ('model = "mean"', 'explain = { method = "gnnexplainer" }', "explain: gnnexplainer cannot explain ols"),
    ('model = "mean"', "explain = { set = { shap.order = 2 } }", 'no setting "set.shap.order"'),
    ('model = "mean"', 'ablate = { model = "gat" }', 'ablate: There is no model in this run called "gat"'),
    ('model = "mean"', 'ablate = { scheduler = "x" }', "ablate.scheduler is no part of a study"),
    ('model = "mean"', "disparity = true", "disparity: Name the column"),
    ('model = "mean"', 'diagnose = "yes"', "diagnose should be true, false"),
    ('model = "mean"', 'publish = { to = "http://127.0.0.1:1/" }', 'no setting "publish.to"'),
    ('model = "mean"', 'publish = { format = "ttl/../../x" }', "publish.format: "),
    ('model = "mean"', 'report = { format = "gif" }', 'report: There is no format "gif"'),
    ("[runs.second]", '[runs."../x"]', "A run's name is a folder's"),
    ("[runs.second]", "[runs.FIRST]", 'Two would be called "first"'),
    ("**/flats*.csv", "../*.csv", "files.flats.find: "),
    ("**/flats*.csv", "houses.csv", "flats: nothing matches houses.csv. Ask the council."),
    ("r2 = 0.5", 'r2 = "high"', "published.first.ols.r2: "),
    ("[published.first]", "[published.frist]", 'published: There is no run "frist". Did you mean: first'),
    ('"Flats"', "“Flats”", "curly quotes"),
    ("title", "```toml\ntitle", "Markdown fence"),
    ('"Flats"', "Flats", 'Text goes in "quotes"'),
    ("folds = 3", "folds\xa0= 3", "no-break space"),
    ('"{flats}"', r'"C:\Users\flats.csv"', "a backslash starts an escape"),
    ('"{flats}"', r'"data\flats.csv"', "cube: 'data\\x0clats.csv' holds a control character"),
]


@pytest.mark.parametrize(("old", "new", "message"), FAULTS, ids=[fault[1] for fault in FAULTS])
def test_a_fault_is_named_before_any_work(here, cli, old, new, message):
    (here / "s.toml").write_text(STUDY.replace(old, new), "utf-8")
    before = files_in(here)
    done = cli("run", "s.toml")
    assert (done.code, files_in(here)) == (2, before)
    assert message in done.err


def test_a_study_as_windows_saves_it(here):
    (here / "자료").mkdir()
    shutil.move("flats.csv", "자료")
    text = "# 아파트\r\ncube = '자료\\flats.csv'\r\nmodel = 'mean'\r\n"
    (here / "s.toml").write_bytes(text.encode("utf-8-sig"))
    assert len(kgml.run("s.toml").graph) == 90
    for encoding in ("cp949", "utf-16"):
        (here / "s.toml").write_bytes(text.encode(encoding))
        with pytest.raises(UsageError, match="Save it again as UTF-8"):
            kgml.run("s.toml")


def test_a_folder_of_other_files_is_left_alone(here):
    (here / "mine").mkdir()
    (here / "mine/results.csv").write_text("mine")
    with pytest.raises(UsageError, match="no study wrote it"):
        kgml.run("s.toml", output="mine")
    assert (here / "mine/results.csv").read_text() == "mine"


def test_two_commands_cannot_share_a_folder(here):
    with locked(here / "out/study"), ThreadPoolExecutor(1) as other:
        second = other.submit(kgml.run, "s.toml", output="out")
        assert "Another command is writing" in str(second.exception())


def test_a_ledger_cannot_have_files_outside_its_folder_removed(here):
    (here / "out").mkdir()
    names = ["../flats.csv", str(here / "s.toml")]
    (here / "out/study.json").write_text(json.dumps({"tables": {"files": names}}))
    kgml.run("s.toml", output="out", only="second")
    assert (here / "flats.csv").exists()
    assert (here / "s.toml").exists()
    (here / "out/published").symlink_to(here)
    with pytest.raises(UsageError, match="is a link"):
        kgml.run("s.toml", output="out")


@pytest.mark.parametrize("title", ["", 'title = "Wards"\n'])
def test_unmatched_areas_are_listed_nowhere_but_in_the_output(here, title):
    wards = flats(count=40).assign(ward=[f"W{n}" for n in range(40)])
    wards[["ward", "size", "price"]].to_csv("wards.csv", index=False)
    wards[["ward", "longitude", "latitude"]].replace("W3", "X3").to_csv("shapes.csv", index=False)
    text = 'cube = "wards.csv"\nmeasure = "price"\nboundaries = "shapes.csv"\nmodel = "mean"\n'
    (here / "s.toml").write_text(title + text)
    before = files_in(here)
    kgml.run("s.toml", output="out")
    assert {p: time for p, time in files_in(here).items() if not p.is_relative_to(here / "out")} == before
    assert (here / "out/shapes-aliases.csv").exists() == bool(title)


def test_vif_screening_agrees_with_statsmodels():
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "c"])
    table["sum"] = table["a"] + table["b"] + random.normal(0, 0.1, 200)
    expected = variance_inflation_factor(table.assign(one=1.0).to_numpy(), 3)
    assert inflated(table, 10) == {"sum": pytest.approx(expected)}
    assert list(inflated(table, 10, spared=["sum"])) in (["a"], ["b"])


def test_a_logged_target_is_divided_inside_its_logarithm(here):
    table = flats()
    table.assign(price=np.log(table["price"])).to_csv("logged.csv", index=False)
    run = kgml.train("logged.csv", transform="logged", per="size", model="mean", output="run")
    assert sorted(run.projection.target) == pytest.approx(sorted(np.log(table["price"] / table["size"])))


def test_a_studys_output_is_no_source(here):
    kgml.run("s.toml", output="out", only="first")
    assert len(kgml.cubes(source=".")) == 1
