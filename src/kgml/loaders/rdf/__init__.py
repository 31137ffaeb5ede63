"""RDF: files as triples in columns, and what triples say of cubes and places, for files and endpoints alike."""
