"""Spatial regressions that can predict: error, lag, GWR and multiscale GWR."""
