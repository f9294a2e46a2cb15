"""Fixtures for every test folder. KAFKA_TEST_BROKER=HOST:PORT points `broker` at a running node."""

import logging
import os
import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.broker.node import PROGRAMS, Broker
from tests.needs import need

LIBRARIES = ["confluent", "kafka-python"]
both_clients = pytest.mark.parametrize("library", LIBRARIES)


def need_programs(packages):
    for program, package in packages.items():
        need(program, f"apt-get install {package}")


@pytest.fixture(scope="session")
def own_broker():
    """A node that a test may `stop`, if it calls `start` again."""
    need_programs(PROGRAMS)
    with Broker() as node:
        yield node


@pytest.fixture(scope="session")
def broker(request):
    """A node with an `address`, shared by all tests: name topics and groups with `unique`."""
    if address := os.environ.get("KAFKA_TEST_BROKER"):
        return SimpleNamespace(address=address)
    return request.getfixturevalue("own_broker")


@pytest.fixture
def library():
    """The client library under test. `both_clients` runs a test with each; KAFKA_TEST_CLIENT sets it."""
    return os.environ.get("KAFKA_TEST_CLIENT", "confluent")


@pytest.fixture
def connection(broker, library):
    from idestream_core.transport.client import Connection

    return Connection(broker.address, library=library)


@pytest.fixture
def unique():
    """Makes a topic or group name that no other test uses."""
    suffix = uuid.uuid4().hex[:8]
    return lambda name: f"{name}-{suffix}"


@pytest.fixture
def site_at(cli, tmp_path, unique, caplog, library):
    """Makes an input topic and a group of workers, on the broker at an address."""
    from idestream_core.transport.client import Connection
    from tests.consumers.kafka.site import Site

    caplog.set_level(logging.INFO, "idestream_consumers")

    def site_at(address, library=library, group="g"):
        return closing(Site(Connection(address, library=library), cli, tmp_path, unique("in"), unique(group)))

    return site_at


@pytest.fixture
def site(site_at, broker):
    with site_at(broker.address) as site:
        yield site
