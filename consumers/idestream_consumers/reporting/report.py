"""The report: one HTML file that opens offline."""

from pathlib import Path

from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.page.render import Page


def write_report(monitor: Monitor, path: Path) -> None:
    monitor.catch_up()
    path.write_text(Page(monitor).report(), encoding="utf-8")
