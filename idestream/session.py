"""Wires a source to an in-process run: what `run` and `demo` share."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from pathlib import Path

import click

from idestream.serving import Address, served
from idestream_consumers.local.first_start import compiling_beside
from idestream_consumers.local.runner import Run
from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.summary import summarise
from idestream_consumers.sinks.files import STDOUT, check_targets
from idestream_consumers.sinks.results import ResultFiles, Targets
from idestream_core.errors import SettingError, StateError
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.pipeline.saving import load, saved_settings
from idestream_core.settings import Settings
from idestream_producers.base import Source

log = logging.getLogger(__name__)


def start_pipeline(
    settings: Settings, saved: Path | None, targets: Targets, *, no_learn: bool = False, relabel: bool = False
) -> Pipeline:
    if no_learn and not saved:
        raise SettingError("--no-learn applies saved models: name their file with --load")
    if no_learn and relabel:
        raise SettingError("--relabel learns in its first pass, which --no-learn forbids: give one")
    if not saved:
        return Pipeline(settings)
    check_targets(targets._replace(save=None).by_option(), [saved])
    data = saved.read_bytes()
    try:
        pipeline = Pipeline(settings.over(saved_settings(data)))
        for change in load(pipeline, data):
            log.info(f"Since {saved} was saved, {change}.")
    except StateError as error:
        raise StateError(f"--load {saved}: {error}") from error
    if no_learn and not targets.save:
        pipeline.rewind()  # nothing is continued, so rows are those of this source
    return pipeline


def run_source(
    source: Source,
    pipeline: Pipeline,
    targets: Targets,
    address: Address,
    *,
    learn: bool = True,
    relabel: bool = False,
    notify: str | None = None,
) -> None:
    """Ctrl-C is the normal end of an endless stream or a pipe: its results are then kept."""
    live = source.endless or not source.repeatable
    if relabel and live:
        raise SettingError("--relabel reads its source twice, so it needs a file and an end")
    monitor = Monitor(source.name, views=address[1] is not None or bool(targets.report))
    with ExitStack() as stack:
        webhook = None
        if notify:
            from idestream_consumers.sinks.webhook import Webhook

            webhook = stack.enter_context(Webhook(notify, source.name))
        files = stack.enter_context(ResultFiles(targets, source.paths, live))
        stack.enter_context(served(monitor, address))
        stack.enter_context(compiling_beside(pipeline.settings.models))
        run = Run(source.batches, pipeline, monitor, files, source.total, live, webhook)
        stack.enter_context(run.stopped_by_signals())
        if relabel:
            run.relabel()
        else:
            run.stream(learn)
        set_aside = files.finish(monitor, whole=not run.interrupted)
    click.echo(summarise(monitor), err=STDOUT in targets or Path("/dev/stdout") in targets)
    if run.interrupted:
        aside = f"; earlier results stand, and these are in {', '.join(map(str, set_aside))}"
        raise KeyboardInterrupt(f"interrupted after {pipeline.rows:,} records{aside if set_aside else ''}")
    if targets.report:
        log.info(f"Report: {targets.report}")
