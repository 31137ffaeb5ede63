"""A run as layers for a GIS."""

from pathlib import Path

import geopandas as gpd

from kgml.kg.export import write_frame
from kgml.run import Run


def write_layers(run: Run, path: Path) -> dict[str, int]:
    """A row per node with the best model's results. A GeoPackage has a further layer for each other model."""
    explanations = run.explanations

    def layer(model: str) -> gpd.GeoDataFrame:
        table = run.to_geopandas(model)
        if len(run.task.classes) <= 2:
            table["residual"] = table["observed"] - table["predicted"]
        for (explained, method), explanation in explanations.items():
            if explained == model and explanation.local:
                values = explanation.values
                wide = values.pivot(
                    index="node", columns="term" if "term" in values else "feature", values="value"
                )
                table = table.join(wide.add_prefix(f"{method}: "))
        return table.reset_index(names="node")

    others = [name for name in run.model_names if name != run.best and path.suffix.lower() == ".gpkg"]
    best = layer(run.best)
    write_frame(best, path, {name: layer(name) for name in others})
    return {name: len(best) for name in (run.best, *others)}
