import os

import pytest
from selenium.webdriver import Chrome, ChromeOptions, ChromeService

from idestream_consumers.reporting.monitor import Monitor
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.consumers.reporting.page.tab import Tab
from tests.consumers.scripted import feed
from tests.needs import need
from tests.streams import generate, names

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture(scope="package")
def chromium():
    options = ChromeOptions()
    options.binary_location = need("chromium", "apt-get install chromium")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", "window-size=1280,900", *QUIET.split(), *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with Chrome(options, ChromeService(need("chromedriver", "apt-get install chromium-driver"))) as driver:
        # Far from UTC, so that a time shown in the browser's own zone would be noticed.
        driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
        yield driver


@pytest.fixture
def tab(chromium, tmp_path):
    yield (tab := Tab(chromium, tmp_path))
    tab.open("about:blank")
    tab.command("Emulation.clearDeviceMetricsOverride")
    tab.command("Emulation.setTouchEmulationEnabled", enabled=False)
    tab.command("Emulation.setEmulatedMedia")
    assert tab.problems() == []


@pytest.fixture(scope="package")
def three_models():
    x, labels, _ = generate("births", 15_000, dims=5)
    monitor = Monitor("births", views=True)
    columns = dict(zip(names(5), x.T, strict=True)) | {"label": labels}
    feed(monitor, Pipeline(Settings(models=("ide", "birch", "som"))), columns, size=500)
    return monitor
