import numpy as np
import pytest

from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.summary import summarise
from idestream_consumers.reporting.words import describe_event, movement, number
from idestream_core.models.events import Event, FeatureChange
from tests.consumers.scripted import drift, feed, groups, recovered, scripted_pipeline


def summary(columns, events=(), **settings):
    monitor = Monitor("plant")
    feed(monitor, scripted_pipeline(**settings), columns, events=events)
    return [" ".join(line.split()) for line in summarise(monitor).splitlines()]


def test_the_summary_lists_regimes_that_have_ended_too():
    lines = summary(groups(1, 2, 2, 3), features=("group",))
    assert "scripted: 3 clusters seen, 1 live, no drift, 0% outliers" in lines
    assert (
        lines[lines.index("1 900 23.1% row 100 row 999") + 1] == "group low (1). See rows 100, 101 and 102."
    )


def test_a_run_too_short_to_judge_does_not_say_no_drift():
    assert "1 live, too few records to judge drift," in " ".join(summary(groups(1, each=150)))


def test_changes_are_ranked_by_how_much_and_for_how_long():
    lines = summary(groups(1), [drift(200, 7.0), recovered(220, 200), drift(300, 1.5), drift(900, 3.0)])
    changes = [line.split(" level")[0] for line in lines if "fell from 240.8 to 235.6" in line]
    assert changes == [
        "1.5 row 250 600 rows until a later change",
        "3 row 850 150 rows so far, still open",
        "7 row 150 20 rows until it recovered",
    ]


@pytest.mark.parametrize(
    ("then", "lasted"), [(3, "100 rows until a later change"), (8, "600 rows until it recovered")]
)
def test_a_change_lasts_through_a_later_one_unless_that_takes_it_back(then, lasted):
    first, second = ([FeatureChange("level", *figures)] for figures in ((1, 10), (10, then)))
    lines = summary(
        groups(1), [drift(200, 2, features=first), drift(300, 1, features=second), recovered(800, 200)]
    )
    assert f"2 row 150 {lasted} level rose from 1 to 10." in lines


def test_rejects_are_counted_by_reason():
    columns = groups(1)
    columns["group"][400:403] = columns["level"][400:403] = np.nan
    lines = summary(columns)
    assert lines[0].endswith("3 rejected")
    assert any(line.startswith("3 no_features, first at row 400") for line in lines)


def test_a_device_misses_no_value_in_a_column_that_it_never_has():
    random, machines = np.random.default_rng(0), np.tile(["fan", "pump"], 1000)
    columns = {"group": np.ones(2000), "level": random.normal(size=2000), "flow": random.normal(size=2000)}
    columns["flow"][machines == "fan"] = columns["flow"][[1501, 1503]] = np.nan
    lines = summary(columns | {"machine": machines}, features=tuple(columns), by="machine")
    assert "flow: 2 (0.1%)" in lines


def test_the_records_own_time_dates_regimes_gaps_and_steps_backwards():
    minutes = np.arange(2000)
    minutes[1000:] += 179
    minutes[1500:] -= 61
    stamps = (np.datetime64("2020-03-01T00:00:00") + minutes * 60).astype(str)
    lines = summary(groups(1, 2) | {"at": stamps}, time=("at",))
    assert any(line.startswith("1 900 47.4% 2020-03-01 01:40 2020-03-01 16:39") for line in lines)
    assert "3 hours, from 2020-03-01 16:39 to 2020-03-01 19:39 at row 1,000" in lines
    assert "1 hour, from 2020-03-02 03:58 to 2020-03-02 02:58 at row 1,500" in lines


def test_names_from_the_data_cannot_steer_a_terminal():
    hostile = "\x1b[2J\nx"
    text = "\n".join(
        summary(groups(1) | {"label": [hostile] * 1000}, [drift(500, 2, hostile, device=hostile)])
    )
    assert text.count("[2J x") == 3
    assert "\x1b" not in text


def test_a_run_without_records_has_a_summary():
    assert summarise(Monitor("empty")).startswith("empty: 0 records")


@pytest.mark.parametrize(
    ("event", "sentence"),
    [
        (Event("born", 1200, "ide", cluster=4), "row 1,200  ide: Cluster 4 appeared."),
        (Event("merged", 5, "ide", cluster=4, related=[1]), "row 5  ide: Cluster 4 merged into 1."),
        (
            Event(
                "drift",
                900,
                "ide",
                cause="clusters",
                clusters=[2],
                features=[FeatureChange("volts", 1e8, 1e8 + 0.5)],
                device="pump-7",
                time="2007-04-25T10:00:00",
                start_time="2007-04-24T09:30:00",
            ),
            "2007-04-25 10:00  ide: Device pump-7: Drift since 2007-04-24 09:30. "
            "volts rose from 100,000,000 to 100,000,000.5; the share of cluster 2 moved.",
        ),
    ],
)
def test_an_event_reads_as_a_sentence(event, sentence):
    assert describe_event(event) == sentence


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        (FeatureChange("heat", 20, 21, partner="flow"), "heat rose from 20 to 21 for the same flow"),
        (FeatureChange("heat", 1, 3, "spread"), "the spread of heat rose from 1 to 3"),
        (FeatureChange("heat", 0, 1, "stuck"), "heat is stuck: repeated values rose from 0% to 100%"),
        (FeatureChange("heat", 0.5, 0, "gaps"), "missing values in heat fell from 50.0% to 0%"),
        (
            FeatureChange("heat", 0.9, -0.1, "link", partner="flow"),
            "the correlation of heat with flow fell from 0.9 to -0.1",
        ),
        (
            FeatureChange("status", 0.01, 0.4, "share", "500"),
            "status 500 rose from 1.0% to 40.0% of the records",
        ),
    ],
)
def test_a_changes_words_say_what_its_figures_measure(change, sentence):
    assert movement(change) == sentence


@pytest.mark.parametrize("value", [1e-300, -3.2e-7, 0.5, 999.96, 1e15, 1.7e308])
def test_a_number_of_any_size_reads_back_to_three_digits(value):
    assert float(number(value).replace(",", "")) == pytest.approx(value, rel=0.005)


def test_after_a_second_pass_the_summary_counts_its_answers_and_keeps_the_changes():
    monitor, pipeline = Monitor("plant"), scripted_pipeline()
    feed(monitor, pipeline, groups(1, 2), events=[drift(1100, 3)])
    pipeline.rewind()
    monitor.rewind()
    feed(monitor, pipeline, groups(2, 2))
    text = " ".join(summarise(monitor).split())
    assert text.startswith("plant: 2,000 records")
    assert "1 cluster seen, 1 live, 1 change" in text
    assert "2 1,900 100% row 100 row 1,999 group about 2, level about 20" in text
