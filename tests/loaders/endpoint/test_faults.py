"""Each way in which a server cuts an answer short ends in the whole cube, or in a clear error."""

import json
import re

import pytest

from kgml.base.errors import DataError
from kgml.kg.vocabulary import REF_AREA, REF_PERIOD
from kgml.loaders.endpoint import dataset, open_endpoint, remote
from kgml.loaders.reading import Reading
from kgml.queries import http
from tests.cubes import EX, PREFIXES, YEARS, rent, rents, rows
from tests.servers import Reply, answering, stand_in

CUBE, CAP = EX + "rents", 37
WHOLE = sorted(rent(area, year) for area in range(60) for year in YEARS)
YEAR = "http://reference.data.gov.uk/id/year/"


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(http, "sleep", lambda seconds: None)
    monkeypatch.setattr(dataset, "SAMPLE", 10)


def bindings(reply):
    return json.loads(reply.body)["results"]["bindings"]


def size(reply):
    return len(bindings(reply)) if reply.body.startswith(b"{") else reply.body.count(b"\n") - 1


def cut(reply, tail=b"", status=200, **headers):
    if reply.body.startswith(b"{"):
        result = json.loads(reply.body)
        del result["results"]["bindings"][CAP:]
        body = json.dumps(result).encode()
        body = body[:-3] if tail else body
    else:
        body = b"".join(reply.body.splitlines(keepends=True)[: CAP + 1])
    return Reply(body + tail, status, reply.headers | {k.replace("_", "-"): v for k, v in headers.items()})


def faulty(fault, turtle=None, tsv=False):
    """Has the fault in every answer of more than CAP rows."""
    sound = answering(PREFIXES + (turtle or rents()), tsv=tsv)
    return lambda request: fault(reply) if size(reply := sound(request)) > CAP else reply


def pulled(url, where=None, **options):
    return sorted(open_endpoint(url, Reading(**options)).read(CUBE, where).table[EX + "rent"])


def is_block(request):
    query = request.parameters["query"]
    return query.startswith("SELECT DISTINCT ?v0 ?v1 ?v2") and "LIMIT" not in query


FAULTS = {
    "Virtuoso's cap": (lambda r: cut(r, X_SPARQL_MaxRows=CAP), False),
    "a cap with 206": (lambda r: cut(r, status=206), False),
    "a cap with no sign": (cut, False),
    "TSV that just ends": (lambda r: cut(r, Content_Length=None), True),
    "Virtuoso's time-out": (lambda r: cut(r, X_SQL_State="S1TAT"), False),
    "Virtuoso's anytime answer": (lambda r: cut(r, X_SPARQL_Anytime="1000"), False),
    "Virtuoso's sorting": (lambda r: Reply(b"Virtuoso 22023 Error SR353: Sorted TOP clause", 500), False),
    "Fuseki, TSV": (lambda r: cut(r, b"##  Query cancelled due to timeout during execution   ##\n"), True),
    "Fuseki, JSON": (lambda r: cut(r, b"\n##  Query cancelled due to timeout during execution ##\n"), False),
    "QLever's 429": (lambda r: Reply(b'{"exception": "Operation timed out"}', 429), True),
    "QLever, mid-stream": (lambda r: cut(r, b"\n !!!!>># An error has occurred while exporting\n"), True),
    "a stack trace": (
        lambda r: cut(r, b"java.util.concurrent.TimeoutException\n\tat java.lang.Thread\n"),
        True,
    ),
    "an error after whole JSON": (lambda r: Reply(cut(r).body + b"Transaction aborted"), False),
    "Response too large": (lambda r: Reply(b"Response too large", 400), False),
    "Request Timeout": (lambda r: Reply(b"Request Timeout", 400), False),
    "503 from the back end": (lambda r: Reply(b"Service Unavailable", 503), False),
    "a dropped connection": (lambda r: None, False),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_whole_cube_arrives(name):
    fault, tsv = FAULTS[name]
    with stand_in(faulty(fault, tsv=tsv)) as server:
        assert pulled(server.url) == WHOLE


@pytest.mark.parametrize("blank", [False, True])
def test_a_row_per_statement_where_there_are_too_many_columns(monkeypatch, blank):
    monkeypatch.setattr(remote, "COLUMNS", 2)
    with stand_in(faulty(cut, rents(15, blank=blank), tsv=True)) as server:
        assert pulled(server.url) == sorted(rent(area, year) for area in range(15) for year in YEARS)


def test_a_time_out_is_not_sent_again():
    with stand_in(faulty(FAULTS["QLever's 429"][0])) as server:
        pulled(server.url)
    sent = [request.body for request in server.requests if is_block(request)]
    assert len(sent) == len(set(sent)) > 2


def test_blank_nodes_numbered_afresh_in_each_answer():
    capped = faulty(cut, rents(blank=True))

    def renumbering(request):
        names = {}
        pattern = rb'("bnode", ?"value": ?")(\w+)'
        return Reply(
            re.sub(
                pattern, lambda m: m[1] + b"b%d" % names.setdefault(m[2], len(names)), capped(request).body
            )
        )

    with stand_in(renumbering) as server:
        source = open_endpoint(server.url, Reading())
        assert sorted(source.read(CUBE).table[EX + "rent"]) == WHOLE
        shapes = source.geography().places.geometry
    assert [shape.bounds[:2] for shape in shapes] == [(area % 10, area // 10) for area in range(60)]


def test_observations_that_no_split_by_codes_would_find():
    odd = f":odd qb:dataSet :rents ; :rent 1e0 . :rents-0-2015 dim:refArea :Z059 ; dim:refPeriod year:2014 . {rents()}"
    with stand_in(faulty(cut, odd)) as server:
        assert sorted(set(pulled(server.url))) == [1.0, *WHOLE]


def test_code_lists_stand_in_where_distinct_values_time_out():
    capped = faulty(cut)

    def answer(request):
        query = request.parameters["query"]
        listing = re.search(r"SELECT DISTINCT \?(v0|p) WHERE", query) and "LIMIT" not in query
        return Reply(b"Request Timeout", 400) if listing else capped(request)

    with stand_in(answer) as server:
        source = open_endpoint(server.url, Reading())
        assert source.periods(CUBE) == [f"{YEAR}2014", f"{YEAR}2015"]
        assert sorted(source.read(CUBE).table[EX + "rent"]) == WHOLE


def test_a_partial_count_is_an_error():
    sound = answering(PREFIXES + rents())

    def answer(request):
        reply = sound(request)
        return (
            Reply(reply.body.replace(b'"120"', b'"37"'), headers={"X-SQL-State": "S1TAT"})
            if b'"120"' in reply.body
            else reply
        )

    with stand_in(answer) as server, pytest.raises(DataError, match=r"(?s)ran out of time.*--period"):
        pulled(server.url)


def test_a_server_that_always_holds_back_a_row_is_an_error():
    sound = answering(PREFIXES + rents(), tsv=True)

    def answer(request):
        lines = sound(request).body.splitlines(keepends=True)
        hidden = "LIMIT 10" not in request.parameters["query"]
        return Reply(b"".join(line for line in lines if not (hidden and b"/rents-41-2015>" in line)))

    with stand_in(answer) as server, pytest.raises(DataError, match="cannot be fetched whole"):
        pulled(server.url)


def test_a_slice_is_pushed_into_the_query():
    sound, sent = answering(PREFIXES + rents()), []

    def answer(request):
        reply = sound(request)
        sent.extend([size(reply)] if is_block(request) else [])
        return reply

    with stand_in(answer) as server:
        where = {REF_PERIOD: [f"{YEAR}2015"], REF_AREA: [EX + "Z003", EX + "Z004"]}
        assert pulled(server.url, where) == [rent(3, 2015), rent(4, 2015)]
        assert pulled(server.url, {REF_PERIOD: []}) == []
    assert sent == [2]


def test_an_interrupted_pull_resumes(monkeypatch):
    monkeypatch.setattr(remote, "BLOCK", 20)
    sound, served, most = answering(PREFIXES + rents()), [], 4

    def answer(request):
        if is_block(request):
            if len(served) == most:
                return Reply(b"Something broke", 500)
            served.append(request.body)
        return sound(request)

    with stand_in(answer) as server:
        with pytest.raises(DataError, match="Something broke"):
            pulled(server.url)
        most = None
        assert pulled(server.url) == WHOLE
    assert len(served) == len(set(served)) == 6


@pytest.mark.parametrize("sample", [10, 1000])
def test_the_cache_is_used_until_the_data_changes(monkeypatch, sample):
    monkeypatch.setattr(dataset, "SAMPLE", sample)
    answers = [answering(PREFIXES + rents())]

    def fetched(**options):
        server.requests.clear()
        return pulled(server.url, **options), any(map(is_block, server.requests))

    with stand_in(lambda request: answers[-1](request)) as server:
        assert fetched() == (WHOLE, True)
        assert fetched() == (WHOLE, False)
        assert fetched(refresh=True) == (WHOLE, True)
        answers.append(answering(PREFIXES + rents().replace(repr(WHOLE[-1]), repr(WHOLE[-1] + 0.01))))
        assert fetched() == ([*WHOLE[:-1], WHOLE[-1] + 0.01], True)
        answers.append(answering(PREFIXES + rents(61)))
        assert len(fetched()[0]) == 122


def test_offline_uses_the_cache_alone(monkeypatch):
    monkeypatch.setattr(remote, "now", lambda: "2020-01-01T00:00:00+00:00")
    with stand_in(faulty(cut)) as server:
        with pytest.raises(DataError, match="without --offline"):
            pulled(server.url, offline=True)
        assert not server.requests
        online = open_endpoint(server.url, Reading())
        cube, places = online.read(CUBE), online.geography()
        server.requests.clear()
        offline = open_endpoint(server.url, Reading(offline=True))
        assert rows(offline.read(CUBE)).equals(rows(cube))
        assert offline.geography().places.equals(places.places)
        assert len(pulled(server.url, {REF_PERIOD: [f"{YEAR}2015"]}, offline=True)) == 60
        assert not server.requests
    assert offline.origins() == online.origins()
    assert offline.origins()[0].fetched == "2020-01-01T00:00:00+00:00"


def test_a_portal_is_probed_and_not_downloaded():
    others = [rents(2, f"far{n}", "F") for n in range(200)]
    near = [rents(60, "wages"), rents(20, "some")]
    with stand_in(answering(PREFIXES + "".join([rents(), *others, *near]))) as server:
        source = open_endpoint(server.url, Reading(cube="rents"))
        places = source.geography().places.index
        before = len(server.requests)
        found = source.covering([place for place in places if "/Z" in place])
    assert len(source.titles()) == 203
    assert found == [EX + "rents", EX + "some", EX + "wages"]
    assert len(server.requests) - before < 50
    assert not any(b"far7" in r.body and b"OPTIONAL" in r.body for r in server.requests)
