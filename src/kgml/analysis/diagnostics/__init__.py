"""What the data look like before a model is chosen: moments, collinearity and spatial dependence."""

from kgml.analysis.diagnostics.moran import moran_i

# The group that stands for all nodes.
WHOLE = "(all)"

__all__ = ["WHOLE", "moran_i"]
