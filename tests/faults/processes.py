"""Commands in processes of their own, forked from one that has done the imports, and made to suffer."""

import io
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field

import psutil

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *(f"kgml.api.{name}" for name in ("data", "ingesting", "learning", "explaining", "publishing")),
        *(f"kgml.loaders.{name}" for name in ("rdf.files", "portals", "korea.molit", "vector", "csvw")),
        *("kgml.cli", "kgml.models.linear", "kgml.publish.store", "pyogrio", "rich.table", "rich.progress"),
    ]
)
_CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir"}


@dataclass(frozen=True)
class Strain:
    kill_at: int | None = None
    """SIGKILL comes just before this change to a file or folder, counting from 0."""
    kill_after_s: float | None = None
    file_bytes: int | None = None
    """No file can grow past this size, as on a full disk."""
    memory_bytes: int | None = None
    """Beyond what the process has when the command starts."""
    cpu_s: int = 120


@dataclass(frozen=True)
class Ended:
    code: int
    out: str = ""
    err: str = ""
    changes: int = 0
    seconds: float = 0
    paths: set = field(default_factory=set)
    """What Python opened or changed."""

    @property
    def killed(self):
        return self.code == -signal.SIGKILL


def _command(arguments, folder, environment, strain, pipe):
    from kgml.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.dont_write_bytecode, tempfile.tempdir = True, None
    sys.argv, sys.stdout, sys.stderr = ["kgml", *arguments], io.StringIO(), io.StringIO()
    memory = strain.memory_bytes and strain.memory_bytes + psutil.Process().memory_info().data
    caps = {resource.RLIMIT_FSIZE: strain.file_bytes, resource.RLIMIT_DATA: memory}
    for kind, cap in (caps | {resource.RLIMIT_CPU: strain.cpu_s}).items():
        if cap is not None:
            resource.setrlimit(kind, (cap, cap))
    changes, paths = 0, set()

    def watch(event, details):
        nonlocal changes
        if event in _CHANGES or event == "open":
            paths.add(str(details[0]))
            if event != "open" or details[2] & (os.O_WRONLY | os.O_RDWR):
                if changes == strain.kill_at:
                    os.kill(os.getpid(), signal.SIGKILL)
                changes += 1

    sys.addaudithook(watch)
    pipe.send("started")
    start, code = time.monotonic(), 0
    try:
        main()
    except SystemExit as ended:
        code = ended.code or 0
    except BaseException:
        traceback.print_exc()
        code = 99
    pipe.send(
        Ended(code, sys.stdout.getvalue(), sys.stderr.getvalue(), changes, time.monotonic() - start, paths)
    )


@contextmanager
def started(*arguments, **strains):
    """Start a command in the working folder. The value waits for it, and says how it ended."""
    ours, theirs = _CONTEXT.Pipe(duplex=False)
    strain = Strain(**strains)
    given = (list(map(str, arguments)), os.path.realpath("."), dict(os.environ), strain, theirs)
    process = _CONTEXT.Process(target=_command, args=given)
    process.start()
    theirs.close()

    def wait():
        ours.recv()
        if not ours.poll(300 if strain.kill_after_s is None else strain.kill_after_s):
            process.kill()
        try:
            return ours.recv()
        except (EOFError, OSError):
            process.join()
            return Ended(process.exitcode)

    try:
        yield wait
    finally:
        process.kill()
        process.join()


def command(*arguments, **strains):
    with started(*arguments, **strains) as wait:
        return wait()


def succeed(*arguments):
    ended = command(*arguments)
    assert ended.code == 0, ended.err
    return ended


def refused(ended, *words):
    """Whether a command ended with a message of kgml's that has the words, and with no traceback."""
    assert ended.code in (1, 2), ended
    message = ended.err[ended.err.index("Error: ") :]
    assert "Traceback" not in ended.err
    assert all(word in message for word in words), message
    return True
