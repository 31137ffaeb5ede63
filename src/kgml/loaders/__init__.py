"""All input. One module per kind of source, each giving cubes and geography."""
