import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics as sk

from kgml.analysis.fitting import prediction_rows
from kgml.analysis.intervals import half_widths
from kgml.analysis.problem import Task
from kgml.analysis.scores import metrics, paired_difference


def test_regression_scores_equal_scikit_learns():
    random = np.random.default_rng(0)
    observed = np.exp(random.normal(12, 0.5, 200))
    predicted = observed * np.exp(random.normal(0, 0.2, 200))
    scores = metrics(pd.DataFrame({"observed": observed, "predicted": predicted}), Task("regression", "log"))
    assert scores["r2", "log"] == pytest.approx(sk.r2_score(np.log(observed), np.log(predicted)))
    assert scores["rmse", "original"] == pytest.approx(sk.root_mean_squared_error(observed, predicted))
    assert scores["mae", "original"] == pytest.approx(sk.mean_absolute_error(observed, predicted))
    assert scores["mdape", "original"] == pytest.approx(100 * np.median(abs(predicted / observed - 1)))
    logged = pd.DataFrame({"observed": np.log(observed), "predicted": np.log(predicted)})
    assert metrics(logged, Task("regression", "logged")) == pytest.approx(scores)


@pytest.mark.parametrize("classes", [("no", "yes"), ("a", "b", "c")])
def test_class_scores_equal_scikit_learns(classes):
    random = np.random.default_rng(1)
    chances = pd.DataFrame(random.dirichlet(np.ones(len(classes)), 60).repeat(5, axis=0), columns=classes)
    actual = pd.Series([random.choice(len(classes), p=row) for row in chances.to_numpy()])
    task = Task("classification", None, classes)
    scores = metrics(prediction_rows(chances, actual, actual, task), task)
    called, binary = chances.to_numpy().argmax(axis=1), len(classes) == 2
    overall = sk.precision_recall_fscore_support(actual, called, average="binary" if binary else "macro")
    assert [scores[name, "class"] for name in ("precision", "recall", "f1")] == pytest.approx(overall[:3])
    auc = sk.roc_auc_score(actual, chances.iloc[:, 1] if binary else chances, multi_class="ovr")
    assert scores["auc", "class"] == pytest.approx(auc)
    assert scores["accuracy", "class"] == pytest.approx(sk.accuracy_score(actual, called))
    assert scores[f"f1:{classes[0]}", "class"] == pytest.approx(sk.f1_score(actual, called, average=None)[0])


def test_a_paired_difference_has_the_cluster_robust_interval():
    random = np.random.default_rng(2)
    observed, site = random.normal(size=300), pd.Series(random.integers(40, size=300))
    first, second = (
        pd.DataFrame({"node": site.index, "fold": site % 5, "observed": observed}).assign(
            predicted=observed + random.normal(0, noise, 40)[site]
        )
        for noise in (0.3, 0.5)
    )
    found = paired_difference(first, second, Task(), site)
    r2 = [sk.r2_score(observed, rows["predicted"]) for rows in (first, second)]
    assert found["difference"] == pytest.approx(r2[0] - r2[1])
    gain = ((second["predicted"] - observed) ** 2 - (first["predicted"] - observed) ** 2) / observed.var()
    fit = sm.OLS(gain.to_numpy(), np.ones(300)).fit(cov_type="cluster", cov_kwds={"groups": site}, use_t=True)
    assert [found["lower"], found["upper"], found["p"]] == pytest.approx([*fit.conf_int()[0], fit.pvalues[0]])


def test_intervals_cover_cheap_and_dear_places_alike():
    random = np.random.default_rng(3)
    predicted = random.uniform(1, 10, 24_000)
    table = pd.DataFrame({"predicted": predicted, "observed": predicted * random.normal(1, 0.1, 24_000)})
    new = table[4000:]
    inside = (new["observed"] - new["predicted"]).abs() <= half_widths(table[:4000], new["predicted"])
    for part in (new["predicted"] < 4, new["predicted"] > 7):
        assert inside[part].mean() == pytest.approx(0.9, abs=0.025)


def test_too_few_errors_give_no_interval():
    table = pd.DataFrame({"predicted": np.zeros(9), "observed": np.arange(9.0)})
    assert half_widths(table, np.zeros(1)) == pytest.approx([8])
    assert np.isnan(half_widths(table[:8], np.zeros(1))).all()
