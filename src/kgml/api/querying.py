"""`query`: your own SPARQL, as a typed table."""

from pathlib import Path
from typing import Any

import pandas as pd

from kgml.base.errors import UsageError
from kgml.base.spreadsheet import write_table
from kgml.loaders.answers import answer, read_query
from kgml.loaders.reading import Reading
from kgml.queries.results import typed


def query(sparql: str | Path, *, output: str | Path | None = None, **options: Any) -> pd.DataFrame:
    """The whole answer to a query, or to the one in a file, from `source`: an endpoint, or RDF files or graphs.

    Numbers, booleans and dates have their types, and all else is text. `output` is a .csv or .parquet file.
    """
    path = None if output is None else Path(output).expanduser()
    if path is not None and path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"{path} should end in .csv or .parquet.")
    table = typed(answer(read_query(sparql), Reading.parse(options)))
    if path is not None:
        write_table(table, path)
    return table
