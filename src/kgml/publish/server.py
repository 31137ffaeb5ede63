"""RDF files as a read-only SPARQL endpoint, on Oxigraph's server."""

import shutil
import socket
import subprocess
import sysconfig
import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import pyoxigraph as ox

from kgml.base.errors import DataError, UsageError
from kgml.base.progress import step
from kgml.loaders.rdf.parsing import quads

QUERY_TIMEOUT_S = 300


class Server:
    """A running endpoint. It stops on `close`, at the end of a `with` block, or when Python does."""

    def __init__(self, files: Sequence[Path], host: str, port: int) -> None:
        port = _free(host, port)
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.page, self.url = f"http://{address}/", f"http://{address}/query"
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="kgml-serve-")))
            _fill(folder / "store", files)
            program = shutil.which("oxigraph", path=sysconfig.get_path("scripts")) or "oxigraph"
            options = ["--location", folder / "store", "--bind", address, "--timeout-s", str(QUERY_TIMEOUT_S)]
            log = stack.enter_context((folder / "log").open("wb"))
            call = [program, "serve-read-only", *options]
            self._process = stack.enter_context(subprocess.Popen(map(str, call), stdout=log, stderr=log))  # type: ignore[call-overload]
            stack.callback(self._process.kill)
            while not _listening(host, port):
                if self._process.poll() is not None:
                    raise DataError(f"The server did not start: {(folder / 'log').read_text().strip()}")
                time.sleep(0.02)
            self.close = weakref.finalize(self, stack.pop_all().close)

    def __repr__(self) -> str:
        return f"<SPARQL endpoint at {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        self._process.wait()


def _fill(folder: Path, files: Sequence[Path]) -> None:
    """The default graph holds every triple once, those of named graphs too."""
    store = ox.Store(folder)
    for path in files:
        with step(f"Loading {path.name}"):
            store.bulk_extend(quads(path))
    store.update("INSERT { ?s ?p ?o } WHERE { GRAPH ?g { ?s ?p ?o } }")
    store.flush()
    store.optimize()


def _free(host: str, port: int) -> int:
    """The port, or for 0 any that is free."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}:{port} ({error}). Choose another --port.") from error


def _listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
