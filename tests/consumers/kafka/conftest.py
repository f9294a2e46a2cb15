import pytest

from idestream_consumers.kafka.partition import Partition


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
