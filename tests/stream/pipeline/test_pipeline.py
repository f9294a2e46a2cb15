import subprocess
import sys

import numpy as np
import pytest

from idestream import IDEStream
from idestream_core.data.batch import Batch
from idestream_core.errors import SettingError, StateError
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.pipeline.saving import load, save
from idestream_core.settings import Settings
from tests import streams
from tests.feeding import as_json, as_text, blobs, feed, run


def untidy(seed, size=1600):
    """Heartbeats, gaps, junk, several devices, and fields that come, go and change type."""
    random = np.random.default_rng(seed)
    opening, late, gone, worded = random.integers([0, 0, 200, 200], [150, 1300, 1300, 1300])
    records = []
    for index, record in enumerate(blobs(size, seed, "abcd")):
        record |= {
            "label": index % 2,
            "ts": 1_700_000_000 + index,
            "unit": f"u{random.integers(3 + index // 400)}",
        }
        record["far"] = int(late - abs(index - late))
        record |= {"site": f"s{random.geometric(0.04)}", "lot": f"lot {index // 90}"}
        record |= {"v": [record["a"], -9] if record["unit"] != "u1" else None} if index > gone / 2 else {}
        record["unit"] = "u0" if record["unit"] == "u2" and worded < index < worded + 250 else record["unit"]
        draw = random.random()
        if index < opening or draw < 0.03:
            record = {"label": None, "ts": record["ts"], "unit": "u0", "battery": 3.3}
        elif draw < 0.1:
            record[str(random.choice([*"abcd", "unit"]))] = [None, "?", "junk"][random.integers(3)]
        else:
            record |= {"d": None} if index < late else {}
            record |= {"c": None} if index > gone else {}
            record |= {"b": "off"} if worded < index < worded + 300 else {}
        records.append(record)
    return records


SETTINGS = [
    {},
    {"time": ("ts",), "by": "unit", "max_devices": 4},
    {"features": ("d", "a", "b"), "keep": ("ts",)},
    {"by": "unit", "learn_first": 250, "missing": ("-9", "junk")},
    {"learn_first": 700},
]


@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 15))])
def test_results_and_state_depend_neither_on_batches_nor_on_form_nor_on_restarts(seed):
    settings, records = Settings(**SETTINGS[seed % len(SETTINGS)]), untidy(seed)
    expected = feed(Pipeline(settings), records)
    random = np.random.default_rng(seed)
    cuts = [*random.integers(len(records), size=25).tolist(), *range(60, 70)]
    for form in (as_json, as_text):
        pipeline, outputs, events, rejects, start = Pipeline(settings), [], [], [], 0
        for stop in sorted({30, 200, *random.integers(len(records), size=3).tolist(), len(records)}):
            part = feed(
                pipeline, records[start:stop], [cut - start for cut in cuts if start < cut < stop], form
            )
            outputs, events, rejects = outputs + part.outputs, events + part.events, rejects + part.rejects
            saved, pipeline, start = pipeline.checkpoint(), Pipeline(settings), stop
            pipeline.restore(saved)
        assert (rejects, events) == (expected.rejects, expected.events)
        assert outputs == expected.outputs
        assert pipeline.fingerprint() == expected.pipeline.fingerprint()
        assert save(pipeline) == save(expected.pipeline)


def test_assignments_and_events_are_those_of_the_python_interface():
    stream = streams.generate("births", 12_000, dims=12, phase=3000)
    model, result = IDEStream(), run(streams.records(stream), [10, 1000])
    assert result.clusters == model.predict_then_learn(stream.x).tolist()
    assert [(event.type, event.row) for event in result.events] == [
        (event.type, event.row) for event in model.pop_events()
    ]


def test_no_output_is_held_back_while_the_columns_are_chosen():
    assert [(output["row"], output["cluster"]) for output in run(blobs(3)).outputs] == [
        (0, -1),
        (1, -1),
        (2, -1),
    ]


def test_outputs_go_by_row_and_then_by_model():
    records = [*blobs(100), b"junk", *blobs(100, 1)]
    both = run(records, models=("som", "ide")).outputs
    assert both[::2] == run(records, models=("som",)).outputs
    assert both[1::2] == run(records).outputs


def test_a_label_is_passed_on_as_text_and_never_reaches_a_clusterer():
    records = blobs(200)
    labels = [1000, 1000.0, " 1000", "1000.0", None] * 40
    result = run(
        [record | {"Kind": label} for record, label in zip(records, labels, strict=True)], label="kind"
    )
    assert [output.pop("label") for output in result.outputs] == (["1000"] * 4 + [None]) * 40
    assert result.outputs == run(records).outputs


def test_kept_columns_are_copied_and_never_replace_an_output():
    [output] = run([{"a": 1.5, "order": "007", "score": 9}], keep=("order", "score")).outputs
    assert (output["order"], output["input_score"], output["score"]) == ("007", "9", 0)


def test_a_record_whose_output_would_not_fit_a_message_is_a_reject():
    assert run([{"a": 1, "label": "x" * 200_000}]).rejects == [(0, "too_large")]


def test_events_carry_the_times_of_their_records():
    records = streams.records(streams.generate("births", 7000, phase=3000))
    result = run([each | {"t": row} for row, each in enumerate(records)], range(0, 7000, 50), time=("t",))
    drifts = [event for event in result.events if event.type == "drift"]
    assert drifts
    assert all((event.time, event.start_time) == (str(event.row), str(event.start_row)) for event in drifts)


@pytest.mark.parametrize("size", [40, 150])
def test_a_second_pass_gives_every_row_of_a_short_file_its_cluster(size):
    records = blobs(size)
    pipeline = run(records).pipeline
    pipeline.settle()
    pipeline.rewind()
    second = feed(pipeline, records, learn=False)
    assert [output["row"] for output in second.outputs] == list(range(size))
    assert (
        len({(record["a"] > 6, cluster) for record, cluster in zip(records, second.clusters, strict=True)})
        == 2
    )
    assert len(set(second.clusters) - {-1}) == 2


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"models": ("sentiment",)}, "--model was ide, not sentiment"),
        ({"by": "a"}, "--by"),
        ({"label": "a"}, "'a' as a feature"),
    ],
)
def test_state_made_with_other_settings_is_refused_by_name(other, named):
    with pytest.raises(StateError, match=named):
        load(Pipeline(Settings(**other)), save(run(blobs(100)).pipeline))


def test_a_saved_model_refuses_input_with_other_columns():
    pipeline = Pipeline(Settings())
    load(pipeline, save(run(blobs(100)).pipeline))
    with pytest.raises(StateError, match="has no a, b"):
        feed(pipeline, blobs(20, fields="xy")).pipeline.settle()


def test_skipped_ids_and_rows_hold_for_models_that_do_not_exist_yet():
    fresh, restored = Pipeline(Settings()), Pipeline(Settings())
    fresh.skip_ids({"ide": 50, "birch": 7})
    fresh.skip_rows(1000)
    restored.restore(fresh.checkpoint())
    result = feed(restored, blobs(200))
    assert (result.outputs[0]["row"], min(result.clusters[WARM_UP:])) == (1000, 50)
    assert restored.next_ids["birch"] == 7


def test_the_fingerprint_tells_one_changed_value():
    records = blobs(200)
    other = [*records[:100], records[100] | {"a": 0.5}, *records[101:]]
    assert run(records).pipeline.fingerprint() != run(other).pipeline.fingerprint()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": ("ide", "ide")}, "only once"),
        ({"models": ("ide", "phishing")}, "same kind of input"),
        ({"parameters": {"som": {"width": 3}}}, "not among this run's models"),
        ({"features": ("a",), "label": "A"}, "is the label"),
        ({"by": "@key"}, "needs the keys of a Kafka topic"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        run(blobs(1), **settings)


def test_an_empty_batch_changes_nothing():
    pipeline = run(blobs(100), time=("a",)).pipeline
    before = save(pipeline)
    [batch] = as_json(blobs(1))
    assert pipeline.process(Batch.of(batch.table.slice(0, 0))).outputs.num_rows == 0
    assert save(pipeline) == before


@pytest.mark.slow
def test_the_numeric_path_does_not_import_pandas():
    script = """
import sys
from idestream_core.transport.decoding import Decoder
from idestream_core.transport.encoding import encode_outputs, encode_records
from tests.feeding import Pipeline, Settings, as_json, blobs, messages
[batch] = as_json([record | {"label": "x", "at": "2024-01-01", "n": "1"} for record in blobs(200)])
pipeline = Pipeline(Settings(time=("at",), by="@key", keep=("a",)))
for format in ("json", "arrow"):
    sent = messages([message.value for message in encode_records(batch.table, format)] + [b"{"], key=b"k")
    for decoded in Decoder().decode(sent):
        encode_outputs(decoded, pipeline.process(decoded.batch), {})
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("size", [5, 500])
def test_a_time_column_that_cannot_be_read_at_all_is_an_error(size):
    with pytest.raises(SettingError, match="do not fit --time-format '%Y'"):
        run(
            [each | {"at": "1 May"} for each in blobs(size)], time=("at",), time_format="%Y"
        ).pipeline.settle()


def test_a_state_saved_before_any_cluster_was_formed_can_be_applied():
    pipeline = Pipeline(Settings())
    load(pipeline, save(run(blobs(40)).pipeline))
    pipeline.rewind()
    assert set(feed(pipeline, blobs(100, 1), learn=False).clusters) == {0, 1}


def test_a_second_pass_finds_no_change_of_schema():
    records = [each | {"site": "north"} for each in blobs(400)]
    pipeline = run(records).pipeline
    pipeline.rewind()
    assert feed(pipeline, records, learn=False).events == []


def test_thousands_of_unreadable_records_before_the_first_good_one_change_no_answer():
    result = run([b"junk"] * 5000 + blobs(200))
    assert (len(result.rejects), result.clusters) == (5000, run(blobs(200)).clusters)
