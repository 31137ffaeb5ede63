"""Servers for tests and benchmarks. Each listens on a free port of 127.0.0.1 until its block ends."""

import os
import shutil
import socket
import subprocess
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pyoxigraph as ox
import pytest

OXIGRAPH = shutil.which("oxigraph", path=sysconfig.get_path("scripts")) or "oxigraph"

_VIRTUOSO_INI = """\
[Database]
DatabaseFile=virtuoso.db
ErrorLogFile=virtuoso.log
LockFile=virtuoso.lck
TransactionFile=virtuoso.trx
xa_persistent_file=virtuoso.pxa
[Parameters]
ServerPort=127.0.0.1:{sql}
DisableUnixSocket=1
DirsAllowed=.
NumberOfBuffers=20000
MaxDirtyBuffers=15000
[HTTPServer]
ServerPort=127.0.0.1:{http}
ServerThreads=4
[SPARQL]
ResultSetMaxRows=10000
"""


@dataclass(frozen=True)
class Server:
    """The URLs of a SPARQL server. Virtuoso's `store` wants Digest credentials: dba, dba."""

    query: str
    store: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _running(arguments, ports, folder):
    log = Path(folder) / "output.log"
    with log.open("w") as output:
        process = subprocess.Popen(arguments, cwd=folder, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 180
        for port in ports:
            while not _listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{arguments[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def load_oxigraph(location, *files, optimize=False):
    for file in files:
        subprocess.run([OXIGRAPH, "load", "-l", location, "-f", file], check=True, capture_output=True)
    if optimize:
        subprocess.run([OXIGRAPH, "optimize", "-l", location], check=True, capture_output=True)


@contextmanager
def oxigraph(*files, union=False, location=None):
    """A real Oxigraph that holds the files. With `union`, its default graph is that of all named graphs."""
    with tempfile.TemporaryDirectory() as folder:
        location, port = location or Path(folder) / "store", free_port()
        load_oxigraph(location, *files)
        options = ["--union-default-graph"] if union else []
        with _running(
            [OXIGRAPH, "serve", "-l", location, "-b", f"127.0.0.1:{port}", *options], [port], folder
        ):
            yield Server(f"http://127.0.0.1:{port}/query", f"http://127.0.0.1:{port}/store")


@contextmanager
def virtuoso(*files):
    """A real Virtuoso with its stock cap of 10,000 rows, that holds the files (.nt, .ttl or .nq)."""
    if not shutil.which("virtuoso-t"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("virtuoso-t is not installed")
    with tempfile.TemporaryDirectory() as folder:
        sql, http = free_port(), free_port()
        Path(folder, "virtuoso.ini").write_text(_VIRTUOSO_INI.format(sql=sql, http=http))
        with _running(["virtuoso-t", "-f", "-c", "virtuoso.ini"], [sql, http], folder):
            for number, file in enumerate(map(Path, files)):
                name, flags = f"{number}{file.suffix}", 512 if file.suffix == ".nq" else 0
                shutil.copy(file, Path(folder, name))
                load = f"DB.DBA.TTLP_MT(file_to_string_output('./{name}'), '', 'urn:test:{number}', {flags});"
                call = ["isql-vt", f"127.0.0.1:{sql}", "dba", "dba", f"exec={load}"]
                done = subprocess.run(call, check=True, capture_output=True, text=True)
                if "*** Error" in done.stdout + done.stderr:
                    raise RuntimeError(done.stdout + done.stderr)
            yield Server(f"http://127.0.0.1:{http}/sparql", f"http://127.0.0.1:{http}/sparql-graph-crud-auth")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    parameters: dict
    """Of the URL and of a posted form."""


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class StandIn:
    url: str
    requests: list


@contextmanager
def stand_in(answer: Callable[[Request], Reply | None]):
    """A server that records each request and gives `answer` to it. For None, it drops the connection."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = urlsplit(self.path)
            form = body.decode() if "form-urlencoded" in self.headers.get("Content-Type", "") else ""
            request = Request(
                self.command, url.path, self.headers, body, dict(parse_qsl(f"{url.query}&{form}"))
            )
            requests.append(request)
            if reply := answer(request):
                self.send_response(reply.status)
                for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
                    if value is not None:
                        self.send_header(name, value)
                with suppress(ConnectionError):
                    self.end_headers()
                    self.wfile.write(reply.body)

        do_GET = do_POST = do_PUT = do_DELETE = respond

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield StandIn(f"http://127.0.0.1:{server.server_port}", requests)
        finally:
            server.shutdown()


def answering(turtle, *, tsv=False):
    """A sound `answer` for a stand-in, from an embedded store of the TriG or Turtle text."""
    store = ox.Store()
    store.load(turtle, ox.RdfFormat.TRIG)

    def answer(request):
        if "query" not in request.parameters:
            return Reply(b"<html></html>", 404, {"Content-Type": "text/html"})
        as_tsv = tsv and "tab-separated" in request.headers["Accept"]
        syntax = ox.QueryResultsFormat.TSV if as_tsv else ox.QueryResultsFormat.JSON
        body = store.query(request.parameters["query"]).serialize(format=syntax)
        return Reply(body, headers={"Content-Type": syntax.media_type})

    return answer
