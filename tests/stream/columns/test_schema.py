import pytest

from tests.feeding import blobs, run

CHANGE_AT = 1500
RECORDS = [record | {"status": "ok"} for record in blobs(2500, fields="abc")]
CHANGES = {
    ("c", "disappeared"): lambda record: {name: value for name, value in record.items() if name != "c"},
    ("d", "appeared"): lambda record: record | {"d": 1.5},
    ("c", "changed type to text"): lambda record: record | {"c": "warm"},
    ("status", "changed type to number"): lambda record: record | {"status": 0},
}


def changed(change, length=1000):
    stop = CHANGE_AT + length
    return [*RECORDS[:CHANGE_AT], *map(change, RECORDS[CHANGE_AT:stop]), *RECORDS[stop:]]


@pytest.mark.parametrize("expected", CHANGES)
def test_a_lasting_change_raises_one_event_and_the_stream_goes_on(expected):
    result = run(changed(CHANGES[expected]))
    [event] = [event for event in result.events if event.type == "schema"]
    assert (event.field, event.change) == expected
    assert CHANGE_AT < event.row < CHANGE_AT + 300
    assert all(row <= event.row for row, _ in result.rejects)
    assert (result.features[:3], result.failing) == (("a", "b", "c"), None)


@pytest.mark.parametrize("expected", CHANGES)
def test_a_short_burst_raises_none(expected):
    assert run(changed(CHANGES[expected], 40)).schema == []


def test_numbers_that_turn_into_strings_are_no_change():
    result = run(changed(lambda record: {name: str(value) for name, value in record.items()}))
    assert (result.schema, result.outputs) == ([], run(RECORDS).outputs)


def test_unknown_fields_are_counted_until_they_are_judged():
    assert run(changed(CHANGES["d", "appeared"])).unknown == 63


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda record: b"\x08\x96\x01", "not_utf8"),
        (lambda record: {"data": record}, "no_features"),
        (lambda record: {"status": "ok"}, "no_features"),
        (lambda record: dict.fromkeys(record, "text"), "no_features"),
    ],
)
@pytest.mark.parametrize("cuts", [range(0, 2500, 500), range(CHANGE_AT, 2500, 7)])
def test_a_change_of_format_makes_the_pipeline_say_that_it_is_failing(change, reason, cuts):
    assert reason in run(changed(change), cuts).failing


def test_a_long_gap_in_the_measurements_is_neither_a_change_nor_a_failure():
    result = run(changed(lambda record: record | dict.fromkeys("abc"), 900), range(0, 2500, 100))
    assert (len(result.rejects), result.schema, result.failing) == (900, [], None)


def test_a_return_to_the_heartbeats_that_opened_the_stream_is_neither():
    heartbeats = [{"type": "ping", "uptime": 5}] * 400
    result = run([*heartbeats, *RECORDS, *heartbeats, *RECORDS], range(0, 5800, 100))
    assert (len(result.rejects), result.schema, result.failing) == (800, [], None)


def test_a_rare_feature_that_turns_into_regular_text_is_rejected_alike_in_any_batches():
    records = [
        each | {"d": 1.5 if row < 9 else "off" if row > 300 else None} for row, each in enumerate(blobs(900))
    ]
    rejects = run(records).rejects
    assert rejects == run(records, range(0, 900, 20)).rejects
    assert 0 < len(rejects) < 200
