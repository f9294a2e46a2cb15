"""What a person can do with the charts."""

import re

import numpy as np

from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
from tests.consumers.scripted import feed, groups, scripted_pipeline, watched


def test_the_live_page_draws_every_view_of_every_model(tab, three_models):
    with serve(three_models, "127.0.0.1", 0) as address:
        tab.open(address)
        assert {"evidence", "shares", "feature", "outliers", "scatter", "entropy"} <= set(tab.drawn())
        tab.click("nav a[href='#som.0']")
        tab.until(lambda: "grid" in tab.drawn())
        assert "entropy" not in tab.drawn()


def test_charts_zoom_together_and_keep_their_view_while_the_page_refreshes(tab):
    monitor, pipeline = Monitor("plant", views=True), scripted_pipeline()
    feed(monitor, pipeline, groups(1, 2))
    with serve(monitor, "127.0.0.1", 0) as address:
        tab.open(address)
        tab.choose("#feature-menu", "level")
        tab.point("#shares", 0.25, 0.5).click_and_hold().move_by_offset(50, 0).move_by_offset(
            250, 0
        ).release().perform()
        tab.until(lambda: tab.layout("#feature", "xaxis.range[0]") > 400)
        zoomed = tab.layout("#feature", "xaxis.range")
        feed(monitor, pipeline, groups(3))
        tab.until(lambda: tab.tiles()["Records"] == "3,000")
        assert tab.layout("#shares", "xaxis.range") == tab.layout("#feature", "xaxis.range") == zoomed
        assert {y for x, y, _ in tab.dots("#feature") if x < 1000} == {10}
        tab.click("#shares [data-zoom=all]")
        assert tab.layout("#feature", "xaxis.range") == [0, 3000]


def test_the_latest_records_have_the_most_detail(tab):
    tab.open_report(watched(groups(1, 2, each=200_000), size=30_000))
    rows = np.sort([x for x, _, _ in tab.dots("#feature")])
    assert rows[-200:].tolist() == list(range(399_800, 400_000))
    assert np.diff(rows).max() < 1000
    assert np.diff(tab.each("#shares .js-plotly-plot", "e.data[0].x")[0])[-20:].max() == 16


def test_hover_gives_the_place_cluster_and_share_and_the_legend_isolates_a_cluster(tab):
    tab.open_report(watched(groups(*[1, 1, 1, 2] * 500, each=1)))
    assert re.fullmatch(r"row (99\d|1,00\d) cluster 1: 75%", tab.hover("#shares", 0.5, 0.3))
    assert tab.hover("#shares", 0.5, 0.8).endswith("cluster 2: 25%")
    tab.click("#shares [data-group='2']")
    assert tab.hover("#shares", 0.5, 0.1).endswith("cluster 2: 25%")
    assert {y for _, y, _ in tab.dots("#feature")} == {2}


def test_a_phone_in_the_dark_fits_the_page_and_a_swipe_on_a_chart_scrolls_it(tab, three_models):
    tab.become_phone()
    tab.command("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    tab.open_report(three_models)
    assert tab.run("return document.documentElement.scrollWidth") <= 360
    assert tab.run("return getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 25)"
    tab.find("#shares .nsewdrag")
    before = tab.run("return scrollY")
    for kind, y in [("touchStart", 350), *(("touchMove", y) for y in range(330, 130, -20))]:
        tab.command("Input.dispatchTouchEvent", type=kind, touchPoints=[{"x": 200, "y": y}])
    tab.command("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
    tab.until(lambda: tab.run("return scrollY") > before + 100)
