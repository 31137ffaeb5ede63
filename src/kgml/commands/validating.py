"""kgml validate."""

from typing import Annotated

from typer import Argument, Exit

from kgml.commands.options import One, command, flag
from kgml.commands.screen import Screen


@command()
def validate(
    screen: Screen,
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="RDF files or folders, read as one graph.", show_default=False),
    ],
    encoding: Annotated[One, flag("NAME", "The encoding of files that are not UTF-8.")] = None,
) -> None:
    """Check the Data Cube integrity constraints, IC-1 to IC-21. Exits with 1 on a violation.

    Example: kgml validate example:georgia
    """
    from kgml.api.validating import validate

    validation = validate(*files, encoding=encoding)
    screen.say(repr(validation))
    screen.result(validation)
    if not validation.well_formed:
        raise Exit(1)
