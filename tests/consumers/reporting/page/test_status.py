"""The live page says whether its figures are current."""

import re
import signal
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest

from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
from tests.consumers.scripted import drift, feed, groups, scripted_pipeline, watched

SERVER = """
import sys
from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
with serve(Monitor("plant", views=True), "127.0.0.1", 0) as address:
    print(address, flush=True)
    sys.stdin.read()
"""


def state(tab):
    return tab.run("return document.body.dataset.state")


def test_the_page_follows_the_stream_and_a_cluster_keeps_its_colour(tab):
    monitor, pipeline = Monitor("plant", views=True), scripted_pipeline()
    with serve(monitor, "127.0.0.1", 0) as address:
        tab.open(address)
        assert tab.text("#empty") == "Waiting for records."
        feed(monitor, pipeline, groups(7), partition=3)
        tab.until(lambda: tab.texts("#regimes .chip") == ["7"])
        (colour,) = tab.each("#regimes .chip i", "e.style.background")
        feed(monitor, pipeline, groups(2, 2), partition=3)
        tab.until(lambda: tab.texts("#regimes .chip") == ["2", "7"])
        assert tab.each("#regimes .chip i", "e.style.background")[1] == colour


def test_a_run_that_ends_leaves_its_final_figures_and_says_so_anywhere_on_the_page(tab):
    monitor, pipeline = Monitor("plant", views=True), scripted_pipeline()
    feed(monitor, pipeline, groups(1))
    with serve(monitor, "127.0.0.1", 0) as address:
        tab.open(address)
        tab.until(lambda: state(tab))
        tab.click("#pause")
        feed(monitor, pipeline, groups(2), events=[drift(1050, 3), drift(1900, 2)])
    tab.until(lambda: state(tab) == "finished")
    assert re.fullmatch(r"Finished at \d\d:\d\d", tab.text("#status"))
    assert (tab.tiles()["Records"], tab.tiles()["Changes"]) == ("2,000", "2")
    assert tab.text("#present").startswith("At the end")
    tab.click("#change-1 summary")
    tab.until(lambda: tab.dots("#change-1"))
    tab.run("scrollTo(0, document.body.scrollHeight)")
    assert tab.run("return scrollY") > 500
    assert 0 <= tab.each("#status", "e.getBoundingClientRect().top")[0] < 50


def test_a_run_that_fails_is_not_called_finished(tab):
    with pytest.raises(KeyboardInterrupt), serve(watched(groups(1)), "127.0.0.1", 0) as address:  # noqa: PT012
        tab.open(address)
        tab.until(lambda: state(tab))
        raise KeyboardInterrupt
    tab.until(lambda: tab.text("#status").startswith("Stopped early at"))


def test_a_process_that_is_suspended_or_killed_is_called_lost(tab):
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            tab.open(run.stdout.readline())
            tab.until(lambda: state(tab) in ("live", "waiting"))
            run.send_signal(signal.SIGSTOP)
            tab.until(lambda: state(tab) == "lost")
            run.send_signal(signal.SIGCONT)
            tab.until(lambda: state(tab) != "lost")
        finally:
            run.kill()
    tab.until(lambda: state(tab) == "lost")
    assert re.fullmatch(r"Lost at \d\d:\d\d: these figures are old", tab.text("#status"))
    assert tab.driver.title.startswith("Lost at")


def test_silent_input_shows_the_last_records_age(tab):
    monitor = watched(groups(1))
    monitor.last_record = time.monotonic() - 200
    with serve(monitor, "127.0.0.1", 0) as address:
        tab.open(address)
        tab.until(lambda: tab.text("#status") == "No records for 3 min")
        monitor.last_record = time.monotonic() + 100
        tab.until(lambda: tab.text("#status") == "Live")


def test_another_run_on_the_same_port_comes_under_its_own_name(tab):
    with serve(watched(groups(1)), "127.0.0.1", 0) as address:
        tab.open(address)
        assert tab.text("h1") == "plant"
    other = Monitor("mill", views=True)
    feed(other, scripted_pipeline(), groups(4, 5))
    with serve(other, "127.0.0.1", urlsplit(address).port):
        tab.until(lambda: tab.text("#tiles dd").startswith("2,000"))
        assert tab.text("h1") == "mill"
