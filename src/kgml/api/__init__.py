"""The verbs, one for each command. `kgml` itself exports them."""
