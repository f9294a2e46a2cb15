import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
from idestream_core.errors import UserError
from tests.consumers.scripted import drift, feed, groups, parse, recovered, scripted_pipeline, stamps


def get(address, path, **headers):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as reply:
        return reply.status, reply.read().decode()


@pytest.fixture
def monitor():
    return Monitor("plant", views=True, ready=False)


@pytest.fixture
def address(monitor):
    with serve(monitor, "127.0.0.1", 0) as url:
        yield url


def test_a_worker_that_restores_is_healthy_but_not_ready(monitor, address):
    assert (get(address, "/healthz")[0], get(address, "/readyz")[0]) == (200, 503)
    monitor.ready = True
    assert get(address, "/readyz")[0] == 200


def test_the_page_and_the_metrics_answer_before_the_first_record_and_after(monitor, address):
    assert "Waiting for records" in get(address, "/")[1]
    assert "records_total" not in parse(get(address, "/metrics")[1])
    feed(monitor, scripted_pipeline(), groups(1))
    assert "<dd>1,000</dd>" in get(address, "/")[1]
    assert parse(get(address, "/metrics")[1])["records_total"][0].value == 1000


@pytest.mark.parametrize("path", ["/render.py", "/../server.py", "/sheet.html"])
def test_only_the_pages_own_files_are_served(address, path):
    assert get(address, path)[0] == 404


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:80", 200), ("[::1]", 200), ("other.example:80", 403)]
)
def test_on_loopback_the_page_answers_to_no_foreign_name(address, host, status):
    assert get(address, "/", Host=host)[0] == status


def test_a_port_that_is_taken_gets_one_clear_line(monitor, address):
    port = urlsplit(address).port
    with pytest.raises(UserError, match=f"127.0.0.1:{port}.*--port"), serve(monitor, "127.0.0.1", port):
        pass


def test_the_api_says_what_each_cluster_is_and_ranks_the_changes(monitor, address):
    times = stamps(range(3000))
    events = [drift(1050, 2), recovered(2050, 1050, start_time=times[2000]), drift(2950, 9)]
    feed(monitor, scripted_pipeline(time=("at",)), groups(1, 2, 1) | {"at": times}, events=events)
    largest, other = json.loads(get(address, "/api/clusters")[1])
    assert (largest["cluster"], largest["records"], largest["state"]) == (1, 1900, "live")
    assert other["description"] == "group high (2), level high (20)"
    assert (other["typical"], other["examples"]) == ({"group": 2, "level": 20}, [1000, 1001, 1002])
    assert (other["first_time"], other["last_row"]) == (times[1000], 1999)
    first, second = json.loads(get(address, "/api/changes")[1])
    assert (first["start_row"], first["end_time"], first["state"]) == (1000, times[2000], "recovered")
    assert (first["importance"], first["description"]) == (2000, "level fell from 240.8 to 235.6.")
    assert list(first["features"][0]) == ["name", "before", "after", "what", "value", "partner"]
    assert (second["end_row"], second["rows"], second["state"]) == (None, 100, "open")


def test_the_api_gives_one_devices_answers_if_asked(monitor, address):
    columns = groups(*[1, 2] * 500, each=1) | {"machine": ["a b", "c"] * 500}
    feed(monitor, scripted_pipeline(by="machine"), columns, events=[drift(901, 2, device="c")])
    assert [each["device"] for each in json.loads(get(address, "/api/clusters")[1])] == ["a b", "c"]
    assert [each["cluster"] for each in json.loads(get(address, "/api/clusters?device=a%20b")[1])] == [1]
    assert get(address, "/api/changes?device=a%20b") == (200, "[]")
