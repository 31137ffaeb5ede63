"""kgml cubes, kgml inspect and kgml pull."""

from typing import Annotated, Any

from typer import Argument

from kgml.commands.options import Many, One, command, flag, reading_flags, slice_flags, source_flags, switch
from kgml.commands.screen import Screen

_SHOWN = 20
Named = Annotated[
    One,
    Argument(
        metavar="CUBE", help="An IRI, last segment or label; a file; or example:georgia.", show_default=False
    ),
]


@command(source_flags, reading_flags)
def cubes(
    screen: Screen,
    words: Annotated[
        Many, Argument(metavar="[WORDS]...", help="Words of the title or IRI.", show_default=False)
    ] = None,
    **options: Any,
) -> None:
    """Find the cubes that a source holds.

    Example: kgml cubes --source example:georgia
    """
    from kgml.api.data import cubes

    found = cubes(" ".join(words or ()), **options)
    if len(found):
        screen.table(found)
    screen.say(
        f"\n{len(found):,} found."
        + (" Next: kgml inspect NAME, with the same --source." if len(found) else "")
    )
    screen.result(found)


@command(source_flags, slice_flags, reading_flags)
def inspect(screen: Screen, cube: Named = None, **options: Any) -> None:
    """Show a cube's size, dimensions, measures, levels and licence.

    Example: kgml inspect example:georgia
    """
    from kgml.api.data import inspect

    inspection = inspect(cube, **options)
    screen.say(inspection.summary())
    screen.table(inspection.to_frame().drop(columns="iri"))
    screen.result(inspection)


@command(source_flags, slice_flags, reading_flags)
def pull(
    screen: Screen,
    cube: Named = None,
    output: Annotated[
        One, flag("FILE", "A .csv or .parquet table, or RDF such as .ttl.", "-o", "--output")
    ] = None,
    labels: Annotated[bool, switch("--labels", "In a table, write labels in place of IRIs.")] = False,
    **options: Any,
) -> None:
    """Take a whole cube, or a slice of it, as a table with a row per value or as RDF.

    Example: kgml pull example:us-income --period 2009 -o income.csv
    """
    from kgml.api.data import pull

    table = pull(cube, output=output, labels=labels or not (output or screen.as_json), **options)
    if output:
        screen.say(f"Wrote {len(table):,} values to {output}")
        screen.result({"output": output, "rows": len(table), "columns": list(table)})
        return
    screen.table(table.head(_SHOWN).astype("str"))
    if len(table) > _SHOWN:
        screen.say(f"The first {_SHOWN} of {len(table):,} values. For all of them, add -o FILE or --json.")
    screen.result(table)
