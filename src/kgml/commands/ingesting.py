"""kgml ingest."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from kgml.commands.options import Many, command, flag, reading_flags, source_flags
from kgml.commands.screen import Screen


@command(reading_flags, source_flags)
def ingest(
    screen: Screen,
    output: Annotated[
        Path, flag("FILE", "The RDF file: .ttl, .nt, .nq, .trig, .rdf or .jsonld.", "-o", "--output")
    ],
    files: Annotated[Many, Argument(metavar="FILE...", help="Files and folders.", show_default=False)] = None,
    near: Annotated[Many, flag("FILE", "Add the distance to the nearest of these places. Repeats.")] = None,
    **options: Any,
) -> None:
    """Turn tables, MOLIT sales, grids and DEMs into RDF Data Cubes.

    Example: kgml ingest example:georgia -o georgia.ttl
    """
    from kgml.api import ingesting

    written = ingesting.ingest(*files or (), output=output, near=near, **options)
    screen.table(written.cubes)
    screen.say(f"\nWrote {written.output}, with {written.places:,} places.")
    screen.result(written)
