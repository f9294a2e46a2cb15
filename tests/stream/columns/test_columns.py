import numpy as np
import pytest

from idestream_core.errors import SettingError
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_producers.sources import SourceOptions, open_source
from tests.feeding import as_text, beside, blobs, run
from tests.needs import need_data

SIZE = 150
STEPS = np.arange(SIZE)
NOISE = np.random.default_rng(1).random(SIZE)
DRAWS = (NOISE * 900).astype(int)


def with_column(name, values):
    return beside(name, np.array(values).tolist())


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("n", STEPS, "counter"),
        ("packets", np.cumsum(DRAWS), "counter"),
        ("starts", STEPS // 3, "counter"),
        ("Betriebsstunden", np.round(812 + STEPS / 60, 2), "counter"),
        ("id.orig_p", DRAWS, "id"),
        ("src_port", DRAWS, "id"),
        ("reading", np.cumsum(NOISE), "counter"),
        ("energy_kwh", (STEPS // 5) / 10, "counter"),
        ("uptime_s", DRAWS, "counter"),
        ("Unnamed: 0", DRAWS, "id"),
        ("", DRAWS, "id"),
        ("orderID", DRAWS, "id"),
        ("Invoice Number", DRAWS, "id"),
        ("when", 1.7e9 + STEPS // 10, "time"),
        ("created_at", 1.7e12 + DRAWS, "time"),
        ("t", STEPS / 10, "time"),
        ("Timestamp", NOISE, "time"),
        ("when", ["2024-01-01T00:00:00"] * SIZE, "time"),
        ("Class", DRAWS % 3, "named like a label"),
        ("target", DRAWS % 2, "named like a label"),
        ("is_anomaly", DRAWS % 2 == 0, "named like a label"),
        (" Label ", DRAWS % 3, "label"),
        ("ORDERNUMBER", DRAWS, "id"),
        ("sessionid", DRAWS, "id"),
        ("ID_CLIENT", DRAWS, "id"),
        ("Order #", DRAWS, "id"),
        ("Kundennummer", DRAWS, "id"),
        ("attack_cat", DRAWS % 3, "named like a label"),
        ("y", DRAWS % 3, "named like a label"),
        ("updated_at", 1.6e9 + DRAWS % 100 * 1e6, "time"),
        ("shipped", 20240101 + DRAWS % 28, "time"),
    ],
)
def test_a_column_that_measures_nothing_is_left_out_and_named(name, values, why):
    result = run(with_column(name, values))
    shown = name.strip() or '""'
    assert result.pipeline.describe_columns() == f"Using 2 columns: a, b. Left out: {shown} ({why})."
    assert result.clusters == run(blobs(SIZE)).clusters


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("failed_logins", [0] * SIZE),
        ("temperature", 20 + STEPS / 100),
        ("temperature", np.round(20 + np.sin(STEPS / 200), 2)),
        ("T", 20 + np.sin(STEPS / 200)),
        ("level", STEPS),
        ("f7", 20 + np.sin(STEPS / 200)),
        ("f8", 20 + STEPS / 10 + NOISE / 50),
        ("queue", STEPS // 8),
        ("response_time", NOISE),
        ("heat_index", DRAWS),
        ("temp_target", DRAWS),
        ("total", NOISE),
        ("y", DRAWS),
        ("NO", DRAWS),
        ("hr", 60 + DRAWS % 40),
        ("amount_paid", DRAWS),
        ("number_of_items", DRAWS),
        ("bytes", 20_240_000 + DRAWS),
        ("frequency", 1e9 + NOISE),
        ("door_open", DRAWS % 2 == 0),
        ("late", [None] * 60 + list(NOISE[60:])),
    ],
)
def test_a_real_feature_is_kept(name, values):
    assert run(with_column(name, values)).features == ("a", "b", name)


def test_rising_columns_are_used_when_there_are_no_others():
    assert run([{"x": step, "y": 2 * step} for step in range(SIZE)]).features == ("x", "y")


def test_features_and_ignore_overrule_the_choice_in_any_spelling():
    records = with_column("Row Id", STEPS)
    assert run(records, features=("row_id", " B")).features == ("Row Id", "b")
    assert run(records, ignore=("A ",)).features == ("b",)


def test_a_name_may_change_its_case_and_spaces_between_records():
    records = blobs(300)
    respelled = [
        {" A": each["a"], "B ": each["b"]} if index % 3 == 2 else each for index, each in enumerate(records)
    ]
    assert run(respelled).outputs == run(records).outputs


def test_two_columns_that_differ_only_in_case_stay_two():
    plain, cased = run(blobs(300)), run(blobs(300, fields=("p", "P")))
    assert (cased.features, cased.outputs) == (("p", "P"), plain.outputs)


@pytest.mark.parametrize("mark", ["?", "NA", "null", "", " n/a ", "NaN", "inf", "---", "#DIV/0!"])
def test_a_mark_for_no_value_is_a_missing_value(mark):
    def gaps(gap):
        return [each | {"a": gap} if index % 10 == 0 else each for index, each in enumerate(blobs(200))]

    marked = run(gaps(mark), form=as_text)
    assert (marked.outputs, marked.rejects) == (run(gaps(None)).outputs, [])
    assert marked.missing > 0


@pytest.mark.parametrize("row", [5, 150])
@pytest.mark.parametrize(
    ("record", "reason"),
    [({"a": "high", "b": 1}, "not_a_number"), ({"a": None}, "no_features"), ({"other": 1}, "no_features")],
)
def test_a_record_that_cannot_be_placed_is_a_reject(record, reason, row):
    records = blobs(400)
    result = run([*records[:row], record, *records[row:]])
    assert result.rejects == [(row, reason)]
    assert (result.features, result.clusters) == (("a", "b"), run(records).clusters)


@pytest.mark.parametrize("size", [10, 300])
@pytest.mark.parametrize(
    "settings",
    [
        {"features": ("nope",)},
        {"features": ("a", "nope")},
        {"label": "nope"},
        {"ignore": ("nope",)},
        {"keep": ("nope",)},
        {"by": "nope"},
        {"time": ("nope",)},
    ],
)
def test_an_unknown_column_is_named_with_those_that_exist(settings, size):
    [option] = settings
    with pytest.raises(SettingError, match=f"^--{option}: there is no column 'nope'; the columns are a, b$"):
        run(blobs(size), **settings).pipeline.settle()


def test_a_field_that_is_null_through_the_first_sample_is_taken_up():
    records = [
        each | {"c": None} if index < 300 else each for index, each in enumerate(blobs(900, fields="abc"))
    ]
    result = run(records)
    assert (result.features, result.schema, result.rejects) == (("a", "b", "c"), [("c", "appeared")], [])


HEARTBEATS = [
    {"type": "ping", "ts": 1_700_000_000},
    {"battery": 3.3},
    {"alive": True, "seq": 7},
    {"type": "heartbeat", "battery": 3.3, "rssi": -70, "heap": 9000},
]


@pytest.mark.parametrize("count", [5, 60, 1500])
@pytest.mark.parametrize("heartbeat", HEARTBEATS)
def test_a_stream_that_opens_with_heartbeats_ends_on_the_right_columns(heartbeat, count):
    result = run([heartbeat] * count + blobs(500))
    assert (result.features, result.failing) == (("a", "b"), None)
    assert [output["row"] for output in result.outputs[-500:]] == list(range(count, count + 500))
    assert len(set(result.clusters[-200:]) - {-1}) == 2


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_partitions_with_different_mixes_of_messages_choose_the_same_columns(share, seed):
    narrow = np.random.default_rng(seed).random(800) < share
    kinds = zip(narrow, blobs(800, fields=("volt", "amp")), blobs(800, fields="abc"), strict=True)
    result = run([small if is_narrow else large for is_narrow, small, large in kinds])
    assert (result.features, result.failing) == (("a", "b", "c"), None)


@pytest.mark.parametrize("cuts", [(), range(0, 600, 7)])
def test_a_column_taken_for_a_counter_is_used_once_it_falls_but_not_if_it_only_restarts(cuts):
    records = [each | {"far": 200 - abs(row - 200), "n": row % 350} for row, each in enumerate(blobs(600))]
    result = run(records, cuts)
    assert (result.features, result.schema) == (("a", "b", "far"), [("far", "is now a feature")])


def test_y_is_a_label_beside_numbered_xs_and_a_coordinate_beside_x():
    for fields, expected in [(("x1", "x2"), ("x1", "x2")), (("x",), ("x", "y"))]:
        assert (
            run([each | {"y": row % 3} for row, each in enumerate(blobs(99, fields=fields))]).features
            == expected
        )


@pytest.mark.parametrize(
    ("name", "file", "count"),
    [
        ("kdd99", "kddcup.data_10_percent.gz", 34),
        ("covertype", "covtype.data.gz", 10),
        ("power", "household_power_consumption.zip", 7),
        ("weather-prediction", "weather_prediction_dataset.csv.gz", 163),
    ],
)
def test_every_feature_of_a_data_set_is_chosen_with_no_option(name, file, count):
    need_data(file)
    pipeline = Pipeline(Settings())
    results = [pipeline.process(batch) for batch in open_source(name, SourceOptions(limit=WARM_UP)).batches()]
    assert len(results[-1].features) == count


def test_named_columns_need_not_be_in_the_opening_heartbeats():
    records = [{"battery": 3.3}] * 200 + [each | {"kind": "x"} for each in blobs(200)]
    assert run(records, range(0, 400, 50), label="kind").outputs[-1]["label"] == "x"
