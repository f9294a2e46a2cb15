"""The live page and the report, in headless Chromium."""

import os

import numpy as np
import pytest
from selenium.common import StaleElementReferenceException
from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from selenium.webdriver.support.wait import WebDriverWait

from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.report import write_report
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.consumers.scripted import drift, feed, groups, obedient_pipeline
from tests.needs import need
from tests.streams import generate, names

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
HOSTILE = '</script><img src=x><a href="x">%{x}</a>'


@pytest.fixture(scope="module")
def chromium():
    options = ChromeOptions()
    options.binary_location = need("chromium", "apt-get install chromium")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", "window-size=1280,900", *QUIET.split(), *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with Chrome(options, ChromeService(need("chromedriver", "apt-get install chromium-driver"))) as driver:
        yield driver


class Tab:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, address):
        self.driver.get(address)

    def open_report(self, monitor, folder):
        write_report(monitor, folder / "report.html")
        self.open((folder / "report.html").as_uri())

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def drawn(self):
        return self.run("return [...document.querySelectorAll('.js-plotly-plot')].map(e => e.dataset.chart)")

    def until(self, condition):
        WebDriverWait(self.driver, 60, 0.1, [StaleElementReferenceException]).until(lambda _: condition())

    def click(self, selector):
        self.until(lambda: self.driver.find_element("css selector", selector).click() or True)

    def problems(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] != "INFO"]


@pytest.fixture
def tab(chromium):
    chromium.get("about:blank")
    chromium.get_log("browser")
    yield Tab(chromium)
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {})


@pytest.fixture(scope="module")
def three_models():
    x, labels, _ = generate("births", 15_000, dims=5)
    monitor = Monitor("births", views=True)
    columns = dict(zip(names(5), x.T, strict=True)) | {"label": labels}
    feed(monitor, Pipeline(Settings(models=("ide", "birch", "som"))), columns, size=500)
    return monitor


def test_the_live_page_draws_every_view_of_every_model(tab, three_models):
    with serve(three_models, "127.0.0.1", 0) as address:
        tab.open(address)
        tab.until(lambda: tab.drawn() == ["shares", "entropy", "scatter", "pace"])
        assert any("Drift since" in line for line in tab.texts("#feed li"))
        tab.click("nav a[href='#som.0']")
        tab.until(lambda: "grid" in tab.drawn())
        assert "entropy" not in tab.drawn()
        assert tab.problems() == []


def test_the_live_page_follows_the_stream_and_says_when_it_has_lost_it(tab):
    monitor, pipeline = Monitor("plant", views=True), obedient_pipeline()
    with serve(monitor, "127.0.0.1", 0) as address:
        tab.open(address)
        assert tab.texts("#empty") == ["Waiting for records."]
        feed(monitor, pipeline, groups(7), partition=3)
        tab.until(lambda: tab.texts("#regimes .chip") == ["7"])
        colour = tab.run("return document.querySelector('#regimes .chip i').style.background")
        feed(monitor, pipeline, groups(2, 2), partition=3, events=[drift(2500, 4, device="pump-7")])
        tab.until(lambda: tab.texts("#regimes .chip") == ["2", "7"])
        assert tab.run("return document.querySelectorAll('#regimes .chip i')[1].style.background") == colour
        assert "Device pump-7" in tab.texts("#feed li")[0]
        assert tab.problems() == []
    tab.until(lambda: tab.texts("#status") == ["not connected"])


def test_the_report_opens_offline_with_the_answers_first(tab, three_models, tmp_path):
    tab.open_report(three_models, tmp_path)
    assert tab.texts("main h2")[:2] == ["Regimes", "Changes"]
    assert {"shares", "entropy", "scatter"} <= set(tab.drawn())
    tab.click("nav a[href='#som.0']")
    tab.until(lambda: "grid" in tab.drawn())
    assert tab.run("return performance.getEntriesByType('resource').length") == 0
    assert tab.problems() == []


def test_the_report_fits_a_phone_in_the_dark(tab, three_models, tmp_path):
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    tab.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    tab.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    tab.open_report(three_models, tmp_path)
    assert tab.run("return document.documentElement.scrollWidth") <= 360
    assert tab.run("return getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 25)"
    assert tab.problems() == []


def test_names_from_the_data_stay_text(tab, tmp_path):
    monitor = Monitor(HOSTILE, views=True)
    columns = {"group": groups(1, 2)["group"], HOSTILE: np.arange(2000.0) % 7, "label": [HOSTILE] * 2000}
    events = [drift(1500, 3, HOSTILE, device=HOSTILE), Event("schema", 9, "obedient", field=HOSTILE)]
    feed(monitor, obedient_pipeline(("group", HOSTILE)), columns, events=events)
    with serve(monitor, "127.0.0.1", 0) as address:
        for show in (lambda: tab.open(address), lambda: tab.open_report(monitor, tmp_path)):
            show()
            tab.until(lambda: "scatter" in tab.drawn())
            chart = tab.driver.find_element("css selector", "#shares .chart")
            tab.run("Plotly.Fx.hover(arguments[0], [{curveNumber: 2, pointNumber: 0}], 'xy2')", chart)
            assert tab.texts("h1") == tab.texts("#scatter .ytitle") == [HOSTILE]
            assert "</script><img" in tab.texts("#shares .hovertext")[0]
            assert HOSTILE in tab.texts("#changes td.long")[0]
            assert tab.texts("img, .chart a, td a") == []
            assert tab.problems() == []


def test_the_report_runs_along_the_records_own_time_and_lists_its_gaps(tab, tmp_path):
    minutes = np.arange(2000) + (np.arange(2000) >= 1000) * 179
    stamps = (np.datetime64("2020-03-01T00:00:00") + minutes * 60).astype(str)
    monitor = Monitor("plant", views=True)
    feed(monitor, obedient_pipeline(time=("at",)), groups(1, 2) | {"at": stamps})
    tab.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    tab.open_report(monitor, tmp_path)
    start, end = tab.run("return document.querySelector('#shares .chart').layout.xaxis.range")
    assert (start[:16], end[:16]) == ("2020-03-01T01:36", "2020-03-02T12:18")
    assert tab.texts("#notes li") == ["3 hours, from 2020-03-01 16:39 to 2020-03-01 19:39 at row 1,000"]


def test_a_sentiment_map_comes_with_its_regions(tab, tmp_path):
    region = {"sentiment": "negative", "confidence": 0.8, "share": 0.25, "nodes": [1]}
    region |= {"terms": ["broke", HOSTILE], "products": ["B0001"]}
    monitor = Monitor("reviews", views=True)
    grids = {"sentiment": np.array([[1, -0.6], [np.nan, 0]])}
    monitor.show("sentiment", Snapshot(grids=grids, regions=[region]))
    tab.open_report(monitor, tmp_path)
    assert tab.drawn() == ["grid"]
    assert tab.texts("#regions td") == ["1", "negative", "80.0%", "25.0%", f"broke, {HOSTILE}", "B0001"]
    assert tab.problems() == []
