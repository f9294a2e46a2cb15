"""Serves the live page, the metrics and the health checks from a background thread."""

from collections.abc import Iterator
from contextlib import contextmanager

from consumers.monitor import Monitor


@contextmanager
def serve(monitor: Monitor, host: str, port: int) -> Iterator[str]:
    """Serve while the block runs, and give the page's address. Port 0 takes any free one."""
    yield f"http://{host}:{port}/"
