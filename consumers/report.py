"""The report: one HTML file that opens offline."""

from html import escape
from pathlib import Path

from consumers.monitor import Monitor


def write_report(monitor: Monitor, path: Path) -> None:
    path.write_text(f"<pre>{escape(monitor.summary())}</pre>", encoding="utf-8")
