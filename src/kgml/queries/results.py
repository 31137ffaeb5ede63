"""SPARQL results, parsed by columns.

A result has a column of terms per variable. A term is a struct of `value` and `kind`. The kind is `IRI`,
`BLANK`, "@" and a language tag, or a datatype. Both are null where the variable is unbound.
"""

import io
import json
import re

import pandas as pd
import polars as pl

from kgml.kg.vocabulary import XSD

IRI, BLANK, STRING, DOUBLE, FLOAT = "iri", "blank", XSD + "string", XSD + "double", XSD + "float"

_BINDING = pl.Struct(dict.fromkeys(("type", "value", "datatype", "xml:lang"), pl.String))
_HEADER = re.compile(rb"\?\w+(\t\?\w+)*\r?\n")
_BRACKETED = r"^<[^<>]*>$"
_BARE = {
    r"^[+-]?\d+$": "integer",
    r"^[+-]?\d*\.\d+$": "decimal",
    r"^[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d+$": "double",
    r"^(true|false)$": "boolean",
}
_WHOLE = rf"^{re.escape(XSD)}(\w*[iI]nteger|(unsigned)?([iI]nt|[lL]ong|[sS]hort|[bB]yte))$"


class Malformed(ValueError):
    """The bytes are not a whole result."""


def value(variable: str) -> pl.Expr:
    return pl.col(variable).struct.field("value").alias(variable)


def kind(variable: str) -> pl.Expr:
    return pl.col(variable).struct.field("kind").alias(variable)


def term(variable: str, values: pl.Expr, kinds: pl.Expr) -> pl.Expr:
    return pl.struct(value=values, kind=kinds).alias(variable)


def from_boolean(answer: bool) -> pl.DataFrame:
    """The answer to an ASK, as one row of the column "boolean"."""
    return pl.select(term("boolean", pl.lit(str(answer).lower()), pl.lit(XSD + "boolean")))


def from_json(body: bytes) -> pl.DataFrame:
    """Parse application/sparql-results+json."""
    try:
        head = pl.read_json(
            body, schema={"head": pl.Struct({"vars": pl.List(pl.String)}), "boolean": pl.Boolean}
        )
        names, boolean = head["head"].struct.field("vars").to_list()[0], head["boolean"][0]
        if boolean is not None:
            return from_boolean(boolean)
        if not names:
            raise Malformed("it names no variable")
        bindings = pl.List(pl.Struct(dict.fromkeys(names, _BINDING)))
        rows = pl.read_json(body, schema={"results": pl.Struct({"bindings": bindings})})
        rows = rows["results"].struct.field("bindings")[0]
    except (pl.exceptions.PolarsError, IndexError) as error:
        raise Malformed(_ending(body)) from error
    if rows is None:
        raise Malformed(_ending(body))
    return rows.struct.unnest().select(map(_json_term, names))


def _json_term(name: str) -> pl.Expr:
    field = pl.col(name).struct.field
    kinds = (
        pl.when(field("type") == "uri")
        .then(pl.lit(IRI))
        .when(field("type") == "bnode")
        .then(pl.lit(BLANK))
        .when(field("value").is_not_null())
        .then(pl.coalesce("@" + field("xml:lang"), field("datatype"), pl.lit(STRING)))
    )
    return term(name, field("value"), kinds)


def is_tsv(body: bytes) -> bool:
    """Whether the body starts as the standard says. Virtuoso's TSV is a CSV with tabs, and loses types."""
    return _HEADER.match(body) is not None


def from_tsv(body: bytes) -> pl.DataFrame:
    """Parse text/tab-separated-values. Every cell must be a term, so error text never passes for a row."""
    if not is_tsv(body) or not body.endswith(b"\n"):
        raise Malformed(_ending(body))
    try:
        cells = pl.read_csv(io.BytesIO(body), separator="\t", quote_char=None, infer_schema=False)
        terms = pl.DataFrame([_tsv_terms(column.rename(column.name[1:])) for column in cells])
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise Malformed(_ending(body)) from error
    if body.count(b"\t") != (cells.width - 1) * (cells.height + 1):
        raise Malformed(_ending(body))
    return terms


def _tsv_terms(cells: pl.Series) -> pl.Series:
    cell = pl.col(cells.name)
    kinds: pl.Expr
    if cells.str.contains(_BRACKETED).all():
        values, kinds = cell.str.strip_chars("<>"), pl.when(cell.is_not_null()).then(pl.lit(IRI))
    else:
        quoted = cell.str.starts_with('"')
        suffix = cell.str.extract(r'^"(?:[^"\\]|\\.)*"(|@[\w-]+|\^\^<[^<>]*>)$')
        kinds = pl.coalesce(
            pl.when(cell.str.contains(_BRACKETED)).then(pl.lit(IRI)),
            pl.when(cell.str.starts_with("_:")).then(pl.lit(BLANK)),
            pl.when(suffix == "").then(pl.lit(STRING)).otherwise(suffix.str.strip_chars("^<>")),
            *(pl.when(cell.str.contains(form)).then(pl.lit(XSD + name)) for form, name in _BARE.items()),
        )
        inside = cell.str.slice(1, cell.str.len_chars() - suffix.str.len_chars() - 2)
        values = pl.when(quoted).then(inside).otherwise(cell.str.strip_chars("<>").str.strip_prefix("_:"))
    parts = cells.to_frame().select(value=values, kind=kinds)
    if parts["kind"].null_count() != cells.null_count():
        raise ValueError("a cell is not a term")
    escaped = parts["value"].filter(parts["value"].str.contains("\\", literal=True)).unique()
    if len(escaped):
        parts = parts.with_columns(pl.col("value").replace(escaped, [_unescaped(text) for text in escaped]))
    return parts.to_struct(cells.name)


def _unescaped(text: str) -> str:
    return text.encode("latin-1", "backslashreplace").decode("unicode_escape")


def _ending(body: bytes) -> str:
    return "it ends in " + json.dumps(body[-200:].decode(errors="replace").strip(), ensure_ascii=False)


def typed(result: pl.DataFrame) -> pd.DataFrame:
    """A result as a table. A column of numbers, booleans or dates has that type, and any other is text."""
    return pd.DataFrame({column.name: _typed(column) for column in result})


def _typed(terms: pl.Series) -> pd.Series:
    values, kinds = terms.struct.field("value"), terms.struct.field("kind").drop_nulls().unique()
    text = pl.when(kind(terms.name) == BLANK).then("_:" + value(terms.name)).otherwise(value(terms.name))
    whole = kinds.str.contains(_WHOLE)
    try:
        if kinds.is_empty():
            return values.to_pandas().astype("str")
        if whole.all():
            return values.cast(pl.Int64).to_pandas(use_pyarrow_extension_array=True).astype("Int64")
        if (whole | kinds.is_in([DOUBLE, FLOAT, XSD + "decimal"])).all():
            return values.cast(pl.Float64).to_pandas()
        if (kinds == XSD + "boolean").all():
            return values.is_in(["true", "1"]).to_pandas().astype("boolean")
        if kinds.is_in([XSD + "date", XSD + "dateTime"]).all():
            zoned = values.drop_nulls().str.contains(r"T.*(Z|[+-]\d\d:\d\d)$")
            return pd.to_datetime(values.to_pandas(), format="ISO8601", utc=zoned.all())
    except (pl.exceptions.InvalidOperationError, ValueError):
        pass  # An ill-formed or oversized value keeps its whole column as text.
    return terms.to_frame().select(text).to_series().to_pandas().astype("str")
