"""Files of format 1, kept as they were written. Every later kgml must open them whole."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kgml
from kgml.study.file import read_study

KEPT = Path(__file__).parent / "fixtures" / "format-1"


@pytest.fixture
def run(tmp_path):
    return kgml.Run(shutil.copytree(KEPT / "run", tmp_path / "run"))


def test_every_stored_fit_predicts_what_it_did(run):
    assert {"mean", "ols", "sem", "gwr", "xgboost", "graphsage", "stgcn", "ensemble"} < set(run.model_names)
    stored = run.predictions.set_index(["model", "node"])["predicted"]
    for model in run.model_names:
        run.model(model)
        for case in run.cases(model):
            expected = stored[model][case.nodes].to_numpy()
            assert case.predict().to_numpy() == pytest.approx(expected, abs=1e-3), model


def test_its_tables_and_explanations_open_and_publish(run, tmp_path):
    assert (run.manifest["format"], len(run.graph), len(run.folds())) == (1, 160, 2)
    assert {"comparisons", "history", "ranking", "summaries"} <= run.tables.keys()
    assert read_study(run.folder / "study.toml").shared == run.study
    assert set(run.explanations) == {("xgboost", "shap"), ("ols", "coefficients"), ("gcn", "gnnexplainer")}
    coefficients = run.explanations["ols", "coefficients"].values.set_index("term")["value"]
    assert coefficients["strong"] == pytest.approx(2, abs=0.3)
    contents = kgml.publish(run, tmp_path / "results.nt").contents
    assert sum(n for cube, n in contents.items() if cube.endswith("predictions")) == len(run.predictions)
    assert "Planted" in kgml.report(run).path.read_text("utf-8")


def test_the_study_file_runs(tmp_path):
    results = kgml.run(KEPT / "study.toml", output=tmp_path / "out")
    figure = results["published"].set_index("figure").loc["coefficient of strong"]
    table = pd.read_csv(KEPT / "planted.csv").assign(one=1.0)
    expected = np.linalg.lstsq(table[["strong", "weak", "one"]], table["price"])[0][0]
    assert (figure["paper"], figure["ours"]) == (2, pytest.approx(expected))
    assert results["indicators"]["feature"].fillna("").tolist() == ["strong", "weak", ""]
