"""Each layer against PyTorch Geometric's, with the same weights, on one-way edges with islands."""

import numpy as np
import pytest
import torch
from scipy import sparse
from torch_geometric import nn as pyg

from kgml.models.gnn import layers
from kgml.models.gnn.links import Links, Messages, crop
from kgml.models.gnn.members import GAT, GCN, ChebNet, GraphSAGE
from kgml.models.gnn.training import Adam, dropping

SIZE = 40


def edges(weighted=False):
    random = np.random.default_rng(0)
    dense = (random.random((SIZE, SIZE)) < 0.1) * (random.uniform(0.5, 2, (SIZE, SIZE)) if weighted else 1.0)
    np.fill_diagonal(dense, 0)
    dense[:2] = dense[:, -2:] = dense[:, 0] = 0
    return sparse.csr_array(dense)


def gcn(inputs, outputs, random):
    ours, theirs = layers.Convolution(inputs, outputs, random), pyg.GCNConv(inputs, outputs)
    return GCN(), ours, theirs, {"lin.weight": ours.dense.weight.T, "bias": ours.dense.bias}


def sage(inputs, outputs, random):
    ours = layers.Sage(inputs, outputs, random)
    weights = {
        "lin_l.weight": ours.neighbours.T,
        "lin_l.bias": ours.own.bias,
        "lin_r.weight": ours.own.weight.T,
    }
    return GraphSAGE(), ours, pyg.SAGEConv(inputs, outputs), weights


def chebyshev(inputs, outputs, random):
    ours = layers.Chebyshev(inputs, outputs, random, 4)
    weights = {f"lins.{k}.weight": weight.T for k, weight in enumerate([ours.own.weight, *ours.further])}
    return ChebNet(), ours, pyg.ChebConv(inputs, outputs, 4), weights | {"bias": ours.own.bias}


def attention(inputs, outputs, random):
    ours = layers.Attention(inputs, outputs, random, 3)
    weights = {"att_src": ours.as_source[None], "att_dst": ours.as_focal[None], "bias": ours.dense.bias}
    return GAT(), ours, pyg.GATConv(inputs, outputs, 3), weights | {"lin.weight": ours.dense.weight.T}


@pytest.mark.parametrize("outputs", [2, 12])
@pytest.mark.parametrize(
    ("pair", "weighted"),
    [(gcn, False), (gcn, True), (sage, False), (chebyshev, False), (chebyshev, True), (attention, False)],
)
def test_values_and_gradients_equal_pygs(pair, weighted, outputs):
    random, matrix = np.random.default_rng(1), edges(weighted)
    model, ours, theirs, weights = pair(8, outputs, random)
    for weight in ours.parameters():
        weight.data += torch.tensor(random.normal(0, 0.2, weight.shape), dtype=torch.float32)
    theirs.load_state_dict(weights)
    focal, neighbour = matrix.nonzero()
    graph = [torch.tensor(np.stack([neighbour, focal])).long(), torch.tensor(matrix.data).float()][
        : 1 + weighted
    ]
    messages = Messages(model.links(matrix), "cpu")
    x = torch.tensor(random.normal(size=(SIZE, 8)), dtype=torch.float32)

    for _ in range(2):  # The second pass reads the kept aggregation.
        torch.testing.assert_close(ours(x, iter([messages] * 3)), theirs(x, *graph), atol=1e-4, rtol=1e-4)
    x.requires_grad_()
    results = ours(x, iter([messages] * 3)), theirs(x, *graph)
    gradients = [torch.autograd.grad(result.sin().sum(), x)[0] for result in results]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_gated_temporal_layer_is_a_causal_convolution():
    random = np.random.default_rng(0)
    layer = layers.GatedTemporal(4, 5, random, 3)
    x = torch.tensor(random.normal(size=(9, 4)), dtype=torch.float32)
    windows = Links.picking(np.maximum(np.arange(9)[:, None] - np.arange(3), 0))
    kernel = layer.dense.weight.view(3, 4, 10).flip(0).permute(2, 1, 0)
    p, q = torch.conv1d(x.T[None], kernel)[0].T.chunk(2, 1)
    torch.testing.assert_close(layer(x, iter([Messages(windows, "cpu")]))[2:], p * q.sigmoid())


def test_sampling_draws_each_neighbour_equally_often():
    links, random = Links.of(edges()), np.random.default_rng(0)
    draws = [links.sampled(2, random) for _ in range(1000)]
    assert (np.diff(draws[0].start) == np.minimum(np.diff(links.start), 2)).all()
    mean = sum(sparse.csr_array((d.weight, d.source, d.start), (SIZE, SIZE)) for d in draws) / len(draws)
    np.testing.assert_allclose(mean.data, links.averaging().weight, atol=0.035)


def test_a_crop_holds_two_hops_and_no_more():
    matrix = edges()
    _, found = crop((Links.of(matrix),) * 2, np.array([5, SIZE + 9]), SIZE)
    reach = np.linalg.matrix_power(matrix.toarray() + np.eye(SIZE), 2)
    assert sorted(found) == [*np.flatnonzero(reach[5]), *(SIZE + np.flatnonzero(reach[9]))]


def test_adam_is_torchs():
    ours, theirs = torch.arange(5.0), torch.arange(5.0).requires_grad_()
    first, second = Adam([ours], 0.1, 0.01), torch.optim.Adam([theirs], 0.1, weight_decay=0.01)
    for _ in range(5):
        first.step([ours.sin()])
        theirs.grad = theirs.detach().sin()
        second.step()
    torch.testing.assert_close(ours, theirs.detach())


def test_dropout_keeps_the_mean():
    dropped = dropping(0.3, np.random.default_rng(0))(torch.ones(501, 99))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
