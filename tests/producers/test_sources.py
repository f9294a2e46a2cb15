import time

import pytest

from idestream_core.errors import UserError
from idestream_producers import order, pacing
from idestream_producers.readers import content
from idestream_producers.sources import SourceOptions, open_source
from tests.producers.reading import rows


@pytest.fixture
def counting(tmp_path):
    path = tmp_path / "n.csv"
    path.write_text("n,m\n" + "".join(f"{n},0\n" for n in range(300)))
    return path


def numbers(source, **options):
    return [row["n"] for row in rows(source, **options)]


def test_a_limit_counts_across_loops(counting):
    assert numbers(counting, limit=7) == list(range(7))
    assert numbers(counting, limit=650, loop=True) == [n % 300 for n in range(650)]


def test_looping_over_nothing_ends(tmp_path):
    (tmp_path / "empty.csv").write_text("a,b\n")
    assert rows(tmp_path / "empty.csv", loop=True) == []


def test_a_shuffle_is_a_permutation_that_depends_on_the_seed_alone(counting, monkeypatch):
    shuffled = numbers(counting, shuffle=0)
    assert sorted(shuffled) == list(range(300)) != shuffled != numbers(counting, shuffle=1)
    monkeypatch.setattr(content, "BLOCK_BYTES", 64)
    monkeypatch.setattr(order, "BATCH_BYTES", 64)
    assert numbers(counting, shuffle=0, limit=50) == shuffled[:50]


def test_a_shuffle_carries_faults_and_changing_columns_along(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n3\n4,5\n")
    (tmp_path / "2.jsonl").write_text('{"a": 0.5, "b": "high", "c": 1}\n')
    (tmp_path / "3.jsonl").write_text("nonsense\n")
    expected = [{"a": 1, "b": 2, "c": None}, {"a": 4, "b": 5, "c": None}, {"a": 0.5, "b": "high", "c": 1}]
    found = rows(tmp_path, shuffle=3)
    assert len(found) == 5
    assert all(row in found for row in [*expected, (3, "ragged"), (1, "not_json")])


def test_sorting_follows_the_instant_and_keeps_ties_and_untimed_records_in_place(tmp_path):
    times = ["2024-01-01T12:00+00:00", "", "2024-01-01T13:00+02:00", "2024-01-01T12:00Z", "2023-12-31T00:00Z"]
    (tmp_path / "t.csv").write_text("t,n\n" + "".join(f"{time},{n}\n" for n, time in enumerate(times)))
    assert numbers(tmp_path / "t.csv", sort=True, time=("t",)) == [4, 2, 0, 1, 3]


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only while the code under test sleeps."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(pacing, "time", Clock())
    return pacing.time


def arrivals(clock, path, **options):
    batches = open_source(str(path), SourceOptions(**options)).batches()
    return [clock.now for batch in batches for _ in range(batch.size)]


@pytest.mark.parametrize("rate", [0.5, 40, 5000])
def test_records_arrive_at_the_rate(clock, counting, rate):
    due = [n / rate for n in range(600)]
    assert arrivals(clock, counting, rate=rate, loop=True, limit=600) == pytest.approx(due, abs=0.021)


def test_a_stall_is_not_followed_by_a_burst(clock, counting):
    batches = open_source(str(counting), SourceOptions(rate=10)).batches()
    next(batches)
    clock.now += 60
    assert next(batches).size == 1


def test_speed_replays_the_recorded_pace(clock, tmp_path):
    minutes = ["00", "10", "05", "25"]
    (tmp_path / "t.csv").write_text("t,n\n" + "".join(f"2024-01-01 00:{m}:00,1\n" for m in minutes))
    assert arrivals(clock, tmp_path / "t.csv", speed=600, time=("t",)) == pytest.approx(
        [0, 1, 1, 3], abs=0.03
    )


def test_pacing_really_waits(counting):
    start = time.monotonic()
    assert len(rows(counting, rate=100, limit=11)) == 11
    assert time.monotonic() - start >= 0.1


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("kdd98", {}, "no such file.*kdd99"),
        ("-", {"shuffle": 0}, "--shuffle needs a file"),
        ("-", {"loop": True}, "--loop needs a file"),
        (".", {"sort": True}, "--sort needs --time"),
        (".", {"speed": 2}, "--speed needs --time"),
        (".", {"sort": True, "shuffle": 1, "time": ("t",)}, "contradict"),
    ],
)
def test_what_cannot_be_done_is_refused_before_reading(source, options, message):
    with pytest.raises(UserError, match=message):
        open_source(source, SourceOptions(**options))


@pytest.mark.parametrize(
    "options", [{"shuffle": 3}, {"sort": True, "time": ("at",)}], ids=["shuffle", "sort"]
)
def test_a_source_beyond_memory_gets_the_same_order(tmp_path, monkeypatch, options):
    lines = [f'{{"at": {1_700_000_000 + n * 7 % 50}, "n": {n}, "e": [{n}, 0]}}' for n in range(200)]
    lines[60:70] = ["broken"] * 10
    (tmp_path / "t.jsonl").write_text("\n".join(lines))
    in_memory = rows(tmp_path / "t.jsonl", **options)
    monkeypatch.setattr(content, "BLOCK_BYTES", 64)
    monkeypatch.setattr(order, "HELD_BYTES", 700)
    assert rows(tmp_path / "t.jsonl", **options) == in_memory != rows(tmp_path / "t.jsonl")
