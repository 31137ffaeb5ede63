import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from kgml.base.errors import UsageError
from kgml.kg.edges import EdgeRule, link_points
from kgml.models.base import VALUE, Context, Labels
from kgml.models.gnn.inputs import Scaler
from kgml.models.planted import planted
from kgml.models.registry import configured

GRAPH, TARGET = planted(sites=300)
TEST = TARGET.index[:60]
LABELS = Labels(TARGET.iloc[120:], TARGET.iloc[60:120])


def fit(name="graphsage", graph=GRAPH, labels=LABELS, seed=0, **settings):
    return configured(name, settings).fit(graph, labels, Context(seed))


def r2(fitted, graph, observed):
    return 1 - ((fitted.predict(graph, observed.index)[VALUE] - observed) ** 2).mean() / observed.var()


def test_early_stopping_keeps_the_best_epoch():
    fitted = fit(patience=5)
    history, best = fitted.history, fitted.summary()["best epoch"]
    assert len(history) == best + 5 == history["validation_loss"].argmin() + 6
    error = fitted.predict(GRAPH, LABELS.validation.index)[VALUE] - LABELS.validation
    assert (error**2).mean() == pytest.approx(history["validation_loss"].min(), rel=1e-4)


def test_no_patience_runs_every_epoch():
    summary = fit(patience=0, epochs=70).summary()
    assert summary["epochs"] == summary["best epoch"] == 70


def test_stops_early_with_no_validation_given():
    fitted = fit(labels=Labels(LABELS.known, TARGET.iloc[:0]), patience=3)
    assert len(fitted.history) < 400
    assert fitted.history["validation_loss"].notna().all()


def test_the_scottish_papers_settings():
    above = (TARGET.mean() < TARGET).astype(int)
    labels = Labels(above.iloc[120:], above.iloc[60:120], ("below", "above"))
    paper = {"dropout": 0, "decay": 0, "patience": 20, "monitor": "accuracy", "scaling": "unit"}
    fitted = fit(labels=labels, samples="20,10", inductive=True, **paper)
    assert fitted.settings.samples == (20, 10)
    assert fitted.summary()["best epoch"] == fitted.history["validation_accuracy"].argmax() + 1
    assert ((fitted.predict(GRAPH, TEST)["above"] > 0.5) == above[TEST]).mean() > 0.7
    inputs = fitted.scaler(GRAPH.features.loc[labels.train.index])
    np.testing.assert_allclose([inputs.min(0), inputs.max(0) - 1], 0, atol=1e-6)
    assert "classifying" in configured("gcn", {"monitor": "accuracy"}).refusal(GRAPH, classifying=False)


def test_sampling_binds_only_below_the_degree():
    losses = [fit(epochs=5, samples=samples).history["train_loss"] for samples in ((), (5, 5), (2, 2))]
    assert losses[0].equals(losses[1])
    assert not np.allclose(losses[0], losses[2])


@pytest.mark.parametrize("inductive", [False, True])
def test_inductive_training_reads_no_other_node(inductive):
    features = GRAPH.features.copy()
    features.loc[TEST, "strong"] = 9.0
    graphs = GRAPH, GRAPH.with_features(features)
    first, second = (fit(graph=graph, epochs=5, inductive=inductive).history for graph in graphs)
    assert first["train_loss"].equals(second["train_loss"]) == inductive


def test_one_huge_value_does_not_flatten_a_feature():
    features = GRAPH.features.copy()
    features.loc[[LABELS.train.index[0], TEST[0]], "strong"] = 1e7
    graph, observed = GRAPH.with_features(features), TARGET[TEST[1:]]
    assert (
        r2(fit("mlp", graph), graph, observed)
        > 0.4
        > r2(fit("mlp", graph, scaling="standard"), graph, observed)
    )


def test_inputs_are_standardised_after_taming():
    features = pd.DataFrame(
        {"skewed": np.random.default_rng(0).lognormal(0, 2, 500), "flag": [0.0] * 499 + [1]}
    )
    inputs = Scaler.fit(features, "robust")(features)
    np.testing.assert_allclose([inputs.mean(0), inputs.std(0) - 1], 0, atol=1e-4)
    assert inputs[:, 0].max() < 6


def test_gaps_do_not_blow_up_a_feature():
    features = pd.DataFrame({"rare": np.append(np.random.default_rng(0).normal(size=100), [np.nan] * 900)})
    assert Scaler.fit(features, "robust")(features)[:100].std() == pytest.approx(1, abs=1e-4)


def test_sales_differ_within_a_site_and_may_be_vertices_themselves():
    graph, target = planted("records", sites=100)
    labels, rule = Labels(target.iloc[160:], target.iloc[80:160]), EdgeRule("knn", k=4)
    edges = link_points(pd.DataFrame(graph.xy, graph.index, ["x", "y"]), rule)
    for sales, vertices in ((graph, 100), (replace(graph, edges=edges, rule=rule), 400)):
        fitted = fit("gat", sales, labels, units=8, epochs=80)
        assert len(fitted.layout(sales).vertices) == vertices
        assert r2(fitted, sales, target.iloc[:80]) > 0.7


def test_the_unit_of_edge_weights_changes_nothing():
    fitted = fit("gcn", epochs=5)
    lighter = replace(GRAPH, edges=GRAPH.edges.assign(weight=0.001))
    np.testing.assert_allclose(fitted.predict(lighter, TEST), fitted.predict(GRAPH, TEST), atol=1e-5)


def test_leaves_torch_as_it_was_and_crosses_processes():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        fitted = configured("gat", {"epochs": 3}).fit(GRAPH, LABELS, Context(threads=threads + 1))
    predicted = pickle.loads(pickle.dumps(fitted)).predict(GRAPH, TEST)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads
    assert not predicted.equals(fit("gat", seed=1, epochs=3).predict(GRAPH, TEST))


def test_divergence_names_the_rate():
    with pytest.raises(UsageError, match="rate below"):
        fit(rate=1e30)


def test_built_in_networks_import_neither_pyg_nor_the_compiler():
    script = """
import sys
from kgml.models.base import Context, Labels
from kgml.models.gnn.members import GAT
from kgml.models.planted import planted
graph, target = planted(sites=30)
GAT(epochs=2).fit(graph, Labels(target[5:], target[:5]), Context()).predict(graph, graph.index)
assert not {"torch_geometric", "torch._dynamo"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
