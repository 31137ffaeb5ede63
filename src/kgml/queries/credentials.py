"""Credentials, each bound to the one server that it is for."""

import os
import re
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field

import httpx

from kgml.base.errors import UsageError

_USER = re.compile(r"(?<=://)[^?#]*?@(?=[^@/?#]*(?:[/?#]|$))")
_KEY = re.compile(r"(?i)([?&][\w.-]*(?:key|token|passw(?:or)?d|secret|signature|credential)=)[^&#]*")


def public(url: str) -> str:
    """The URL as it may be shown or stored: with no user, password or key. Other text is unchanged."""
    if not re.match(r"(?i)\s*https?://", url):
        return url
    return _KEY.sub(r"\1", _USER.sub("", url, 1) if _has_user(url) else url)


def _has_user(url: str) -> bool:
    """Whether an @ ends a user and password. One with an unescaped slash in it leaves no valid port."""
    authority = re.split(r"[/?#]", url.partition("://")[2])[0]
    return "@" in authority or not re.fullmatch(r"(\[.*\]|[^:]*)(:\d*)?", authority)


def parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        raise UsageError(
            "A URL is not valid. Check its port, and write /, ? and # in a password as %2F, %3F and %23."
        ) from None
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise UsageError(f'"{public(url)}" is not an http:// or https:// URL.')
    return parsed


def same_server(url: httpx.URL, home: httpx.URL) -> bool:
    """Whether `url` is on the server of `home`, and no less private."""
    return url.netloc == home.netloc and url.scheme in (home.scheme, "https")


@dataclass(repr=False)
class Credentials(httpx.Auth):
    """A user and password, for Basic or Digest as the server asks, and headers such as a Bearer token.

    Over plain HTTP a password waits for the server's challenge, as Digest is there to keep it off the wire.
    """

    login: tuple[str, str] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    _scheme: httpx.Auth | None = None

    def __bool__(self) -> bool:
        return bool(self.login or self.headers)

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers.update(self.headers)
        if self.login is None:
            yield request
            return
        basic = httpx.BasicAuth(*self.login)
        first = self._scheme or (basic if request.url.scheme == "https" else httpx.Auth())
        response = yield next(first.auth_flow(request))
        if response.status_code != httpx.codes.UNAUTHORIZED:
            return
        asked = {value.partition(" ")[0].lower() for value in response.headers.get_list("www-authenticate")}
        if "digest" in asked:
            self._scheme = httpx.DigestAuth(*self.login)
            flow = self._scheme.auth_flow(request)
            next(flow)
            yield flow.send(response)
        elif not isinstance(first, httpx.BasicAuth):
            self._scheme = basic
            yield next(basic.auth_flow(request))


def credentials_for(url: httpx.URL) -> Credentials:
    """Those typed in the URL, else those of the environment if KGML_AUTH_HOST names the URL's host."""
    if url.userinfo:
        return Credentials((url.username, url.password))
    host = os.environ.get("KGML_AUTH_HOST", "").strip()
    if not host:
        return Credentials()
    bound = parse_url(host if "://" in host else f"{url.scheme}://{host}")
    if not same_server(url, bound):
        return Credentials()
    if token := os.environ.get("KGML_TOKEN", "").strip():
        if not (token.isascii() and token.isprintable()):
            raise UsageError("KGML_TOKEN holds characters that no token has. Copy it again.")
        return Credentials(headers={"Authorization": f"Bearer {token}"})
    user = os.environ.get("KGML_USER")
    return Credentials((user, os.environ.get("KGML_PASSWORD", "")) if user else None)
