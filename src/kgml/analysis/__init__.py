"""Splits, scores, intervals, diagnostics and experiments, as plain functions."""
