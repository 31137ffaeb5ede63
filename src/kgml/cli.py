"""The command line: the list of commands, and how a fault ends one."""

import atexit
import gc
import signal
import sys
from pkgutil import resolve_name

import typer

import kgml
from kgml.base.errors import KgmlError
from kgml.commands.screen import printable

# Heading in the help, then each command with its module under kgml.commands.
_COMMANDS = {
    "Data": {
        "cubes": "data",
        "inspect": "data",
        "pull": "data",
        "query": "querying",
        "ingest": "ingesting",
        "validate": "validating",
        "project": "projecting",
    },
    "Learning": {"train": "learning", "predict": "learning", "run": "studies", "models": "listing"},
    "Understanding": {
        "explain": "explaining",
        "diagnose": "analysing",
        "ablate": "ablating",
        "disparity": "analysing",
    },
    "Sharing": {"report": "reporting", "publish": "publishing", "serve": "publishing"},
}

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for _commands in _COMMANDS.values():
    for _name, _module in _commands.items():
        app.command(_name)(resolve_name(f"kgml.commands.{_module}:{_name}"))


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"kgml {kgml.__version__}")
        raise typer.Exit


@app.callback()
def _kgml(
    version: bool = typer.Option(False, "--version", callback=_version, help="Show the version and exit."),
) -> None:
    """Turn linked open statistics into geographic graphs, learn on them, and publish the results as RDF.

    Try: kgml train --cube example:georgia -o run
    """


def main() -> None:
    # Importing torch and pandas makes a million lasting objects, which the collector would go over and over.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Unwind on SIGTERM as on Ctrl+C, so that partial files are removed and servers stop.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="kgml")
    except KgmlError as error:
        typer.echo(printable(f"Error: {error}"), err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        typer.echo(printable(f"Error: {where}{error.strerror or error}"), err=True)
        sys.exit(1)
    except MemoryError:
        typer.echo(
            "Error: out of memory. Take a smaller slice with --period, --features or --level.", err=True
        )
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)
