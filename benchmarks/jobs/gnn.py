"""Networks and their explainers, beside PyTorch Geometric. Imports and the graph are outside every clock."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.job import Clock, Job, command, data, scotland

PRICES = "http://statistics.gov.scot/data/house-sales-prices"
SALES, SITES = 217_598, 4_000
# The two papers' networks, for a fixed number of epochs.
SCOTTISH = {"dropout": 0, "decay": 0, "epochs": 300, "patience": 0, "finish": False}
BUSAN = {"dropout": 0.3, "rate": 0.005, "decay": 1e-4, "epochs": 250, "patience": 0}


def store(folder: Path, reading: dict, transform: Any = "log", **selection: str) -> None:
    from kgml.analysis.problem import Problem, Task
    from kgml.base import storage
    from kgml.kg.projection import Selection
    from kgml.loaders.reading import Reading
    from kgml.study.prepare import projection_for

    projection = projection_for(Reading.parse(reading), Selection.parse(selection))
    task = Task.of(projection.target, transform=transform)
    storage.save(Problem(projection.graph, projection.target, task), folder / "problem.zip")


def zones(folder: Path) -> None:
    store(folder, {"cube": PRICES, "source": scotland()})


def panel(folder: Path) -> None:
    store(folder, {"cube": PRICES, "source": scotland("nt", 2004, 2022)}, period="2004..2022")


def busan(folder: Path) -> None:
    path = data() / "korea" / "hedonic" / "busan_2019.csv.gz"
    store(folder, {"cube": path}, "logged", measure="Property Prices")


def synthetic(folder: Path, part: int = 1) -> None:
    from benchmarks.synthetic import write_sales

    sales, locations = write_sales(folder, SALES // part, SITES // part)
    store(folder, {"cube": sales, "locations": locations})


def opened(folder: Path, split: Any = None) -> tuple[Any, Any]:
    """The problem and its splitter."""
    import kgml.models.gnn.members  # noqa: F401
    from kgml.analysis.problem import Problem
    from kgml.analysis.splits import DEFAULT_SPLIT, Splitter
    from kgml.base import storage

    problem = storage.load(Problem, folder / "problem.zip")
    split = split or DEFAULT_SPLIT[problem.graph.kind]
    return problem, Splitter(problem.graph, problem.target.notna().to_numpy(), split)


def first_view(folder: Path) -> Any:
    problem, splitter = opened(folder, "random")
    return problem.view(splitter.folds()[0])


def context() -> Any:
    import torch

    from kgml.models.base import Context

    return Context(threads=torch.get_num_threads())


def fit(name: str, settings: dict, view: Any) -> Any:
    from kgml.models.registry import configured

    return configured(name, settings).fit(view.training_graph, view.labels, context())


def r2(observed: Any, predicted: Any) -> float:
    return float(1 - ((observed - predicted) ** 2).mean() / observed.var(ddof=0))


def train(name: str, settings: dict, folder: Path, clock: Clock) -> float:
    """With no validation pass, as for the peer. Scaling and the prediction are on this clock only."""
    view = first_view(folder)
    view = replace(view, labels=replace(view.labels, validation=view.labels.validation[:0]))
    with clock():
        predicted = fit(name, settings, view).predict(view.graph, view.observed.index)
    return r2(view.observed, predicted["value"])


def edge_index(graph: Any) -> Any:
    import torch

    weights = graph.topology.weights.tocoo()
    return torch.stack([torch.tensor(weights.col), torch.tensor(weights.row)]).long()


def pyg_network(name: str, inputs: int, outputs: int = 1, dropout: float = 0.0) -> Any:
    import torch
    from torch_geometric import nn

    if name == "gat":
        first, activation, second = nn.GATConv(inputs, 32, 4), torch.nn.ELU(), nn.GATConv(128, outputs)
    else:
        layers = {"gcn": partial(nn.GCNConv, cached=True), "chebnet": partial(nn.ChebConv, K=2)}
        layer = layers.get(name, nn.SAGEConv)
        first, activation, second = layer(inputs, 32), torch.nn.ReLU(), layer(32, outputs)
    passing = "x, edge_index -> x"
    return nn.Sequential(
        "x, edge_index", [(first, passing), activation, torch.nn.Dropout(dropout), (second, passing)]
    )


def pyg_train(name: str, settings: dict, epochs: int, folder: Path, clock: Clock) -> float | None:
    """On the same inputs, with no validation pass. Sales are linked by the paper's literal rule."""
    import pandas as pd
    import torch

    from kgml.kg.edges import EdgeRule, link_points
    from kgml.models.gnn.inputs import Scaler

    view = first_view(folder)
    graph, labels = view.graph, view.labels.train
    if graph.kind == "records":
        rule = EdgeRule("knn")
        graph = replace(
            graph, rule=rule, edges=link_points(pd.DataFrame(graph.xy, graph.index, ["x", "y"]), rule)
        )
    x = torch.tensor(Scaler.fit(graph.features.loc[labels.index], "robust")(graph.features))
    y = torch.tensor(((labels - labels.mean()) / labels.std()).to_numpy(), dtype=torch.float32)
    edges, rows = edge_index(graph), torch.tensor(graph.index.get_indexer(labels.index))
    torch.manual_seed(0)
    network = pyg_network(name, x.shape[1], dropout=settings["dropout"])
    optimiser = torch.optim.Adam(
        network.parameters(), settings.get("rate", 0.01), weight_decay=settings["decay"]
    )
    with clock(times=settings["epochs"] / epochs):
        for _ in range(epochs):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(x, edges)[rows, 0], y).backward()
            optimiser.step()
    if epochs < settings["epochs"]:
        return None
    with torch.no_grad():
        predicted = network.eval()(x, edges)[graph.index.get_indexer(view.observed.index), 0].numpy()
    return r2(view.observed, predicted * labels.std() + labels.mean())


def six_fits(name: str, folder: Path, clock: Clock) -> dict[str, float]:
    """Five folds and the final fit, at the defaults. The answer is pooled R², beside a panel's baselines'."""
    import pandas as pd

    problem, splitter = opened(folder)
    views = [problem.view(fold) for fold in splitter.folds()]

    def score(model: str, **settings: int) -> float:
        parts = [fit(model, settings, view).predict(view.graph, view.observed.index) for view in views]
        return r2(pd.concat(view.observed for view in views), pd.concat(parts)["value"])

    with clock():
        scores = {name: score(name)}
        fit(name, {}, problem.view(splitter.final()))
    if problem.graph.kind == "panel":
        scores |= {"last value": score("last-value"), "three-year mean": score("last-value", window=3)}
    print("Pooled R² of log price:", scores)
    return scores


def above_mean(folder: Path, clock: Clock) -> float:
    import pandas as pd

    with clock():
        options = ["--task", "above-mean", "--model", "graphsage", "-o", folder / "run"]
        command("train", "--cube", PRICES, "--source", scotland(), *options)
    accuracy = pd.read_csv(folder / "run" / "scores.csv").query("metric == 'accuracy'")["value"].item()
    print("Pooled accuracy:", accuracy)
    return accuracy


def explained(explainer: Any, name: str, settings: dict, folder: Path, clock: Clock) -> tuple[Any, Any]:
    from kgml.explain.base import Case

    view = first_view(folder)
    case = Case(fit(name, settings, view), view.graph, view.graph.index, view.labels, view.observed, "value")
    with clock():
        return explainer.explain(case, context()), view.graph.index


def gradient_input(name: str, folder: Path, clock: Clock) -> int:
    from kgml.explain.gradients import GradientInput

    return len(explained(GradientInput(), name, {"epochs": 20}, folder, clock)[0].values)


def some(nodes: Any) -> Any:
    return nodes[:: len(nodes) // 40]


def masks(seeds: int, folder: Path, clock: Clock) -> list[float]:
    from kgml.explain.masks import GNNExplainer

    explanation, nodes = explained(GNNExplainer(seeds=seeds), "graphsage", {}, folder, clock)
    values = explanation.values.set_index(["node", "feature"])["value"]
    return values.loc[some(nodes)].sort_index().tolist()


def pyg_twin(fitted: Any) -> Any:
    """A fitted graphsage as PyG's layers with the same weights."""
    import torch
    from torch_geometric.nn import SAGEConv

    twin = pyg_network("graphsage", len(fitted.scaler.average), len(fitted.outputs))
    names = {"lin_l.weight": "neighbours", "lin_l.bias": "own.bias", "lin_r.weight": "own.weight"}
    for depth, layer in enumerate(module for module in twin.modules() if isinstance(module, SAGEConv)):
        weights = {theirs: fitted.weights[f"body.layers.{depth}.{ours}"].T for theirs, ours in names.items()}
        layer.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    return twin.eval().requires_grad_(False)


def pyg_masks(twin: Any, fitted: Any, graph: Any, nodes: Any, seed: int) -> tuple[Any, Any]:
    """PyG's masks on each node's two-hop crop: on its own inputs, and on the edges."""
    import pandas as pd
    import torch
    from torch_geometric.explain import Explainer, GNNExplainer
    from torch_geometric.utils import k_hop_subgraph

    mode = "multiclass_classification" if len(fitted.outputs) > 1 else "regression"
    config = {"mode": mode, "task_level": "node", "return_type": "raw"}
    explainer = Explainer(twin, GNNExplainer(), "model", config, "attributes", "object")
    x, links = torch.tensor(fitted.scaler(graph.features)), edge_index(graph)
    features, edges = {}, {}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        for node in nodes:
            kept, inner, centre, _ = k_hop_subgraph(graph.index.get_loc(node), 2, links, True, len(x))
            found = explainer(x[kept], inner, index=centre)
            features[node] = pd.Series(found.node_mask[centre[0]].numpy(), fitted.scaler.encoder.features)
            edges[node] = pd.Series(
                found.edge_mask.numpy(), [graph.index[end] for end in kept[inner.flip(0)].numpy()]
            )
    return pd.concat(features), pd.concat(edges)


def peer_masks(folder: Path, clock: Clock) -> list[list[float]]:
    """The masks from two seeds."""
    view = first_view(folder)
    fitted, nodes = fit("graphsage", {}, view), some(view.graph.index)
    twin = pyg_twin(fitted)
    with clock(times=len(view.graph) / len(nodes) / 2):
        runs = [pyg_masks(twin, fitted, view.graph, nodes, seed)[0] for seed in (0, 1)]
    return [run.groupby(level=[0, 1]).mean().tolist() for run in runs]


def as_well_as_itself(ours: list[float], theirs: list[list[float]]) -> bool:
    import numpy as np

    correlation = np.corrcoef([ours, *theirs])
    print(f"Correlation with PyG {correlation[0, 1]:.3f}; of PyG with itself {correlation[1, 2]:.3f}")
    return bool(correlation[0, 1] > correlation[1, 2] - 0.03)


def no_worse(ours: float, theirs: float | None) -> bool:
    """Within the difference that a seed makes. A peer that ran only a few epochs has no score."""
    print(f"Held-out R²: {ours:.3f}; PyG: {theirs}")
    return theirs is None or ours > theirs - 0.03


JOBS = [
    *(
        Job(
            f"train-{name}",
            f"Train `{name}` on Scotland, 300 epochs",
            partial(train, name, SCOTTISH),
            {"PyG": partial(pyg_train, name, SCOTTISH, SCOTTISH["epochs"])},
            zones,
            {"PyG": 2.5},
            agree=no_worse,
        )
        for name in ("graphsage", "gcn", "chebnet")
    ),
    Job(
        "graphsage-scotland",
        "Six fits of `graphsage` on Scotland",
        partial(six_fits, "graphsage"),
        prepare=zones,
        limit_s=20,
    ),
    Job(
        "graphsage-above-mean",
        "`kgml train --model graphsage --task above-mean` on Scotland, cold",
        above_mean,
        prepare=lambda _: scotland() and None,
        limit_s=60,
    ),
    Job(
        "graphsage-busan",
        "Six fits of `graphsage` on 30,896 sales",
        partial(six_fits, "graphsage"),
        prepare=busan,
        limit_s=60,
    ),
    Job(
        "gat-sales",
        "Train `gat` on 217,598 synthetic sales at 4,000 sites, 250 epochs (no score is compared)",
        partial(train, "gat", BUSAN),
        {"PyG on the literal graph": partial(pyg_train, "gat", BUSAN, 2)},
        synthetic,
        {"PyG on the literal graph": 10},
        agree=no_worse,
    ),
    Job(
        "long-gat-score",
        "The same on a twentieth of the sales and sites, with held-out scores compared",
        partial(train, "gat", BUSAN),
        {"PyG on the literal graph": partial(pyg_train, "gat", BUSAN, BUSAN["epochs"])},
        partial(synthetic, part=20),
        agree=lambda ours, theirs: no_worse(ours, theirs) and ours >= theirs,
    ),
    Job(
        "long-stgcn", "Six fits of `stgcn` on Scotland, 2004-2022", partial(six_fits, "stgcn"), prepare=panel
    ),
    Job(
        "gnnexplainer",
        "`gnnexplainer` on 6,976 zones, one seed",
        partial(masks, 1),
        {"PyG on crops": peer_masks},
        zones,
        {"PyG on crops": 25},
        agree=as_well_as_itself,
    ),
    Job(
        "gnnexplainer-default",
        "The same with three seeds, the default",
        partial(masks, 3),
        prepare=zones,
        limit_s=90,
    ),
    Job(
        "gradient-input",
        "`gradient-input` of `gat` on 217,598 synthetic sales",
        partial(gradient_input, "gat"),
        prepare=synthetic,
        limit_s=60,
    ),
]
