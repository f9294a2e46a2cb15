"""A hundred kills over five million records, with the default timeouts."""

import random
import statistics
import time

import pytest

from tests.broker.fixtures import both_clients
from tests.broker.messages import wait_until

pytestmark = [pytest.mark.kafka, pytest.mark.soak]

KILLS = 100
RECORDS = 5_000_000
RATE = 2000  # records a second; no faster, since the supply must outlast the kills on a slow machine


@both_clients
def test_a_hundred_kills_lose_repeat_and_change_nothing(site):
    chance = random.Random(0)
    site.create(4)
    recoveries = []

    def replace(worker):
        worker.kill()
        worker.wait()
        live[live.index(worker)] = successor = site.spawn(environment={})
        return successor

    with site.load(RATE, RECORDS, phase=20_000):
        live = [site.spawn(environment={}) for _ in range(2)]
        site.wait_for_commits()
        while len(site.workers) < 2 + KILLS:
            time.sleep(chance.uniform(0, 2))
            killed = time.monotonic()
            successor = replace(chance.choice(live))
            if chance.random() < 0.25:  # and again, as the successor restores
                wait_until(lambda: "assigned partitions" in successor.log)  # noqa: B023
                time.sleep(chance.uniform(0, 0.3))
                killed = time.monotonic()
                successor = replace(successor)
            wait_until(lambda: "assigned partitions" in successor.log)  # noqa: B023
            site.wait_for_commits()
            recoveries.append(time.monotonic() - killed)
    for worker in live:
        worker.stop()

    counts = site.audit()
    print(
        f"\n{len(site.workers) - 2} kills: {dict(counts)}\nseconds from a kill until every partition commits "
        f"again: median {statistics.median(recoveries):.1f}, worst {max(recoveries):.1f}"
    )
    assert counts["records"] == RECORDS
    assert (counts["lost"], counts["repeated"], counts["differing"]) == (0, 0, 0)
