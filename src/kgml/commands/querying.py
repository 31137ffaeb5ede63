"""kgml query."""

from typing import Annotated, Any

from typer import Argument

from kgml.commands.options import One, command, flag, source_flags
from kgml.commands.screen import Screen

_SHOWN = 50


@command(source_flags)
def query(
    screen: Screen,
    sparql: Annotated[str, Argument(metavar="SPARQL", help="A query, or a file that holds one.")],
    output: Annotated[One, flag("FILE", "Write the table as .csv or .parquet.", "--output", "-o")] = None,
    **options: Any,
) -> None:
    """Run a SPARQL query on an endpoint or on RDF files. The answer is whole, or there is an error.

    Example: kgml query "SELECT ?type (COUNT(*) AS ?n) { ?s a ?type } GROUP BY ?type" --source example:georgia
    """
    from kgml.api.querying import query

    table = query(sparql, output=output, **options)
    if output:
        screen.say(f"Wrote {len(table):,} rows to {output}")
        screen.result({"output": output, "rows": len(table)})
        return
    # A query asks for the values themselves, so no digit is rounded away.
    screen.table(table.head(_SHOWN).astype("str"))
    if len(table) > _SHOWN:
        screen.say(f"The first {_SHOWN} of {len(table):,} rows. For all of them, add -o FILE or --json.")
    screen.result(table)
