"""The report: one HTML file that opens offline."""

from pathlib import Path

from consumers.monitor import Monitor
from consumers.page.render import Page


def write_report(monitor: Monitor, path: Path) -> None:
    monitor.catch_up()
    path.write_text(Page(monitor).report(), encoding="utf-8")
