"""A run as RDF cubes, as a report, and as an endpoint. Nothing here imports torch."""
