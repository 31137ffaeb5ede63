"""kgml models."""

from typing import Annotated

from typer import Argument

from kgml.commands.options import command
from kgml.commands.screen import Screen


@command()
def models(
    screen: Screen,
    name: Annotated[str | None, Argument(help="A model or explainer whose settings to show.")] = None,
) -> None:
    """List the models, and the explainers that suit each, best first.

    Example: kgml models xgboost
    """
    from kgml.api.listing import models

    table = models(name)
    screen.table(table)
    screen.result(table)
