"""Turns what a user names (a data set, a file, a folder or stdin) into batches, ordered and paced."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from idestream_core.data.batch import Batch
from idestream_core.data.columnar import from_numpy
from idestream_core.errors import SettingError, UserError
from idestream_producers import order, pacing
from idestream_producers.base import Source, SourceOptions
from idestream_producers.datasets.catalogue import DATA_SETS
from idestream_producers.generated import phases
from idestream_producers.readers import linked_tables, read_path, read_stdin

__all__ = ["Source", "SourceOptions", "arranged", "generated_source", "open_source"]

_AS_IT_IS = SourceOptions()
_STDIN = Path("/dev/stdin")  # the shell may have opened a file as it


def open_source(source: str, options: SourceOptions = _AS_IT_IS) -> Source:
    """A data set's name wins over a file of that name, which `./name` still reaches."""
    if source in DATA_SETS:
        return arranged(DATA_SETS[source].open(), options)
    if source == "-":
        return arranged(
            Source("stdin", partial(read_stdin, options), paths=(_STDIN,), repeatable=False), options
        )
    path = Path(source)
    if not source or not path.exists():
        raise UserError(f"{source}: no such file or folder, and none of the data sets {', '.join(DATA_SETS)}")
    stored = path.is_file() or path.is_dir()
    paths = (path, *linked_tables(path)) if path.is_dir() else (path,)
    found = Source(path.name or source, partial(read_path, path, options), paths=paths, repeatable=stored)
    return arranged(found, options)


def generated_source(phase: int) -> Source:
    """An endless labelled stream in which a cluster is born or dies every `phase` records."""

    def batches() -> Iterator[Batch]:
        for x, labels in phases("births", phase=phase):
            columns = {f"sensor{number}": from_numpy(values) for number, values in enumerate(x.T, 1)}
            yield Batch.of(pa.table({**columns, "label": from_numpy(labels)}))

    return Source("a generated stream", batches, endless=True)


def arranged(source: Source, options: SourceOptions) -> Source:
    """Reorder first, then loop, then cut off, then pace."""
    time = options.time or source.time
    _check(source, options, time)

    def one_pass() -> Iterator[Batch]:
        batches = source.batches()
        if options.shuffle is not None:
            return order.shuffled(batches, options.shuffle)
        return order.by_time(batches, time, options.time_format) if options.sort else batches

    def batches() -> Iterator[Batch]:
        stream = order.looped(one_pass) if options.loop else one_pass()
        if options.limit is not None:
            stream = order.limited(stream, options.limit)
        if options.rate:
            return pacing.at_rate(stream, options.rate)
        if options.speed:
            return pacing.as_recorded(stream, options.speed, time, options.time_format)
        return stream

    endless = source.endless or options.loop
    total = options.limit if endless else source.total and min(source.total, options.limit or source.total)
    return replace(source, batches=batches, total=total, endless=endless and options.limit is None)


def _check(source: Source, options: SourceOptions, time: tuple[str, ...]) -> None:
    whole = {"--shuffle": options.shuffle is not None, "--sort": options.sort, "--loop": options.loop}
    for option, given in whole.items():
        if given and not source.repeatable:
            raise SettingError(f"{option} needs a file, and {source.name} is a pipe: save it first")
    for option, given in {"--sort": options.sort, "--speed": bool(options.speed)}.items():
        if given and not time:
            raise SettingError(f"{option} needs --time, to name the column that holds each record's time")
    if options.sort and options.shuffle is not None:
        raise SettingError("--sort and --shuffle contradict each other: give one")
    if options.rate and options.speed:
        raise SettingError("--rate and --speed both set the pace: give one")
