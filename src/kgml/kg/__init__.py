"""The data model: cubes, geography and periods, and the graphs that are projected from them."""
