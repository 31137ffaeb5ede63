"""Every explainer by name, best first. It suits a model that has any one of its traits, or any model if none."""

from kgml.base.registry import Entry, Registry
from kgml.models.registry import MODELS


def _entry(path: str, summary: str, *traits: str) -> Entry:
    return Entry(f"kgml.explain.{path}", summary, traits)


EXPLAINERS = Registry(
    "explainer",
    {
        "gradient-input": _entry("gradients:GradientInput", "Own-node derivative x input", "differentiable"),
        "shap": _entry("shapley:Shap", "Shapley values: exact for trees and linear models, else sampled"),
        "integrated-gradients": _entry(
            "gradients:IntegratedGradients", "Gradients along the path from an average node", "differentiable"
        ),
        "gnnexplainer": _entry("masks:GNNExplainer", "Feature and edge masks", "message-passing"),
        "coefficients": _entry(
            "coefficients:Coefficients", "With standard errors", "coefficients", "local-coefficients"
        ),
        "surrogate": _entry("surrogate:Surrogate", "A linear or logistic imitation, with its fidelity"),
        "permutation": _entry("permutation:Permutation", "Held-out loss when a feature is shuffled"),
        "ale": _entry("ale:EffectCurves", "Accumulated local effects: a curve per feature"),
    },
)


def suited(model: str) -> list[str]:
    """The explainers that work with a model, best first."""
    traits = set(MODELS[model].traits)
    return [name for name in EXPLAINERS if not (wanted := EXPLAINERS[name].traits) or traits & set(wanted)]
