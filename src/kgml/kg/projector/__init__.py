"""The projector: from cubes and places to a graph, a target, and an account of every choice."""

from kgml.kg.projector.extending import extend
from kgml.kg.projector.projecting import project

__all__ = ["extend", "project"]
