"""The explainer registry and its members."""
