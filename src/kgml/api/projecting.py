"""Turn a cube into an attributed graph."""

import os
from pathlib import Path
from typing import Any

from kgml.base.errors import unknown
from kgml.kg.export import GRAPH_SUFFIXES, suffix_among, write_graph
from kgml.kg.projection import Projection, Selection
from kgml.kg.vocabulary import DEFAULT_BASE
from kgml.kg.writer import Names
from kgml.loaders.reading import Reading
from kgml.study.prepare import projection_for


def project(
    cube: Any = None, *, output: str | os.PathLike[str] | None = None, base: str | None = None, **options: Any
) -> Projection:
    """The graph that `train` would learn on, with its target and the account of how both were chosen.

    The keywords are the flags of `kgml project`. `output` is a GraphML, GeoPackage, GeoParquet, GeoJSON or
    RDF file, and `base` begins the IRIs that RDF needs minted.
    """
    known = [*Reading.model_fields, *Selection.model_fields]
    for key in options.keys() - set(known):
        raise unknown("setting", key, known)
    base = Names(base or DEFAULT_BASE).base
    if output is not None:
        suffix_among(Path(output), GRAPH_SUFFIXES)
    chosen = {key: options.pop(key) for key in Selection.model_fields if key in options}
    projection = projection_for(Reading.parse({"cube": cube, **options}), Selection.parse(chosen))
    if output is not None:
        write_graph(projection, Path(output), base)
    return projection
