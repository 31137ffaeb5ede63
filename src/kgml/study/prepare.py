"""From a study's sources to its graph."""

from dataclasses import replace

from kgml.analysis.regimes import regimes
from kgml.base.errors import UsageError
from kgml.base.memory import require_memory
from kgml.base.progress import Note, tell
from kgml.kg.projection import Projection, Selection
from kgml.kg.projector import project
from kgml.loaders.reading import Reading
from kgml.loaders.sources import open_sources
from kgml.study.settings import Study

# The features themselves, and one fit of the leanest of the default models.
_BYTES_A_VALUE = 45


def projection_for(reading: Reading, selection: Selection, past_only: bool = False) -> Projection:
    """Open the sources and project the cube. An example supplies the choices that were not given."""
    opened = open_sources(reading)
    chosen = Selection.parse({**opened.defaults, **selection.model_dump(exclude_unset=True)})
    return project(opened.source, opened.target(), chosen, past_only=past_only)


def prepare(study: Study) -> Projection:
    """The study's projection. With --regimes, its nodes have the column "regime"."""
    if study.regimes and study.by:
        raise UsageError("Give --regimes or --by, not both.")
    projection = projection_for(study.part(Reading), study.part(Selection), "temporal" in study.split)
    nodes, features = projection.graph.features.shape
    require_memory(
        "Training",
        _BYTES_A_VALUE * nodes * features,
        f"{nodes:,} nodes with {features:,} features",
        "use fewer features (--features, --drop), fewer periods (--period) or larger areas (--level)",
    )
    if not study.regimes:
        return projection
    graph = projection.graph
    regime = regimes(graph, study.regimes, study.regime_count, study.seed)
    sizes = ", ".join(
        f"{name} has {count:,} nodes" for name, count in regime.value_counts(sort=False).items()
    )
    note = Note("regimes", f"K-means on {', '.join(study.regimes)}: {sizes}.", "--regime-count")
    tell(note)
    graph = replace(graph, nodes=graph.nodes.assign(regime=regime))
    return replace(projection, graph=graph, account=(*projection.account, note))
