"""Files from the web, whole or not at all, kept until their server has a newer one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import Message
from pathlib import Path, PurePosixPath
from typing import NoReturn, TypeVar
from urllib.parse import unquote, urlsplit

from kgml.base.errors import DataError
from kgml.base.files import scratch_folder, sha256_of
from kgml.base.progress import step
from kgml.kg.source import Origin
from kgml.loaders.cache import cache_folder, cached
from kgml.loaders.reading import Reading
from kgml.loaders.registry import LOADERS
from kgml.loaders.unpack import suffix_of
from kgml.queries.credentials import public
from kgml.queries.http import Answer, CutShort, Session

T = TypeVar("T")

RDF_SUFFIXES = {
    "text/turtle": ".ttl",
    "application/n-triples": ".nt",
    "application/n-quads": ".nq",
    "application/trig": ".trig",
    "application/rdf+xml": ".rdf",
    "application/ld+json": ".jsonld",
}
_SUFFIXES = RDF_SUFFIXES | {
    "text/csv": ".csv",
    "application/json": ".json",
    "application/geo+json": ".geojson",
}
_ACCEPT = ", ".join([*RDF_SUFFIXES, "*/*;q=0.1"])


class NotCached(DataError):
    """--offline needs something that was never fetched."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def stored(kind: type[T], key: object, url: str) -> T:
    """What the cache holds for `key`, which came from `url`."""

    def refuse() -> NoReturn:
        raise NotCached(f"The cache lacks part of what this needs from {url}. Run it once without --offline.")

    return cached(kind, key, refuse)


def latest(kind: type[T], key: object, fetch: Callable[[], T], url: str, reading: Reading) -> T:
    """Fetch afresh, and keep a copy for --offline."""
    return stored(kind, key, url) if reading.offline else cached(kind, key, fetch, refresh=True)


def names_a_file(name: str) -> bool:
    """Whether some loader is offered files with this suffix."""
    return any(suffix_of(Path(name)) in LOADERS[loader].traits for loader in LOADERS)


@dataclass(frozen=True)
class Download:
    origin: Origin
    name: str
    validators: dict[str, str]
    """The headers that ask the server whether the file has changed."""

    @property
    def path(self) -> Path:
        return cache_folder() / "downloads" / str(self.origin.digest)[:32] / self.name


def download(
    session: Session, url: str, reading: Reading, *, suffix: str = "", size: int | None = None
) -> Download:
    """The file at `url`, or at the session's own if that is empty.

    `suffix` and `size` are what a catalogue says, and count only where the server's answer does not.
    """
    location = public(url) or session.url
    key, held = ["download", session.key, url], None
    with suppress(NotCached):
        held = stored(Download, key, location)
    if held and not (held.path.exists() and sha256_of(held.path) == held.origin.digest):
        held = None
    if reading.offline:
        return held or stored(Download, None, location)
    with scratch_folder(cache_folder()) as folder, step(f"Downloading {location}"):
        partial = folder / "download"
        conditions = held.validators if held and not reading.refresh else {}
        answer = session.request("GET", url, headers={"Accept": _ACCEPT, **conditions}, into=partial)
        if held and answer.status == 304:
            return held
        _check_whole(answer.checked(), partial.stat().st_size, size)
        asked = {"If-None-Match": "etag", "If-Modified-Since": "last-modified"}
        validators = {ask: answer.headers[given] for ask, given in asked.items() if given in answer.headers}
        fresh = Download(
            Origin(location, sha256_of(partial), now()), _name(answer, location, suffix), validators
        )
        # An unchanged file keeps its times, and so what was read from it stays cached.
        if not held or held.path != fresh.path:
            fresh.path.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(fresh.path)
    return cached(Download, key, lambda: fresh, refresh=True)


def _check_whole(answer: Answer, received: int, size: int | None) -> None:
    # httpx holds a body to its length or its chunks. One with neither just ends when the line drops.
    delimited = "content-length" in answer.headers or "transfer-encoding" in answer.headers
    if answer.status == 206 or (not delimited and size and received < size):
        raise CutShort(f"{answer.url} sent only part of the file ({received:,} bytes). Try again.")


def _name(answer: Answer, location: str, suffix: str) -> str:
    if answer.media_type in ("text/html", "application/xhtml+xml"):
        raise DataError(
            f"{location} is a web page. Give a SPARQL endpoint (often .../sparql), a data file or a CKAN portal."
        )
    headers = Message()
    headers["content-disposition"] = answer.headers.get("content-disposition", "")
    given = (headers.get_filename(""), *(unquote(urlsplit(url).path) for url in (location, answer.url)))
    names = [PurePosixPath(name.replace("\\", "/").replace("\0", "")).name[-120:] for name in given]
    stem = names[1].strip(".") or "download"
    return next(filter(names_a_file, names), stem + _SUFFIXES.get(answer.media_type, suffix))
