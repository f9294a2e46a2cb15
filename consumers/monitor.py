"""Watches pipelines on behalf of the summary, the metrics, the live page and the report."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from stream.pipeline import Pipeline
    from stream.result import Result
    from stream.snapshot import Snapshot

Timing = Literal["commit", "checkpoint", "restore", "latency"]
Incident = Literal["rebalances", "aborts", "replay_mismatches"]


class Monitor:
    """Call every method from the thread that drives the pipelines.

    `source` is the topic, file or data set. Without `views`, only what `summary` needs is kept.
    """

    def __init__(self, source: str, *, views: bool = False, ready: bool = True) -> None:
        self.source = source
        self.views = views
        self.ready = ready
        self.records = 0
        self.rejects: Counter[str] = Counter()

    def observe(self, pipeline: Pipeline, result: Result, partition: int = 0) -> None:
        """Take in a result. A worker calls this only once the result is committed."""
        self.records += result.size
        self.rejects.update(reject.fault.reason for reject in result.rejects)

    def show(self, model: str, snapshot: Snapshot, partition: int = 0) -> None:
        """Publish a model that runs in no pipeline."""

    def tick(self) -> None:
        """Say that the loop is alive, and let the views catch up. Call it on every turn, even an idle one."""

    def forget(self, partition: int) -> None:
        """Drop a partition that has moved away, and all its series."""

    def set_lag(self, partition: int, messages: int) -> None:
        """Note how many messages wait in a partition."""

    def time(self, what: Timing, seconds: float) -> None:
        """Note a duration."""

    def count(self, what: Incident) -> None:
        """Note an incident."""

    def summary(self) -> str:
        return f"{self.records:,} records, {self.rejects.total():,} rejected"
