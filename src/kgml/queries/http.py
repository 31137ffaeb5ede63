"""HTTP for every source and destination: polite, bounded, and careful with credentials."""

import hashlib
import io
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from pathlib import Path
from time import monotonic, sleep
from typing import IO, Any

import httpx

import kgml
from kgml.base.errors import DataError
from kgml.base.progress import step
from kgml.queries.credentials import Credentials, credentials_for, parse_url, public, same_server

MAX_ANSWER_BYTES = 1 << 30
MAX_DOWNLOAD_BYTES = 16 << 30
MAX_REQUESTS_PER_S = 10
MAX_REDIRECTS = 10
MAX_WAIT_S = 120
BACKOFF_S = (1.0, 2.0, 4.0)
TIMEOUT_S = 120

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_BUSY = (429, 502, 503)
_last_request: dict[str, float] = {}


class Unreachable(DataError):
    """The server does not answer."""


class Refused(DataError):
    """The server wants credentials, or other ones."""


class CutShort(DataError):
    """The answer is not whole. A smaller question may succeed."""


def _without_keys(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(public(str(a)) if isinstance(a, httpx.URL) else a for a in record.args)
    return True


# httpx logs the URL of each request.
logging.getLogger("httpx").addFilter(_without_keys)


@dataclass(frozen=True)
class Answer:
    """`url` is where the answer came from, after redirects, with no credentials."""

    url: str
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def gist(self) -> str:
        """The status, and the start of what the server said."""
        said = "" if "html" in self.media_type else " ".join(self.body[:400].decode(errors="replace").split())
        return f"{self.status} {httpx.codes.get_reason_phrase(self.status)}" + (f": {said}" if said else "")

    def checked(self) -> "Answer":
        """The answer if it is a success, else the error for it."""
        if not httpx.codes.is_success(self.status):
            raise DataError(f"{self.url} answered {self.gist}")
        return self


class Session:
    """Requests to the server of one URL, one at a time. Only that server ever gets its credentials."""

    def __init__(
        self, url: str, credentials: Credentials | None = None, timeout_s: float | None = None
    ) -> None:
        typed = parse_url(url)
        self.url = public(str(typed))
        self.parameters = typed.params.keys()
        self._home = typed.copy_with(userinfo=b"")
        self.key = hashlib.sha256(str(self._home).encode()).hexdigest()
        """Tells apart URLs that differ only in what `url` hides."""
        self._credentials = credentials or credentials_for(typed)
        self._timeout_s = timeout_s or TIMEOUT_S

    @cached_property
    def _client(self) -> httpx.Client:
        timeout = httpx.Timeout(self._timeout_s, connect=15)
        headers = {"User-Agent": f"kgml/{kgml.__version__}", "Accept-Encoding": "gzip"}
        return httpx.Client(timeout=timeout, headers=headers)

    def request(
        self,
        method: str,
        url: str = "",
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        data: Mapping[str, Any] | None = None,
        content: bytes | Path | None = None,
        into: Path | None = None,
        final: Callable[[Answer], bool] = lambda _: False,
    ) -> Answer:
        """Send a request that is safe to repeat, and repeat it while the server is busy.

        `url` is relative to the session's. `data` is a form. `into` takes the body of a success in place of
        memory. `final` picks out busy answers that would only come again. A refusal of credentials raises;
        any other status is returned.
        """
        target = parse_url(str(self._home.join(url))) if url else self._home
        target = target.copy_merge_params(params) if params else target
        options = {"headers": headers, "data": data, "content": content}
        pauses = iter(BACKOFF_S)
        while True:
            pause = next(pauses, None)
            try:
                answer = self._follow(method, target, options, into)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                # A server that was there a moment ago may be restarting.
                if pause is None or target.netloc.decode() not in _last_request:
                    raise Unreachable(f"{public(str(target))} does not answer ({error}).") from None
            except httpx.TimeoutException:
                raise CutShort(f"{self.url} sent nothing for {self._timeout_s:g} s.") from None
            except httpx.RequestError as error:
                if pause is None:
                    raise CutShort(f"{self.url} broke off its answer ({error}).") from None
            else:
                if answer.status in (401, 403):
                    raise self._refusal(answer)
                if answer.status not in _BUSY or pause is None or final(answer):
                    return answer
                pause = max(pause, _retry_after_s(answer))
            with step(f"Waiting {pause:.0f} s for {target.host}"):
                sleep(pause)

    def _follow(self, method: str, url: httpx.URL, options: dict[str, Any], into: Path | None) -> Answer:
        """Follow redirects here, as httpx would turn a POST into a GET, and pass custom headers on."""
        for _ in range(MAX_REDIRECTS + 1):
            _pace(url)
            request = self._client.build_request(method, url.copy_with(userinfo=b""), **_with_body(options))
            auth = self._credentials if same_server(url, self._home) else httpx.Auth()
            with closing(self._client.send(request, auth=auth, stream=True)) as response:
                _last_request[url.netloc.decode()] = monotonic()
                if not response.has_redirect_location:
                    return _read(response, into)
                url = url.join(response.headers["location"])
            if url.scheme not in ("http", "https"):
                raise DataError(f"{self.url} redirects to a {url.scheme}: URL, which is not followed.")
            if response.status_code == httpx.codes.SEE_OTHER:
                method, options = "GET", {"headers": options["headers"]}
        raise DataError(f"{self.url} redirects more than {MAX_REDIRECTS} times.")

    def _refusal(self, answer: Answer) -> Refused:
        refuser = httpx.URL(answer.url)
        if not same_server(refuser, self._home):
            advice = f"Credentials for {self._home.host} stay there: give this URL itself if it needs them."
        elif self._credentials:
            advice = "It did not accept the credentials."
        else:
            advice = (
                f"Set KGML_AUTH_HOST={refuser.netloc.decode()}, "
                "and either KGML_USER and KGML_PASSWORD, or KGML_TOKEN."
            )
        # The body is left out, as some servers repeat the credentials in it.
        return Refused(f"{answer.url} answered {answer.status}: access is refused. {advice}")


@dataclass(frozen=True)
class _File:
    """A request body that streams, and can be sent again after a challenge."""

    path: Path

    def __iter__(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")


def _with_body(options: dict[str, Any]) -> dict[str, Any]:
    path = options.get("content")
    if not isinstance(path, Path):
        return options
    headers = {**(options["headers"] or {}), "Content-Length": str(path.stat().st_size)}
    return {"headers": headers, "content": _File(path)}


def _pace(url: httpx.URL) -> None:
    last = _last_request.get(url.netloc.decode())
    if last is not None and url.host not in _LOOPBACK:
        sleep(max(0.0, last + 1 / MAX_REQUESTS_PER_S - monotonic()))


def _read(response: httpx.Response, into: Path | None) -> Answer:
    url, memory = public(str(response.url)), io.BytesIO()
    if into and response.is_success:
        with into.open("wb") as file:
            _copy(response, file, MAX_DOWNLOAD_BYTES, url)
    else:
        _copy(response, memory, MAX_ANSWER_BYTES, url)
    return Answer(url, response.status_code, response.headers, memory.getvalue())


def _copy(response: httpx.Response, sink: IO[bytes], limit: int, url: str) -> None:
    too_large = CutShort(f"{url} sent more than the limit of {limit >> 20:,} MiB.")
    if int(response.headers.get("content-length", 0)) > limit:
        raise too_large
    # httpx unpacks each chunk whole before the limit can be applied, and only one round of gzip is bounded.
    if re.search("br|zstd|,", packing := response.headers.get("content-encoding", "").lower()):
        raise DataError(f"{url} packed its answer as {packing}, which was not asked for.")
    for chunk in response.iter_bytes():
        sink.write(chunk)
        if sink.tell() > limit:
            raise too_large


def _retry_after_s(answer: Answer) -> float:
    asked, seconds = answer.headers.get("retry-after", "").strip(), 0.0
    with suppress(ValueError, TypeError):
        seconds = (
            int(asked)
            if asked.isdigit()
            else (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
        )
    if seconds > MAX_WAIT_S:
        raise DataError(f"{answer.url} is busy, and asks for a pause of {seconds:,.0f} s. Try again then.")
    return seconds
