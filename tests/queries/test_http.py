import base64
import gzip
import logging
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from kgml.base.errors import DataError, UsageError
from kgml.queries import http
from kgml.queries.credentials import public
from kgml.queries.http import CutShort, Session, Unreachable
from tests.servers import Reply, stand_in

BASIC = "Basic " + base64.b64encode(b"ann:s3cr/t").decode()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(http, "sleep", taken.append)
    monkeypatch.setattr(http, "_last_request", {})
    return taken


def in_turn(*replies):
    replies = list(replies)
    return lambda request: replies.pop(0) if len(replies) > 1 else replies[0]


def wanting(authorization):
    def answer(request):
        if request.headers["Authorization"] == authorization:
            return Reply(b"in")
        return Reply(f"not {request.headers['Authorization']}".encode(), 401, {"WWW-Authenticate": "Basic"})

    return answer


def bind_to(monkeypatch, server, **variables):
    monkeypatch.setenv("KGML_AUTH_HOST", server.url.removeprefix("http://"))
    for name, value in variables.items():
        monkeypatch.setenv(f"KGML_{name}", value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ann:pw@example.org/sparql", "https://example.org/sparql"),
        ("https://ann@work:p@ss@example.org:8890/a@b", "https://example.org:8890/a@b"),
        ("https://ann:p/w@example.org/sparql", "https://example.org/sparql"),
        (
            "https://example.org/q?api_key=abc&graph=g&access_token=x",
            "https://example.org/q?api_key=&graph=g&access_token=",
        ),
        ("https://example.org/@ann/data.ttl", "https://example.org/@ann/data.ttl"),
        ("folder/a@b.ttl", "folder/a@b.ttl"),
    ],
)
def test_public_urls(url, shown):
    assert public(url) == shown


def test_a_bad_url_is_not_repeated():
    with pytest.raises(UsageError) as error:
        Session("http://ann:s3cr/t@127.0.0.1/sparql")
    assert "s3cr" not in str(error.value)


def test_basic_and_bearer_from_the_environment(monkeypatch):
    with stand_in(wanting(BASIC)) as server:
        bind_to(monkeypatch, server, USER="ann", PASSWORD="s3cr/t")
        session = Session(server.url)
        assert session.request("GET").body == session.request("GET").body == b"in"
        assert [r.headers["Authorization"] for r in server.requests] == [None, BASIC, BASIC]
    with stand_in(wanting("Bearer abc")) as server:
        bind_to(monkeypatch, server, TOKEN="abc\n")
        assert Session(server.url).request("GET").body == b"in"


def test_credentials_in_a_url_work_and_are_never_shown(caplog):
    caplog.set_level(logging.DEBUG)
    with stand_in(wanting(BASIC)) as server:
        session = Session(server.url.replace("://", "://ann:s3cr%2Ft@") + "/?apikey=k3y")
        answer = session.request("GET")
        with pytest.raises(DataError, match="did not accept") as error:
            Session(server.url.replace("://", "://ann:s3cr@")).request("GET")
    assert answer.body == b"in" and server.requests[0].parameters == {"apikey": "k3y"}
    shown = f"{session.url} {answer.url} {caplog.text} {error.value}"
    assert not any(secret in shown for secret in ("s3cr", "k3y", "YW5u"))


def test_credentials_reach_no_other_server(monkeypatch):
    with (
        stand_in(wanting("Bearer abc")) as other,
        stand_in(lambda request: Reply(status=307, headers={"Location": other.url})) as home,
    ):
        bind_to(monkeypatch, home, TOKEN="abc")
        with pytest.raises(DataError, match="stay there"):
            Session(home.url).request("GET")
        with pytest.raises(DataError, match="stay there"):
            Session(home.url).request("GET", other.url)
        with pytest.raises(DataError, match="Set KGML_AUTH_HOST=127"):
            Session(other.url).request("GET")
        monkeypatch.delenv("KGML_AUTH_HOST")
        with pytest.raises(DataError, match="Set KGML_AUTH_HOST"):
            Session(other.url).request("GET")
    assert home.requests[0].headers["Authorization"] == "Bearer abc"
    assert [r.headers["Authorization"] for r in other.requests] == [None] * 4


def test_a_redirect_keeps_the_posted_query():
    with stand_in(in_turn(Reply(status=301, headers={"Location": "/new"}), Reply(b"ok"))) as server:
        assert Session(server.url).request("POST", data={"query": "q"}).url == f"{server.url}/new"
    assert (server.requests[1].method, server.requests[1].parameters) == ("POST", {"query": "q"})


@pytest.mark.parametrize(("location", "message"), [("/again", "more than 10"), ("file:///a", "not followed")])
def test_redirects_that_lead_nowhere(location, message):
    reply = Reply(status=302, headers={"Location": location})
    with stand_in(lambda request: reply) as server, pytest.raises(DataError, match=message):
        Session(server.url).request("GET")


def test_a_busy_server_sets_the_pause(pauses):
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    busy = (
        Reply(status=429, headers={"Retry-After": "7"}),
        Reply(status=503, headers={"Retry-After": later}),
    )
    with stand_in(in_turn(*busy, None, Reply(b"ok"))) as server:
        assert Session(server.url).request("GET").body == b"ok"
    assert pauses == [7, pytest.approx(55, abs=5), 4]


def test_a_long_pause_is_left_to_the_user(pauses):
    reply = Reply(status=503, headers={"Retry-After": "3600"})
    with stand_in(lambda request: reply) as server, pytest.raises(DataError, match="3,600 s"):
        Session(server.url).request("GET")
    assert not pauses


def test_requests_are_spaced(monkeypatch, pauses):
    monkeypatch.setattr(http, "_LOOPBACK", ())
    monkeypatch.setattr(http, "MAX_REQUESTS_PER_S", 0.01)
    with stand_in(lambda request: Reply()) as server:
        for _ in range(3):
            Session(server.url).request("GET")
    assert pauses == pytest.approx([100, 100], abs=10)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(b"x" * 2_000_000),
        Reply(b"x" * 2_000_000, headers={"Content-Length": None}),
        Reply(gzip.compress(b"x" * 2_000_000), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_the_size_limit(monkeypatch, reply):
    monkeypatch.setattr(http, "MAX_ANSWER_BYTES", 1 << 20)
    with stand_in(lambda request: reply) as server, pytest.raises(CutShort, match="limit of 1 MiB"):
        Session(server.url).request("GET")


def test_a_body_shorter_than_its_length():
    reply = Reply(b"half", headers={"Content-Length": 8})
    with stand_in(lambda request: reply) as server, pytest.raises(CutShort, match="broke off"):
        Session(server.url).request("GET")


def test_a_server_that_is_down(pauses):
    with socket.socket() as closed, pytest.raises(Unreachable, match="does not answer"):
        closed.bind(("127.0.0.1", 0))
        Session(f"http://127.0.0.1:{closed.getsockname()[1]}/sparql").request("GET")
    assert not pauses


def test_a_file_is_sent_again_after_a_challenge(tmp_path):
    (file := tmp_path / "graph.nt").write_bytes(b"<urn:a> <urn:b> <urn:c> .\n")
    with stand_in(wanting(BASIC)) as server:
        Session(server.url.replace("://", "://ann:s3cr%2Ft@")).request("PUT", content=file).checked()
    assert [request.body for request in server.requests] == [file.read_bytes()] * 2


def test_an_answer_packed_twice_is_not_unpacked():
    reply = Reply(gzip.compress(gzip.compress(b"x")), headers={"Content-Encoding": "gzip, gzip"})
    with stand_in(lambda request: reply) as server, pytest.raises(DataError, match="not asked for"):
        Session(server.url).request("GET")
