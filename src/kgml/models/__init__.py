"""The model registry and its members."""
