import logging
from contextlib import closing

import pytest

from idestream_consumers.kafka.partition import Partition
from idestream_core.transport.client import Connection
from tests.consumers.kafka.site import Site


@pytest.fixture
def site_at(cli, tmp_path, unique, caplog, library):
    caplog.set_level(logging.INFO, "idestream_consumers")

    def site_at(address, library=library, group="g"):
        return closing(Site(Connection(address, library=library), cli, tmp_path, unique("in"), unique(group)))

    return site_at


@pytest.fixture
def site(site_at, broker):
    with site_at(broker.address) as site:
        yield site


@pytest.fixture
def own_site(site_at, own_broker):
    """On a broker that the test may stop."""
    with site_at(own_broker.address) as site:
        yield site
    if own_broker.process.poll() is not None:
        own_broker.start()


@pytest.fixture
def without_last_checkpoint(monkeypatch):
    """Workers stop as if killed: only their first transaction holds a checkpoint."""
    monkeypatch.setattr(Partition, "unsaved", False)
    monkeypatch.setattr(Partition, "checkpoint_due", False)
