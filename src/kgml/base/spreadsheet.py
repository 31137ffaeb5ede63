"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from kgml.base.files import writing_file

_FORMULA = r"^(?![+-]?[\d.]+(?:[eE][+-]?\d+)?$)(?=\s*[=+\-@]|[\t\r])"


def _as_text(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values
    codes, distinct = pd.factorize(values)
    guarded = pd.Series(distinct.astype(str), dtype=object).str.replace(_FORMULA, "'", regex=True)
    return pd.Series(guarded.reindex(codes).to_numpy(), index=values.index)


def spreadsheet_csv(table: pd.DataFrame) -> str:
    """The table as CSV, without its index. Text that would run as a formula gets a leading apostrophe."""
    header = _as_text(pd.Series(table.columns.map(str))).tolist()
    guarded = pd.DataFrame({n: _as_text(column) for n, (_, column) in enumerate(table.items())})
    return guarded.to_csv(index=False, header=header, lineterminator="\n")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write Parquet if the suffix says so, else CSV that is safe in a spreadsheet. Whole or not at all."""
    with writing_file(path) as partial:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(partial, index=False)
            return
        with partial.open("w", encoding="utf-8", newline="") as file:
            file.write(header := spreadsheet_csv(table[:0]))
            for start in range(0, len(table), 200_000):
                file.write(spreadsheet_csv(table[start : start + 200_000]).removeprefix(header))
