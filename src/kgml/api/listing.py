"""What is registered."""

from typing import TYPE_CHECKING

from kgml.explain.registry import EXPLAINERS, suited
from kgml.models.registry import MODELS

if TYPE_CHECKING:
    import pandas as pd


def models(name: str | None = None) -> "pd.DataFrame":
    """Every model with the explainers that suit it; or the settings of the model or explainer `name`."""
    import pandas as pd

    if name is None:
        rows = [(model, MODELS[model].summary, ", ".join(suited(model))) for model in MODELS]
        return pd.DataFrame(rows, columns=["model", "summary", "explainers"])
    kind = (EXPLAINERS if name in EXPLAINERS else MODELS)[name].load()
    search = getattr(kind, "search", {})
    settings = [
        (
            f"{name}.{key}",
            str(field.get_default(call_default_factory=True)),
            ", ".join(map(str, search.get(key, ()))),
        )
        for key, field in kind.model_fields.items()
    ]
    return pd.DataFrame(settings, columns=["setting", "default", "tuned over"])
