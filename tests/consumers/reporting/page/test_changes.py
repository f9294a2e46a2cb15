"""The answer that leads a sheet, the changes with their records, and the devices."""

import numpy as np
import pytest

from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
from idestream_core.models.events import Event, FeatureChange
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.consumers.scripted import drift, feed, groups, recovered, registered, scripted_pipeline, watched

STEP = [FeatureChange("level", 10, 20)]


@pytest.mark.parametrize(
    ("rows", "events", "answer"),
    [
        (150, [], "Too few records to judge drift"),
        (1000, [], "No drift found"),
        (1000, [drift(550, 3)], "A change is open, since row 500"),
        (1000, [drift(550, 3), recovered(850, 550)], "The last change is over, since row 800"),
        (1000, [drift(350, 3), drift(550, 3), recovered(850, 550)], "A change is open, since row 300"),
        (1000, [drift(350, 3), drift(550, 3), recovered(850, 350)], "The last change is over, since row 800"),
    ],
)
def test_the_page_leads_with_the_present_state(tab, rows, events, answer):
    tab.open_report(watched(groups(1, each=rows), events))
    assert tab.texts("main h2")[0] == answer


@registered
def test_a_worker_claims_nothing_of_the_records_that_another_took(tab):
    here, pipeline = Monitor("plant", views=True), scripted_pipeline()
    feed(here, pipeline, groups(1), events=[drift(550, 3)])
    here.watch(pipeline)  # as after a failed transaction
    assert here.partitions[0].changes.states() == {"open": 1}
    here.forget(0)
    feed(Monitor("plant"), pipeline, groups(1), events=[recovered(1500, 550)])
    here.watch(pipeline)
    tab.open_report(here)
    assert tab.text("#answer h2") == "No new drift since this worker took over, at row 2,000"
    assert tab.text("#last-change .state") == "499 rows until another worker took over"


def test_a_silent_device_leads_until_it_sends_again(tab):
    columns = groups(1) | {"machine": ["a", "b"] * 250 + ["a"] * 500}
    monitor, pipeline = Monitor("plant", views=True), scripted_pipeline(by="machine")
    silent = Event("device", 900, "scripted", change="silent", device="b", start_row=499)
    feed(monitor, pipeline, columns, events=[silent])
    tab.open_report(monitor)
    assert tab.text("#answer h2") == "No change is open on 2 devices; 1 is silent or rejected"
    assert tab.texts("#devices tbody tr")[0].startswith("b Silent since row 499")
    feed(monitor, pipeline, groups(1) | {"machine": ["a", "b"] * 500})
    tab.open_report(monitor)
    assert tab.text("#answer h2") == "No drift found"


def test_a_change_opens_to_its_records_with_before_and_after_marked(tab):
    events = [drift(1050, 3, features=STEP), recovered(2050, 1050), drift(2950, 1)]
    with serve(watched(groups(1, 2, 1), events, size=70), "127.0.0.1", 0) as address:
        tab.open(address)
        assert "1,000 rows until it recovered" in tab.text("#change-1")
        tab.click("#change-1 summary")
        tab.until(lambda: tab.texts("#change-1 .annotation") == ["before", "after"])
        dots, shapes = tab.dots("#change-1"), tab.layout("#change-1", "shapes")
    assert {(x < 1000, y) for x, y, _ in dots} == {(True, 10), (False, 20)}
    assert len({colour for *_, colour in dots}) == 2
    assert [(shape["x0"] < 1000, shape["y0"]) for shape in shapes[2:]] == [(True, 10), (False, 20)]


def test_a_change_in_gaps_is_drawn_as_their_share(tab):
    columns = groups(1, 1)
    columns["level"][1000:] = np.nan
    tab.open_report(watched(columns, [drift(1050, 3, features=[FeatureChange("level", 0, 1, "gaps")])]))
    assert tab.text("#answer figcaption") == "level: missing"
    (trace,) = tab.each("#answer .js-plotly-plot", "e.data")[0]
    steps = list(zip(trace["x"], trace["y"], strict=True))[:-1]
    assert {(x < 1000, y) for x, y in steps} == {(True, 0), (False, 1)}


def test_a_change_that_only_the_clusters_show_is_drawn_as_their_share(tab):
    tab.open_report(watched(groups(1, 2), [drift(1050, 3, features=[], cause="clusters", clusters=[2])]))
    assert tab.text("#answer figcaption") == "share of cluster 2"
    assert set(tab.each("#answer .js-plotly-plot", "e.data[0].y")[0]) == {0, 1}


def test_a_vector_that_moves_is_drawn_as_its_distance_from_the_earlier_centre(tab):
    points = np.random.default_rng(0).normal(size=(3000, 16)) + 5 * (np.arange(3000) >= 2000)[:, None]
    monitor = Monitor("mail", views=True)
    feed(monitor, Pipeline(Settings()), {"embedding": points.tolist()}, size=500)
    tab.open_report(monitor)
    assert tab.texts("#answer figcaption")[0] == "embedding: distance from the earlier centre"
    assert {(x < 2000, y < 10) for x, y, _ in tab.dots("#answer")} == {(True, True), (False, False)}


def test_a_broken_link_is_drawn_as_one_feature_against_the_other(tab):
    flow = np.arange(2000.0) % 7
    columns = {"group": np.ones(2000), "flow": flow, "level": np.where(np.arange(2000) < 1000, flow, -flow)}
    link = FeatureChange("level", 1, -1, "link", partner="flow")
    tab.open_report(watched(columns, [drift(1050, 3, features=[link])], size=70, features=tuple(columns)))
    before, after = tab.each("#answer .js-plotly-plot", "e.data")[0]
    assert min(len(before["x"]), len(after["x"])) > 100
    assert (before["y"], after["y"]) == (before["x"], [-x for x in after["x"]])


def test_devices_are_listed_the_troubled_first_and_each_has_its_own_view(tab):
    machines = np.tile(["calm", "mended", "ill/#1"], 1000)
    level = np.where((machines == "ill/#1") & (np.arange(3000) >= 2000), 20.0, 10.0)
    events = [
        drift(550, 9, device="mended"),
        recovered(850, 550, device="mended"),
        drift(2050, 2, device="ill/#1", features=STEP),
    ]
    monitor = watched({"group": level / 10, "level": level, "machine": machines}, events, by="machine")
    with serve(monitor, "127.0.0.1", 0) as address:
        for show in (lambda: tab.open(address), lambda: tab.open_report(monitor)):
            show()
            assert tab.text("#answer h2") == "A change is open on 1 of 3 devices"
            assert tab.texts("#devices td b") == ["ill/#1", "mended", "calm"]
            tab.click("#devices td a")
            tab.until(lambda: tab.text("#answer h2") == "ill/#1: A change is open, since row 2,000")
            assert len(tab.texts("#changes .change")) == 1
            assert {(x % 3, x < 2000, y) for x, y, _ in tab.dots("#feature")} == {
                (2, True, 10),
                (2, False, 20),
            }
