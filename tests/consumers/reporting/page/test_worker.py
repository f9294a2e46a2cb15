import re

import pytest

from tests.broker.messages import wait_until

pytestmark = pytest.mark.kafka


def test_a_worker_shows_each_of_its_partitions_and_their_final_figures(tab, site):
    site.create(partitions=3)
    for partition, records in enumerate((2500, 500, 1000)):
        site.feed(records, partition)
    worker = site.spawn()
    worker.wait_ready()
    tab.open(wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+/", worker.log))[0])
    tab.until(lambda: tab.texts("#partition-menu option") == ["0", "1", "2"])
    assert tab.text("h1") == site.topic
    tab.choose("#partition-menu", "2")
    tab.until(lambda: tab.tiles().get("Records") == "1,000")
    site.feed(250, 2)
    tab.until(lambda: tab.tiles()["Records"] == "1,250")
    worker.stop()
    tab.until(lambda: tab.text("#status").startswith("Finished"))
    assert tab.texts("#elsewhere a") == ["0"]
    tab.click("#elsewhere a")
    tab.until(lambda: tab.tiles().get("Records") == "2,500")
    assert tab.dots("#answer")
