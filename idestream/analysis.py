"""`idestream run` as a Python function, with its results as data frames."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import pyarrow as pa

from idestream.commands.run import run as command
from idestream.config import as_typed, options_by_key
from idestream.frames import frame_batches, is_frame, plain
from idestream.options import Names, settings_of, source_options_of
from idestream.session import start_pipeline
from idestream_consumers.local.runner import Run
from idestream_consumers.reporting import answers
from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.page.render import Page
from idestream_consumers.reporting.summary import summarise
from idestream_consumers.sinks.files import check_targets, write_whole
from idestream_consumers.sinks.results import ResultFiles, Targets, reject_table
from idestream_core.data.names import find_column
from idestream_core.data.records import object_batches
from idestream_core.data.vectors import parsed_column
from idestream_core.errors import SettingError
from idestream_core.pipeline import saving
from idestream_producers.sources import Source, SourceOptions, arranged, open_source

if TYPE_CHECKING:
    from idestream_core.data.columnar import Column
    from idestream_core.models.events import Event
    from idestream_core.pipeline.pipeline import Pipeline
    from idestream_core.pipeline.result import Reject, Result

_BATCH_VALUES = 1 << 20  # as many as a reader of files puts in a batch
_FRAME_STYLE = "width:100%;height:900px;border:0"
_FOR_LIVE_STREAMS = ("config", "host", "port", "notify")


def run(data: Any, **options: Any) -> Analysis:
    """Do what `idestream run` does, to a data frame, a list of dicts, an array, a path or a data set's name.

    The options are the command's, with `_` for `-`: `time="at"`, `by="pump"`, `model=["ide", "som"]`,
    `set={"ide": {"fade": 500}}`, `load="plant.state"`, `no_learn=True`. A pandas DatetimeIndex is the time.
    """
    index = getattr(data, "index", None) if hasattr(data, "iloc") else None
    if index is not None:
        data, options = _with_index_as_columns(data, options)
    values = _parsed(options)
    source = _source(data, source_options_of(values))
    if source.endless:
        raise SettingError("loop needs a limit: all the results are kept in memory")
    targets = Targets(**{name: values[name] for name in Targets._fields})
    modes = {"no_learn": values["no_learn"], "relabel": values["relabel"]}
    pipeline = start_pipeline(source.complete(settings_of(values)), values["load"], targets, **modes)
    first_row, monitor = pipeline.rows, Monitor(source.name, views=True)
    with _Collector(targets, source) as results:
        runner = Run(source.batches, pipeline, monitor, results, source.total)
        if values["relabel"]:
            runner.relabel()
        else:
            runner.stream(learn=not values["no_learn"])
        results.finish(monitor, whole=True)
    monitor.catch_up()
    in_order = not (values["sort"] or values["loop"] or values["shuffle"] is not None)
    return Analysis(results, monitor, _library(data), index if in_order else None, first_row)


class Analysis:
    """What `run` found. Its frames are of the input's library; for a path pandas, or without that Arrow."""

    def __init__(
        self, results: _Collector, monitor: Monitor, library: str, index: Any, first_row: int
    ) -> None:
        self._results, self._monitor, self._library = results, monitor, library
        self._index, self._first_row = index, first_row

    @cached_property
    def assignments(self) -> Any:
        """What `--out` holds: a line for each record and model. It has the index of a pandas input."""
        tables = [table for table in self._results.outputs if table.num_rows]
        table = pa.concat_tables(tables, promote_options="permissive")
        if (place := table.schema.get_field_index("time")) >= 0:
            table = table.set_column(place, "time", _timestamps(table["time"]))
        frame = self._frame(table)
        if self._index is not None:
            frame.index = self._index[frame["row"].to_numpy() - self._first_row]
        return frame

    @cached_property
    def clusters(self) -> Any:
        """A line for each cluster, with its description, size and typical values."""
        return self._rows(answers.clusters(self._monitor), answers.CLUSTER_KEYS)

    @cached_property
    def changes(self) -> Any:
        """A line for each drift, the most important first."""
        return self._rows(answers.changes(self._monitor), answers.CHANGE_KEYS)

    @cached_property
    def rejects(self) -> Any:
        """The records that could not be used, and why."""
        return self._frame(reject_table(self._results.rejects))

    @property
    def events(self) -> list[Event]:
        """What `--events` holds."""
        return self._results.events

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the HTML report."""
        self._write(Path(path), "report", Page(self._monitor).report().encode())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the models, for `--load` and `idestream.load`."""
        self._write(Path(path), "save", self._results.state)

    def __repr__(self) -> str:
        return summarise(self._monitor)

    def _repr_html_(self) -> str:
        page = html.escape(Page(self._monitor).report())
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="{_FRAME_STYLE}"></iframe>'

    def _write(self, path: Path, what: str, content: bytes) -> None:
        check_targets({what: path}, self._results.inputs)
        write_whole(path, content)

    def _frame(self, table: pa.Table) -> Any:
        if self._library == "polars":
            import polars

            return polars.from_arrow(table)
        return table.to_pandas() if self._library == "pandas" else table

    def _rows(self, rows: list[dict[str, Any]], keys: tuple[str, ...]) -> Any:
        """A file has one partition, so that column is left out."""
        columns = {key: [row[key] for row in rows] for key in keys if key != "partition"}
        times = {
            key: _timestamps(pa.array(columns[key], pa.string())) for key in keys if key.endswith("time")
        }
        if self._library == "pandas":
            import pandas

            return pandas.DataFrame(columns | {key: column.to_pandas() for key, column in times.items()})
        return self._frame(pa.table({key: _column(cells) for key, cells in columns.items()} | times))


def _timestamps(texts: Column) -> Column:
    """The outputs' times, with or without a zone. Those that count from no date stay text."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind)
    return texts


def _column(cells: list[Any]) -> pa.Array:
    try:
        return pa.array(cells)
    except pa.ArrowException:  # a feature that is a number for one device, and a category for another
        return parsed_column(cells)


class _Collector(ResultFiles):
    """Keeps the results, and also writes any files that were asked for."""

    def __init__(self, targets: Targets, source: Source) -> None:
        super().__init__(targets, source.paths, live=False)
        self.inputs = source.paths
        self.outputs: list[pa.Table] = []
        self.events: list[Event] = []
        self.rejects: list[Reject] = []
        self.state = b""

    def write_outputs(self, result: Result) -> None:
        super().write_outputs(result)
        self.outputs.append(result.outputs)

    def write_notes(self, result: Result) -> None:
        super().write_notes(result)
        self.events += result.events
        self.rejects += result.rejects

    def write_state(self, pipeline: Pipeline) -> None:
        super().write_state(pipeline)
        self.state = saving.save(pipeline)


def _parsed(options: Mapping[str, Any]) -> dict[str, Any]:
    """The command checks the options and fills in its defaults. The environment has no say."""
    known = {key.replace("-", "_"): option for key, option in options_by_key(command).items()}
    for key in options:
        if key not in known or key in _FOR_LIVE_STREAMS:
            offered = ", ".join(name for name in known if name not in _FOR_LIVE_STREAMS)
            raise TypeError(f"run() has no option {key!r}; its options are {offered}")
    context, values = click.Context(command), {}
    for key, option in known.items():
        value = options.get(key)
        if value is None:
            value = None if key == "out" else option.to_info_dict()["default"]
        elif isinstance(option.type, Names) and not option.multiple and not isinstance(value, str):
            value = tuple(map(str, value))  # so that a name may hold a comma
        else:
            value = as_typed(plain(value), option)
        try:
            values[str(option.name)] = option.type_cast_value(context, value)
        except click.BadParameter as error:
            raise SettingError(f"{key}: {error.message}") from None
    return values


def _with_index_as_columns(frame: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Levels of a pandas index that hold times, or that an option names, become columns."""
    given = [options.get(option) or () for option in ("time", "by", "label", "keep", "features")]
    named = [str(name) for names in given for name in (names.split(",") if isinstance(names, str) else names)]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        values = values.to_timestamp() if hasattr(values, "to_timestamp") else values
        if values.dtype.kind == "M" and not options.get("time"):
            name = "index time" if name is None or name in frame.columns else str(name)
            options = options | {"time": [name]}
        elif name is None or name in frame.columns or not find_column(named, str(name)):
            continue
        frame = frame.assign(**{str(name): values})
    return frame, options


def _source(data: Any, options: SourceOptions) -> Source:
    if isinstance(data, str | os.PathLike):
        return open_source(os.fspath(data), options)
    if is_frame(data):
        read = partial(frame_batches, data, max(1, _BATCH_VALUES // max(1, len(data.columns))))
        return arranged(Source("the data frame", read, len(data)), options)
    if isinstance(data, list | tuple) and data and isinstance(data[0], list | tuple):
        data = np.asarray(data)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return _source(pa.table({str(place): column for place, column in enumerate(data.T)}), options)
    if isinstance(data, list | tuple):
        return arranged(Source("the list", lambda: object_batches(map(plain, data)), len(data)), options)
    raise TypeError(
        f"run() takes a data frame, a list of dicts, a 2-D array or a path, not {type(data).__name__}"
    )


def _library(data: object) -> str:
    own = type(data).__module__.partition(".")[0]
    return own if own in ("polars", "pyarrow") else "pandas" if find_spec("pandas") else "pyarrow"
