"""Every model by name. An entry's traits say which explainers its fitted form supports."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kgml.base.registry import Entry, Registry

if TYPE_CHECKING:
    from kgml.models.base import Model

_LINEAR = ("coefficients", "contributions")
_LOCAL = ("local-coefficients", "contributions")
_TREES = ("contributions",)
_GNN = ("differentiable", "message-passing")


def _entry(path: str, summary: str, traits: tuple[str, ...] = ()) -> Entry:
    return Entry(f"kgml.models.{path}", summary, traits)


MODELS = Registry(
    "model",
    {
        "mean": _entry("baselines:Mean", "The training mean, or each class's share", ("baseline",)),
        "neighbour-mean": _entry("baselines:NeighbourMean", "The mean label of neighbours", ("baseline",)),
        "last-value": _entry(
            "baselines:LastValue", "An area's last value, moved by the trend", ("baseline",)
        ),
        "ols": _entry("linear:Linear", "Least squares; logistic when classifying", _LINEAR),
        "sem": _entry("spatial.error:SpatialError", "Spatial error, by heteroskedastic GMM", _LINEAR),
        "slm": _entry("spatial.lag:SpatialLag", "Spatial lag, by two-stage least squares", _LINEAR),
        "gwr": _entry("spatial.gwr:GWR", "Geographically weighted regression", _LOCAL),
        "mgwr": _entry("spatial.mgwr:MGWR", "GWR with a bandwidth per feature", _LOCAL),
        "random-forest": _entry("trees:RandomForest", "Random forest", _TREES),
        "xgboost": _entry("trees:XGBoost", "Gradient-boosted trees", _TREES),
        "mlp": _entry("gnn.members:MLP", "A network that sees no neighbours", ("differentiable",)),
        "gcn": _entry("gnn.members:GCN", "Graph convolution", _GNN),
        "chebnet": _entry("gnn.members:ChebNet", "Chebyshev graph convolution", _GNN),
        "graphsage": _entry("gnn.members:GraphSAGE", "GraphSAGE with mean aggregation", _GNN),
        "gat": _entry("gnn.members:GAT", "Graph attention", _GNN),
        "stgcn": _entry("gnn.stgcn:STGCN", "Gated temporal and graph convolutions", _GNN),
        "ensemble": _entry("ensemble.model:Ensemble", "kgml's own blend of features, place and time", _TREES),
    },
)


def configured(name: str, settings: Mapping[str, Any] | None = None) -> "Model":
    """The named model with these settings. Unknown keys are refused."""
    return MODELS[name].load().parse(settings or {}, owner=name)
