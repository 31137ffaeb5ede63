"""What the data look like before a model is chosen: moments, collinearity and spatial dependence."""

from kgml.analysis.diagnostics.moran import moran_i

__all__ = ["moran_i"]
