import geopandas as gpd
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from kgml.base.errors import DataError, UsageError
from kgml.kg.graph import GeoGraph
from kgml.models.planted import planted

GRAPH, TARGET = planted(sites=30)


def assert_same_edges(other):
    columns = ["focal", "neighbour", "distance", "weight"]
    pd.testing.assert_frame_equal(other.edges[columns], GRAPH.edges[columns])


def test_in_pyg_the_focal_node_receives():
    from torch_geometric.nn import SimpleConv

    weights = GRAPH.topology.weights
    assert (weights != weights.T).nnz
    data = GRAPH.to_pyg(TARGET)
    strong = data.x[:, [data.feature_names.index("strong")]]
    assert SimpleConv()(strong, data.edge_index).ravel().numpy() == pytest.approx(
        weights @ GRAPH.features["strong"], abs=1e-5
    )
    assert data.y.numpy() == pytest.approx(TARGET.to_numpy(), abs=1e-5)
    back = GeoGraph.from_pyg(data)
    assert_same_edges(back)
    assert back.features["group=b"].tolist() == (GRAPH.features["group"] == "b").tolist()


def test_a_bare_pyg_graph_keeps_its_order():
    import torch
    from torch_geometric.data import Data

    graph = GeoGraph.from_pyg(Data(x=torch.arange(12.0), edge_index=torch.tensor([[11], [2]])))
    assert graph.features.iloc[:, 0].tolist() == list(range(12))
    assert graph.topology.weights[2, 11] == 1


def test_panels_repeat_the_edges_and_records_hang_on_their_sites():
    panel = planted("panel", sites=20)[0]
    source, target = panel.to_pyg().edge_index.numpy()
    assert set(zip(target, source, strict=True)) == set(zip(*panel.topology.weights.nonzero(), strict=True))
    records, price = planted("records", sites=20)
    data = records.to_pyg(price, scaled=True)
    assert (data.num_nodes, data.num_edges) == (80 + 20, 2 * 80 + len(records.edges))
    assert data.labelled.tolist() == (~data.is_site).tolist()
    assert records.to_networkx().number_of_edges() == data.num_edges
    assert records.to_libpysal().n == 20


def test_a_dgl_layer_trains_on_it():
    dgl = pytest.importorskip("dgl")
    import torch

    graph, target = planted(sites=100)
    converted = graph.to_dgl(target, scaled=True)
    assert converted.in_degrees().tolist() == [5] * 100
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layer = dgl.nn.SAGEConv(converted.ndata["x"].shape[1], 1, "mean")
    optimiser = torch.optim.Adam(layer.parameters(), 0.1)
    for _ in range(100):
        optimiser.zero_grad()
        loss = (layer(converted, converted.ndata["x"]).ravel() - converted.ndata["y"]).square().mean()
        loss.backward()
        optimiser.step()
    assert loss.item() < 0.4 * target.var()


def test_networkx_both_ways():
    converted = GRAPH.to_networkx(TARGET)
    assert {degree for _, degree in converted.in_degree} == {5}
    back = GeoGraph.from_networkx(converted)
    assert_same_edges(back)
    pd.testing.assert_frame_equal(back.features, GRAPH.features)
    assert len(GeoGraph.from_networkx(nx.path_graph(4)).edges) == 6


def test_libpysal_both_ways():
    from libpysal.graph import Graph

    frame = GRAPH.to_geopandas().to_crs(GRAPH.crs)
    theirs = Graph.build_knn(frame, k=5)
    assert set(GRAPH.to_libpysal().adjacency.index) == set(theirs.adjacency.index)
    assert_same_edges(GeoGraph.from_libpysal(theirs, frame))
    assert len(GeoGraph.from_libpysal(theirs.to_W()).edges) == 150
    with pytest.raises(DataError, match="same ids"):
        GeoGraph.from_libpysal(theirs, frame.iloc[1:])


def test_geopandas_both_ways_without_the_target():
    frame = GRAPH.to_geopandas(TARGET)
    back = GeoGraph.from_geopandas(frame.to_crs(GRAPH.crs), edges="nearest:5")
    assert (back.crs, back.xy) == (GRAPH.crs, pytest.approx(GRAPH.xy))
    assert_same_edges(back)
    pd.testing.assert_frame_equal(back.features, GRAPH.features)
    assert back.column("district").tolist() == GRAPH.column("district").tolist()
    mercator = GeoGraph.from_geopandas(frame.to_crs(3857), edges="nearest:5")
    assert np.allclose(mercator.edges["distance"], GRAPH.edges["distance"], rtol=1e-3)
    with pytest.raises(UsageError, match="no CRS"):
        GeoGraph.from_geopandas(gpd.GeoDataFrame(geometry=gpd.points_from_xy([0], [0])))
