"""Cubes and places from a SPARQL endpoint. This only fetches: `loaders.rdf` says what the triples mean."""

from kgml.loaders.endpoint.source import open_endpoint

__all__ = ["open_endpoint"]
