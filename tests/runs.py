"""Runs on planted graphs, with no source behind them."""

import numpy as np

from kgml.kg.indicator import Indicator
from kgml.kg.projection import Projection
from kgml.models.planted import planted
from kgml.study.settings import Study
from kgml.study.training import write_run


def planted_run(folder, kind="areas", sites=200, alter=lambda target: target, **options):
    """One node in eleven has no target. `options` are the flags of train."""
    graph, target = planted(kind, sites)
    target = alter(target.mask(np.arange(len(target)) % 11 == 0))
    folder.mkdir(exist_ok=True)
    return write_run(Study.parse(options), Projection(graph, target, Indicator("Planted")), folder)
