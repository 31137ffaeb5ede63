"""kgml diagnose and kgml disparity."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from kgml.commands.options import TRAIN_FLAGS, Many, One, command, flag
from kgml.commands.screen import Screen

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 60

RunOrNone = Annotated[
    One, Argument(metavar="[RUN]", help="A run, in place of --cube and its flags.", show_default=False)
]
Folder = Annotated[One, flag("FOLDER", "Write every table here as CSV.", "--output", "-o")]


def _disparity_flags(
    across: Annotated[
        Many, flag("COLUMN", "The column to rank by; COLUMN=LOW,HIGH for classes. Repeats.")
    ] = None,
    pair: Annotated[Many, flag("A,B", "Take model A's predictions less model B's. Repeats.")] = None,
    tail: Annotated[Many, flag("PERCENT", "The size of each end. Default: 5, 10 and 20. Repeats.")] = None,
    cluster: Annotated[One, flag("COLUMN", "What counts as one draw. Default: the neighbourhood.")] = None,
) -> None: ...


def _show(screen: Screen, table: "pd.DataFrame", title: str) -> None:
    shown = table.drop(columns="group") if set(table.get("group", ())) == {"(all)"} else table
    more = f" (the first {MOST_ROWS} of {len(table):,} rows; -o writes all)" if len(table) > MOST_ROWS else ""
    if len(table):
        screen.table(shown.head(MOST_ROWS), title + more)


@command(*TRAIN_FLAGS)
def diagnose(
    screen: Screen,
    run: RunOrNone = None,
    output: Folder = None,
    permutations: Annotated[int | None, flag("N", "For Moran's I of the target. Default: 999.")] = None,
    **options: Any,
) -> None:
    """Describe the data, test it for spatial dependence, and say which model that points to.

    Example: kgml diagnose --cube example:georgia
    """
    from kgml.api.analysing import diagnose

    found = diagnose(run, permutations=permutations, output=output, **options)
    tables = dict(found.tables)
    if "local_moran" in tables:
        counts = tables["local_moran"].groupby(["group", "cluster"], sort=False).size()
        tables["local_moran"] = counts.unstack(fill_value=0).reset_index()
    titles = {
        "descriptives": "The nodes that have a target, which is on the modelling scale",
        "vif": "Variance inflation",
        "group_tests": "Between groups: Welch's t-test of means, and the F-test of variances",
        "local_moran": "Nodes in local Moran clusters of the target, at a false discovery rate of 5%",
        "dependence": "Spatial dependence",
    }
    for name, title in titles.items():
        if name in tables:
            _show(screen, tables[name], title)
    screen.say(f"\n{found.text}")
    screen.result({"text": found.text, **found.tables})


@command(_disparity_flags, *TRAIN_FLAGS)
def disparity(screen: Screen, run: RunOrNone = None, output: Folder = None, **options: Any) -> None:
    """Test whether one model values the top of a column more highly than another does, and the bottom less.

    Example: kgml disparity --cube example:georgia --across poverty --pair xgboost,ols
    """
    from kgml.api.analysing import disparity

    found = disparity(run, output=output, **options)
    headings = {"low_gap": "bottom", "high_gap": "top", "between_p": "plain p", "between_p_holm": "p"}
    for column, rows in found["disparity"].groupby("column", sort=False):
        shown = rows[["group", "features", "first", "second", "tail", *headings, "verdict"]]
        title = f"First less second model, at each end of {column}; p is clustered and corrected"
        _show(screen, shown.rename(columns=headings).round(4), title)
    screen.say(f"\n{found.text}")
    screen.result({"text": found.text, **found.tables})
