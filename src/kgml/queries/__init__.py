"""SPARQL: query files, the binder of typed terms, and the protocol client."""
