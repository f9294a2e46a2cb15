from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.page.render import Page
from idestream_consumers.reporting.page.sheet import Asked
from idestream_core.data.batch import Batch
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.consumers.scripted import feed, scrape
from tests.streams import generate, names


@pytest.mark.slow
def test_looking_from_another_thread_at_a_dirty_stream_never_fails_and_changes_nothing():
    x = generate("births", 12_000, dims=4)[0]
    x[::53, 0], x[500::701, 1], x[:, 2] = np.nan, 1e300, 7
    table = pa.table(dict(zip(names(4), x.T, strict=True)))
    batches = [Batch.of(table.slice(start, 40)) for start in range(0, len(table), 40)]
    watched, alone = (Pipeline(Settings(models=("ide", "birch", "som"))) for _ in range(2))
    monitor = Monitor("dirty", views=True)
    page, looks = Page(monitor), []
    with ThreadPoolExecutor(2) as pool:
        for number, batch in enumerate(batches):
            monitor.observe(watched, watched.process(batch))
            alone.process(batch)
            if number < 4 or number % 10 == 0:
                monitor.catch_up()
                looks += [pool.submit(page.sheet, f"{name}.0", Asked()) for name in watched.settings.models]
                looks.append(pool.submit(scrape, monitor))
    assert all(look.result() for look in looks)
    assert watched.fingerprint() == alone.fingerprint()
    assert scrape(monitor)["records_total"][0].value == 12_000


@pytest.mark.slow
def test_an_alarm_in_the_middle_of_one_large_batch_shows_in_the_entropy_trace():
    x, _, changes = generate("births", 8000, dims=4)
    monitor = Monitor("births", views=True)
    feed(monitor, Pipeline(Settings()), dict(zip(names(4), x.T, strict=True)))
    timeline = monitor.partitions[0].models["ide"].timeline
    rows, entropy, _, alarm = timeline.peaks(timeline.stretches()).T
    assert any(abs(rows[entropy >= alarm] - changes[0]) < 200)
