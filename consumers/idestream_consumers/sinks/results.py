"""The files that one run writes. They are opened before any work, and all take their names at the end."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa

from idestream_consumers.sinks.files import OutputFile, check_targets
from idestream_consumers.sinks.tables import SINKS, JsonLinesSink, Sink, sink_for
from idestream_core.data.columnar import from_numpy, from_texts
from idestream_core.pipeline.saving import save

if TYPE_CHECKING:
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.pipeline.pipeline import Pipeline
    from idestream_core.pipeline.result import Reject, Result


class Targets(NamedTuple):
    out: Path | None = None
    events: Path | None = None
    rejects: Path | None = None
    report: Path | None = None
    save: Path | None = None

    def by_option(self) -> dict[str, Path]:
        return {f"--{name}": path for name, path in self._asdict().items() if path}


class ResultFiles:
    """A context manager. `live` is for a stream that has no end, or that cannot be read again."""

    def __init__(self, targets: Targets, inputs: Iterable[Path], live: bool) -> None:
        check_targets(targets.by_option(), inputs)
        self._targets = targets
        self._live = live
        self._files: dict[str, OutputFile] = {}
        self._sinks: dict[str, Sink] = {}
        self._worth_keeping = False
        self._writer = ThreadPoolExecutor(1, "writer")
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        out, _, rejects, *_ = self._targets
        kinds = {"--out": sink_for(out)} if out else {}
        if rejects:
            kinds["--rejects"] = SINKS.get(rejects.suffix.lower(), JsonLinesSink)
        try:
            for option, path in self._targets.by_option().items():
                self._files[option] = OutputFile(path, self._live and option not in ("--report", "--save"))
        except BaseException:
            self.__exit__()
            raise
        self._sinks = {option: kind(self._files[option]) for option, kind in kinds.items()}
        return self

    def __exit__(self, *_: object) -> None:
        """Clear away what `finish` did not reach."""
        self._writer.shutdown()
        for sink in self._sinks.values():
            with suppress(OSError):
                sink.abandon()
        for file in self._files.values():
            file.abandon(keep=self._worth_keeping)

    def write_outputs(self, result: Result) -> None:
        """A file is written while the next batch is learnt. A pipe is not, since it may block for ever."""
        if sink := self._sinks.get("--out"):
            self._await_outputs()
            if self._live or sink.output.is_device or pa.cpu_count() < 2:
                sink.write(result.outputs)
            else:
                self._writing = self._writer.submit(sink.write, result.outputs)
        self._worth_keeping |= self._live and result.outputs.num_rows > 0

    def _await_outputs(self) -> None:
        if self._writing:
            self._writing.result()

    def write_notes(self, result: Result) -> None:
        if result.events and (file := self._files.get("--events")):
            file.write(msgspec.json.Encoder().encode_lines(result.events))
        if sink := self._sinks.get("--rejects"):
            sink.write(reject_table(result.rejects))

    def write_state(self, pipeline: Pipeline) -> None:
        if file := self._files.get("--save"):
            file.write(save(pipeline))

    def finish_rejects(self) -> None:
        """They explain a run that read nothing, so they are kept even then, beside any earlier ones."""
        if sink := self._sinks.pop("--rejects", None):
            sink.close()
            sink.output.close()
            self._files.pop("--rejects").publish(replace=False)

    def finish(self, monitor: Monitor, whole: bool) -> list[Path]:
        """Results that are not `whole` replace no earlier ones: their own names are returned.

        Saved state is whole whenever it is taken.
        """
        self._await_outputs()
        while self._sinks:
            self._sinks.popitem()[1].close()
        if file := self._files.get("--report"):
            from idestream_consumers.reporting.report import write_report

            with file.errors_named():
                write_report(monitor, file.path)
        for file in self._files.values():
            file.close()
        files, self._files = self._files, {}
        return [file.path for name, file in files.items() if not file.publish(whole or name == "--save")]


def reject_table(rejects: list[Reject]) -> pa.Table:
    lines = np.array([-1 if reject.position is None else reject.position for reject in rejects], np.int64)
    return pa.table(
        {
            "row": from_numpy(np.array([reject.row for reject in rejects], np.int64)),
            "line": from_numpy(lines, missing=lines < 0),
            "reason": from_texts([reject.fault.reason for reject in rejects]),
            "detail": from_texts([reject.fault.detail for reject in rejects]),
        }
    )
