"""How a worker tells `idestream merge` about its clusters: a message each, beside its checkpoint."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from idestream_core.data.columnar import from_numpy, to_numpy
from idestream_core.models.base import CODES
from idestream_core.models.clustering.merger import SHARE_SPREAD, Summary
from idestream_core.models.registry import model_class
from idestream_core.models.snapshot import ClusterView, Snapshot

if TYPE_CHECKING:
    from idestream_core.arrays import Floats, Ints
    from idestream_core.pipeline.pipeline import Pipeline
    from idestream_core.pipeline.result import Result
    from idestream_core.transport.wire import Messages

log = logging.getLogger(__name__)

SPREAD_PER_MEDIAN_DEVIATION = 1.4826  # for a Gaussian
SUMMARY_PREFIX = b"summary/"  # and the id, so that compaction keeps every cluster's last summary
SOONEST = 100  # records until a new cluster is reported again; the wait then doubles as it firms up
LATEST_PER_CLUSTER = 1000  # so that summaries stay a thousandth of the messages
_KNOWN = 10_000  # ids remembered as reported; forgetting them only repeats a summary


class Summariser:
    """Reports the clusters of one pipeline's first model. It needs no saved state."""

    def __init__(self) -> None:
        self._reported: set[int] = set()
        self._wait = SOONEST
        self._due = 0

    def observe(self, pipeline: Pipeline, result: Result) -> list[tuple[bytes, bytes]]:
        """The keys and values to write with `result`. Every id is reported with its first assignment."""
        models = pipeline.settings.models
        if pipeline.settings.by or result.values is None or not len(result.accepted):
            return []
        if "cluster" not in model_class(models[0]).outputs:
            return []
        clusters = to_numpy(result.outputs["cluster"])[:: len(models)]
        new = set(from_numpy(clusters).unique().to_pylist()) - self._reported - {-1}
        changed = new or any(
            event.cluster is not None and event.model == models[0] for event in result.events
        )
        if not changed and pipeline.rows < self._due:
            return []
        summaries = _summarise(pipeline.snapshots()[models[0]], result, clusters, new, pipeline.rows)
        if len(self._reported) > _KNOWN:
            self._reported.clear()
        self._reported.update(summary.cluster for summary in summaries)
        self._wait = SOONEST if changed else min(2 * self._wait, LATEST_PER_CLUSTER * max(len(summaries), 1))
        self._due = pipeline.rows + self._wait
        return [(b"%s%d" % (SUMMARY_PREFIX, one.cluster), msgspec.json.encode(one)) for one in summaries]


def read_summaries(messages: Messages, partition: int) -> Iterator[Summary]:
    """Those among messages of the checkpoint topic."""
    for key, value, offset in zip(messages.keys, messages.values, messages.offsets, strict=True):
        if not (value and key and key.startswith(SUMMARY_PREFIX)):
            continue
        with suppress(msgspec.DecodeError):
            summary = msgspec.json.decode(value, type=Summary)
            if len(summary.features) == len(summary.centre) == len(summary.spread) == len(summary.units):
                yield summary
                continue
        log.warning("Skipped an unreadable summary in partition %d at offset %d", partition, offset)


def _summarise(snapshot: Snapshot, result: Result, clusters: Ints, new: set[int], row: int) -> list[Summary]:
    """Each partition codes a category's values in its own order, so they are told by name, as shares."""
    assert result.values is not None
    numbers = len(result.features) - len(result.categories)
    categories = list(result.features[numbers:])
    values = [f"{name}={value}" for name in categories for value in result.categories[name]]
    has_value = np.arange(CODES) < np.array([len(result.categories[name]) for name in categories])[:, None]
    features = np.array([*result.features[:numbers], *values])
    units = np.ones(len(features))
    if snapshot.units is not None:
        units[:numbers] = snapshot.units[:numbers]

    def summary(view: ClusterView, live: bool) -> Summary:
        shares = np.full(len(values), np.nan) if view.values is None else view.values[has_value]
        centre = np.append(view.centre[:numbers], shares)
        spread = np.append(view.spread[:numbers], np.full(len(values), SHARE_SPREAD))
        known = np.isfinite(centre) & np.isfinite(spread) & np.isfinite(units)
        names, centres, spreads, lengths = (
            part[known].tolist() for part in (features, centre, spread, units)
        )
        told = [] if view.values is None else categories
        return Summary(int(view.id), row, live, float(view.weight), names, centres, spreads, lengths, told)

    # One that came and went within the batch is described by its records.
    gone = sorted(new - {view.id for view in snapshot.clusters})
    return [summary(view, True) for view in snapshot.clusters] + [
        summary(_view_of(cluster, result.values[clusters == cluster], numbers), False) for cluster in gone
    ]


def _view_of(cluster: int, records: Floats, numbers: int) -> ClusterView:
    """By medians, since there are strays among them."""
    centre = _medians(records)
    spread = _medians(abs(records - centre)) * SPREAD_PER_MEDIAN_DEVIATION
    counts = (records[:, numbers:, None] == np.arange(CODES)).sum(axis=0)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return ClusterView(cluster, len(records), 0.0, 0.0, centre, spread, shares)


def _medians(records: Floats) -> Floats:
    """NaN for a feature that is always missing, of which `np.nanmedian` would warn."""
    medians, present = np.full(records.shape[1], np.nan), ~np.isnan(records).all(axis=0)
    medians[present] = np.nanmedian(records[:, present], axis=0)
    return medians
