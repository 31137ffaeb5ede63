"""A run as Data Cubes on its sources' own IRIs, with PROV-O, ML-Schema and DCAT."""

from pathlib import Path

from kgml.kg.export import as_geography
from kgml.kg.writer import write_rdf
from kgml.kg.writer.blocks import Block
from kgml.publish.rdf.cubes import result_cubes
from kgml.publish.rdf.identifiers import Identifiers
from kgml.publish.rdf.provenance import provenance
from kgml.run import Run


def write_results(run: Run, path: Path, base: str) -> dict[str, int]:
    """Write the run and its groups, and count the observations of each cube. The same run gives the same bytes."""
    cubes = []
    blocks: list[Block] = []
    for part in (run, *run.groups.values()):
        ids, explanations = Identifiers(part, base), part.explanations
        own = list(result_cubes(ids, explanations, main=part is run))
        blocks += provenance(ids, explanations, own, Identifiers(run, base))
        cubes += own
    write_rdf(path, cubes, as_geography(run.graph), extra=blocks, base=base, graph=Identifiers(run, base).iri)
    return {cube.structure.iri: len(cube.table) for cube in cubes}
