"""kgml publish and kgml serve."""

import shlex
import sys
from contextlib import suppress
from typing import Annotated

from typer import Argument

from kgml.commands.options import One, RunFolder, command, flag
from kgml.commands.screen import Screen

Base = Annotated[One, flag("IRI", "Where new IRIs start, as in https://example.org/data/.")]


@command()
def publish(
    screen: Screen,
    run: RunFolder,
    output: Annotated[One, flag("FILE", "An RDF file, or .gpkg or .geoparquet.", "--output", "-o")] = None,
    to: Annotated[One, flag("URL", "A graph store, such as http://localhost:7878/store.")] = None,
    base: Base = None,
    update_url: Annotated[
        One, flag("URL", "The store's SPARQL Update endpoint, if not the usual one.")
    ] = None,
) -> None:
    """Write a run's results as Data Cubes, to a file or a server.

    Example: kgml publish run -o results.ttl
    """
    from kgml.api.publishing import publish

    published = publish(run, output, to=to, base=base, update_url=update_url)
    for name, count in published.contents.items():
        screen.say(f"{count:>12,}  {name}")
    screen.say(f"The graph {published.run} is {published.state}." if to else f"Written to {output}")
    screen.say(f"Next: kgml serve {shlex.quote(run)}")
    screen.result(published)


@command()
def serve(
    screen: Screen,
    sources: Annotated[list[str], Argument(metavar="RUN|FILE...", help="Runs and RDF files.")],
    host: Annotated[
        str, flag("ADDRESS", "Default: 127.0.0.1, which only this machine reaches.")
    ] = "127.0.0.1",
    port: Annotated[int, flag("N", "Default: 7878. 0 takes any free one.")] = 7878,
    base: Base = None,
) -> None:
    """Give runs or RDF files a read-only SPARQL endpoint.

    Example: kgml serve run
    """
    from kgml.api.publishing import serve

    with serve(*sources, host=host, port=port, base=base) as server, suppress(KeyboardInterrupt):
        screen.say(f"Query page: {server.page}\nEndpoint:   {server.url}\nPress Ctrl+C to stop.")
        screen.result({"page": server.page, "endpoint": server.url})
        sys.stdout.flush()
        server.wait()
