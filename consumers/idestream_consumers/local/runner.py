"""Drives a pipeline in this process, from batches to result files."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from idestream_consumers.local.feed import read_ahead
from idestream_consumers.local.progress import progress
from idestream_consumers.reporting.words import TOLD_EVENTS, describe_event
from idestream_consumers.signals import on_stop
from idestream_core.columns.sampler import NO_FEATURES
from idestream_core.data.batch import Batch, by_reason
from idestream_core.data.names import listed
from idestream_core.errors import UserError
from idestream_core.pipeline.pipeline import SHORT_FILE

if TYPE_CHECKING:
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_consumers.sinks.results import ResultFiles
    from idestream_consumers.sinks.webhook import Webhook
    from idestream_core.pipeline.pipeline import Pipeline
    from idestream_core.pipeline.result import Reject, Result

log = logging.getLogger(__name__)

_END = Batch(0, pa.table({}))


@dataclass
class Run:
    """One run over a source. `read` starts it from the top."""

    read: Callable[[], Iterable[Batch]]
    pipeline: Pipeline
    monitor: Monitor
    files: ResultFiles
    total: int | None = None
    live: bool = False  # the source has no end, or cannot be read again
    webhook: Webhook | None = None
    interrupted: bool = False
    _accepted: int = 0
    _unassigned: bool = False  # some records were in a clusterer's warm-up
    _rejects: Counter[str] = field(default_factory=Counter)
    _columns: list[str] = field(default_factory=list)  # of the first batch that has any
    _first_reject: str = ""
    _told_features: tuple[str, ...] | None = None

    def stream(self, learn: bool = True) -> None:
        self._first_pass(learn, with_outputs=True)
        self.files.write_state(self.pipeline)  # before settling, so that it continues as if never stopped
        self._settle(learn)
        if self._unassigned and learn and not self.live and self.pipeline.rows < SHORT_FILE:
            log.info(
                "The first records have cluster -1, since they came too early: --relabel answers them all."
            )

    def relabel(self) -> None:
        """Learn from all records, and only then answer them."""
        first_row = self.pipeline.rows
        self._first_pass(learn=True, with_outputs=False)
        self._settle(learn=True)
        self.files.write_state(self.pipeline)
        self.pipeline.rewind()
        self.pipeline.skip_rows(first_row)
        self.monitor.rewind()
        for batch in self._batches():
            result = replace(self.pipeline.process(batch, learn=False), events=[])  # told in the first pass
            self.files.write_outputs(result)
            self.monitor.observe(self.pipeline, result)

    def stopped_by_signals(self) -> AbstractContextManager[None]:
        """Ctrl-C or SIGTERM ends a live stream after the batch in hand, and any other run at once."""

        def on_signal(*_: object) -> None:
            again, self.interrupted = self.interrupted, True
            if again or not (self.live and self._accepted):
                raise KeyboardInterrupt

        return on_stop(on_signal)

    def _first_pass(self, learn: bool, with_outputs: bool) -> None:
        for batch in self._batches():
            self._columns = self._columns or batch.table.schema.names
            self._take(self.pipeline.process(batch, learn), with_outputs)
        if not self._accepted:
            if self._rejects:
                self.files.finish_rejects()
                self.pipeline.settle()  # a misnamed column is the better explanation
            raise UserError(self._why_nothing())

    def _settle(self, learn: bool) -> None:
        self.pipeline.settle()
        self._take(self.pipeline.process(_END, learn), with_outputs=False)

    def _batches(self) -> Iterator[Batch]:
        with closing(read_ahead(self.read)) as batches, progress(self.total) as advance:
            for batch in batches:
                if batch is not None:
                    yield batch
                    advance(batch.size)
                self.monitor.tick()
                if self.interrupted:
                    if self.live:
                        return
                    raise KeyboardInterrupt  # again, since the compiler's callbacks swallow exceptions

    def _take(self, result: Result, with_outputs: bool) -> None:
        if result.features != self._told_features and (columns := self.pipeline.describe_columns()):
            self._told_features = result.features
            log.info(columns)
        self._accepted += len(result.accepted)
        if "cluster" in result.outputs.schema.names and len(result.accepted):
            self._unassigned |= result.outputs["cluster"][0].as_py() < 0
        for reject in result.rejects:
            self._note(reject)
        for event in result.events:
            if event.type in TOLD_EVENTS:
                log.info(describe_event(event))
        if with_outputs:
            self.files.write_outputs(result)
        self.files.write_notes(result)
        if self.webhook:
            self.webhook.notify(result.events)
        self.monitor.observe(self.pipeline, result)

    def _note(self, reject: Reject) -> None:
        """The first reject of each kind is told at once; the summary counts them all."""
        self._rejects[reject.fault.reason] += 1
        if self._rejects[reject.fault.reason] == 1:
            line = "" if reject.position is None else f" (line {reject.position:,})"
            words = f"row {reject.row:,}{line}: {reject.fault.detail}"
            self._first_reject = self._first_reject or words
            if self._accepted:
                log.warning(f"Rejected {words}")

    def _why_nothing(self) -> str:
        if not self._rejects:
            return f"{self.monitor.source} holds no records"
        counts = by_reason(self._rejects)
        if self._rejects.keys() == {NO_FEATURES.reason} and not self._told_features and self._columns:
            return (
                f"{self.monitor.source} has no measurements to cluster ({counts}). Its columns are "
                f"{listed(list(map(repr, self._columns)))}; ids and times count only if named in --features"
            )
        return f"every record of {self.monitor.source} was rejected ({counts}); {self._first_reject}"
