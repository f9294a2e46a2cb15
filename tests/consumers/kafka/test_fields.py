"""Categories, vectors and unlike devices through a worker that is restarted, against a run on a file."""

import json

import numpy as np
import pytest

pytestmark = pytest.mark.kafka


def plant(size):
    """Meters and cameras. One meter falls silent, one time is odd, and a field comes late."""
    random = np.random.default_rng(0)
    for row in range(size):
        unit, works = row % 3 if row < 2400 else 1 + row % 2, int(random.integers(2))
        record = {"at": "01/02/2024 10:00" if row == 700 else 1_700_000_000 + row, "unit": f"u{unit}"}
        if unit == 2:
            record["view"] = random.normal(9 * works, 1, 4).round(3).tolist()
        else:
            record |= {"volt": random.normal(230 - 20 * works), "doing": ("idle", "work")[works]}
        yield record | ({"heat": random.normal(20), "debug": row % 5} if row > 1500 else {})


@pytest.mark.parametrize("by", [[], ["--by", "unit"]])
def test_a_worker_takes_every_field_as_run_does(site, cli, tmp_path, by):
    records, options = list(plant(3000)), ["--time", "at", "--ignore", "debug", *by]
    source, out, events = (tmp_path / f"{name}.jsonl" for name in ("plant", "out", "events"))
    source.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert cli("run", source, *options, "--out", out, "--events", events).code == 0
    for start in range(0, 3000, 1000):
        site.send(records[start : start + 1000])
        site.drain(*options)

    for topic, file in {"assignments": out, "events": events}.items():
        due = [json.loads(line) for line in file.read_text().splitlines()]
        assert [
            {key: got[key] for key in each} for got, each in zip(site.output(topic), due, strict=True)
        ] == due
    changes = {(event.get("field"), event.get("change")) for event in site.output("events")}
    assert ("heat", "appeared") in changes
    assert ((None, "silent") in changes) == bool(by)
