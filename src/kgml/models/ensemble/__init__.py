"""kgml's own model: a Gaussian process over place, features, hierarchy and time, blended with trees."""
