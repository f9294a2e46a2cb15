"""The axis of the charts, and the gaps in it."""

import numpy as np
import pytest

from tests.consumers.scripted import drift, groups, stamps, watched

DAY = 86_400


def dated(times, events=(), size=10_000):
    return watched(groups(1, 2) | {"at": times}, events, size, time=("at",))


def test_days_without_records_are_blank_and_a_change_is_marked_at_its_own_time(tab):
    times = stamps(np.arange(2000) * 60 + (np.arange(2000) >= 1000) * 10 * DAY)
    tab.open_report(dated(times, [drift(1050, 3, time=times[1050], start_time=times[1000])]))
    assert tab.hover("#shares", 0.5, 0.5).endswith("no records")
    assert tab.hover("#shares", 0.97, 0.5).endswith("cluster 2: 100%")
    *bands, marks = tab.each("#shares .js-plotly-plot", "e.data")[0]
    assert marks["x"] == ["2020-03-11T16:40:00.000"]
    assert all(band["y"][band["x"].index("2020-03-01T16:39:00.000")] == 0 for band in bands)
    assert tab.texts("#notes li") == ["10 days, from 2020-03-01 16:39 to 2020-03-11 16:40 at row 1,000"]


@pytest.mark.parametrize("odd", [None, "2020-02-01T00:00:00", "2031-01-01T00:00:00"])
def test_one_blank_late_or_early_time_leaves_the_axis_as_it_is(tab, odd):
    times = stamps(np.arange(2000) * 60)
    times[1024] = odd  # where a stretch begins
    tab.open_report(dated(times, size=512))
    assert tab.layout("#shares", "xaxis.type") == "date"
    assert [end[:13] for end in tab.layout("#shares", "xaxis.range")] == ["2020-03-01T00", "2020-03-02T09"]


def test_times_in_no_order_give_way_to_rows(tab):
    tab.open_report(dated(stamps(np.random.default_rng(0).permutation(2000) * 60)))
    assert "row 1,000" in tab.texts("#shares .xtick")


def test_times_with_a_zone_are_shown_in_utc_and_say_so(tab):
    tab.open_report(dated(stamps(np.arange(2000) * 60, "+02:00")))
    assert tab.text("#shares .xtitle") == "UTC"
    assert "From 2020-02-29 22:00 UTC to 2020-03-02 07:19 UTC" in tab.text("#answer")
    assert " UTC cluster 1" in tab.hover("#shares", 0.25, 0.5)


def test_elapsed_seconds_stay_seconds(tab):
    tab.open_report(dated(np.arange(2000) / 2, [drift(1050, 3, time="525", start_time="500")]))
    assert "500 s" in tab.texts("#shares .xtick")
    assert tab.text("#answer h2") == "A change is open, since 500 s"
    assert "1970" not in tab.text("main")


def test_times_rounded_to_the_second_have_no_gaps_but_a_real_one(tab):
    seconds = np.cumsum(np.full(2000, 1.06))
    tab.open_report(dated(stamps(seconds)))
    assert tab.texts("#notes li") == []
    assert all(tab.each("#shares .js-plotly-plot", "e.data[1].y")[0][10:-1]), "the chart has blanks"
    seconds[1500:] += 59
    tab.open_report(dated(stamps(seconds)))
    assert [gap.split(",")[0] for gap in tab.texts("#notes li")] == ["1 minute"]
