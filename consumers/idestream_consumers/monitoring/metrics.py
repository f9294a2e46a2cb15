"""Prometheus metrics. They are built anew for each scrape, so only live series are ever exported."""

from __future__ import annotations

import time
from itertools import accumulate
from typing import TYPE_CHECKING, get_args

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.rolling import rolling_figures
from idestream_consumers.reporting.monitor import BUCKETS
from idestream_core.models.events import EventType

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.models.events import FeatureChange
    from idestream_core.models.snapshot import Snapshot

PREFIX = "idestream_"
# The bounds on series for each model and partition.
MAX_GROUPS = 20  # clusters or classes, the largest
MAX_DRIFT_FEATURES = 5
MAX_GRID_SIDE = 16  # a larger map is averaged down to this

# A name that ends in _total is a counter's, and any other a gauge's.
HELP = {
    "ready": "1 unless the worker is restoring or has lost the broker.",
    "heartbeat_timestamp_seconds": "When the main loop last turned.",
    "rebalances_total": "Times that the group's partitions were dealt anew.",
    "aborts_total": "Transactions that failed, and whose records were taken again.",
    "replay_mismatches_total": "Replays that ended in another state than the one committed.",
    "lag_messages": "Messages that wait in the partition.",
    "records_total": "Records processed, rejected ones included.",
    "accepted_records_total": "Records that reached the models.",
    "rejects_total": "Records that could not be used, by reason.",
    "missing_values_total": "Gaps among the features of accepted records.",
    "unknown_values_total": "Values in fields that came after the columns were chosen.",
    "schema_change_timestamp_seconds": "When each of the latest changes of schema was noticed.",
    "events_total": "Events, by type.",
    "outliers_total": "Records flagged as outliers.",
    "predictions_total": "Predictions, by class.",
    "clusters": "Live clusters (k).",
    "cluster_share": "Share of the recent records in each of the largest clusters, from 0 to 1.",
    "cluster_radius": "Root mean square distance to the centre of the largest clusters, in scaled units.",
    "drift_timestamp_seconds": "When the last drift was noticed, with the feature that moved most.",
    "drift_age_seconds": "How old the record was at which the last drift was noticed.",
    "drift_size": "How far the last drift went; 1 is a shift by one standard deviation.",
    "drift_feature_before": "A feature before the last drift. The label `what` says what is measured.",
    "drift_feature_after": "A feature after the last drift. The label `what` says what is measured.",
    "open_changes": "1 if the last drift has not recovered; with --by, the devices of which that holds.",
    "labelled_records_total": "Labelled records that a classifier has answered.",
    "mistakes_total": "Those of them that it answered wrongly.",
    "grid_cell": "A cell of a model's map, such as the U-matrix of the SOM.",
    "rolling_outlier_ratio": "Share of outliers among the last 1,000 records.",
    "rolling_purity": "Share of the last 1,000 records that have their cluster's commonest label.",
    "rolling_adjusted_rand_index": "Agreement of clusters and labels over the last 1,000 records.",
    "rolling_confidence": "Mean confidence of the last 1,000 predictions.",
    "model_entropy": "Entropy of the recent records' memberships.",
    "model_entropy_warning": "Entropy above which records are buffered.",
    "model_entropy_alarm": "Entropy above which the clusters are searched anew.",
    "model_buffer_fill": "How full the drift buffer is, from 0 to 1.",
    "model_silhouette": "Simplified silhouette of the last search's best partition.",
    "model_searches_total": "Evolutionary searches.",
    "model_search_seconds_total": "Time spent searching.",
    "model_alarms_total": "Alarms, whether or not their search found anything new.",
    "model_leaves": "Leaves of the BIRCH tree.",
    "model_quantisation_error": "Mean distance of recent records to their node of the map.",
    "model_topographic_error": "Share of recent records whose two nearest nodes are not neighbours.",
    "model_accuracy": "Share of recent labelled records that were predicted rightly.",
    "model_devices": "Devices that have models.",
}
DURATIONS = {
    "commit": "Time to commit a transaction.",
    "checkpoint": "Time to write a checkpoint.",
    "restore": "Time to take a partition: loading its checkpoint and replaying.",
    "latency": "Time from the timestamp of a transaction's oldest message to its commit.",
}

Series = tuple[str, dict[str, str], float]  # name, labels, value


def registry_of(monitor: Monitor) -> CollectorRegistry:
    """A registry of its own, so that pipelines in one process never clash."""
    registry = CollectorRegistry()
    registry.register(_MonitorCollector(monitor))
    ProcessCollector(namespace=PREFIX.rstrip("_"), registry=registry)
    return registry


class _MonitorCollector(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterable[Metric]:
        monitor, families = self._monitor, dict[str, Metric]()
        with monitor.reading():
            series = list(_labelled(_of_process(monitor), topic=monitor.source))
            histograms = list(_histograms(monitor))
        for name, labels, value in series:
            if name not in families:
                family = name.removesuffix("_total")
                text = HELP.get(name) or f"The model's own figure {family.removeprefix('model_')}."
                families[name] = Metric(PREFIX + family, text, "gauge" if family == name else "counter")
            families[name].add_sample(PREFIX + name, labels, value)
        return [*families.values(), *histograms]


def _labelled(series: Iterable[Series], **labels: str) -> Iterator[Series]:
    return ((name, labels | own, value) for name, own, value in series)


def _histograms(monitor: Monitor) -> Iterator[Metric]:
    bounds = [floatToGoString(bound) for bound in (*BUCKETS, float("inf"))]  # type: ignore[no-untyped-call]
    for what, durations in monitor.durations.items():
        family = HistogramMetricFamily(f"{PREFIX}{what}_seconds", DURATIONS[what], labels=["topic"])
        buckets = list(zip(bounds, accumulate(durations.counts), strict=True))
        family.add_metric([monitor.source], buckets, durations.total)
        yield family


def _of_process(monitor: Monitor) -> Iterator[Series]:
    yield "ready", {}, monitor.ready
    yield "heartbeat_timestamp_seconds", {}, time.time() - (time.monotonic() - monitor.last_tick)
    for what, count in monitor.incidents.items():
        yield f"{what}_total", {}, count
    for number, messages in monitor.lag.items():
        yield "lag_messages", {"partition": str(number)}, messages
    for number in sorted(monitor.owned):
        yield from _labelled(_of_partition(monitor.partitions[number]), partition=str(number))


def _of_partition(partition: PartitionHistory) -> Iterator[Series]:
    yield "records_total", {}, partition.records
    yield "accepted_records_total", {}, partition.records - partition.rejects.total()
    yield "missing_values_total", {}, partition.missing
    yield "unknown_values_total", {}, partition.unknown
    for reason, count in partition.rejects.items():
        yield "rejects_total", {"reason": reason}, count
    latest = {(words.name(e.field or ""), e.change or ""): seen for e, seen in partition.schema_changes}
    for (field, change), seen in latest.items():
        yield "schema_change_timestamp_seconds", {"field": field, "change": change}, seen
    for model in partition.models.values():
        yield from _labelled(_of_model(partition, model), model=model.name)


def _of_model(partition: PartitionHistory, model: ModelHistory) -> Iterator[Series]:
    for kind in get_args(EventType):  # zeros too, or Prometheus would miss the first of each
        yield "events_total", {"type": kind}, model.event_counts[kind]
    for name, value in rolling_figures(partition, model.name).items():
        yield f"rolling_{name}", {}, value
    yield from _of_snapshot(model.snapshot)
    if model is partition.first_model:
        yield from _of_drift(partition)
    if card := model.scorecard:
        groups = model.tally.groups
        counts = np.bincount(groups["id"], groups["records"])
        for code in np.argsort(-counts)[: min(MAX_GROUPS, np.count_nonzero(counts))].tolist():
            yield "predictions_total", {"class": card.name(code)}, counts[code]
        yield "labelled_records_total", {}, card.scored
        yield "mistakes_total", {}, card.scored - card.right
        return
    yield "outliers_total", {}, model.tally.outliers
    if not partition.by_device:
        yield "clusters", {}, len(model.snapshot.clusters)


def _of_snapshot(snapshot: Snapshot) -> Iterator[Series]:
    for name, value in snapshot.gauges.items():
        yield f"model_{name}", {}, value
    for name, value in snapshot.counters.items():
        yield f"model_{name}_total", {}, value
    for cluster in sorted(snapshot.clusters, key=lambda cluster: -cluster.share)[:MAX_GROUPS]:
        yield "cluster_share", {"cluster": str(cluster.id)}, cluster.share
        yield "cluster_radius", {"cluster": str(cluster.id)}, cluster.radius
    for name, grid in snapshot.grids.items():
        for axis, length in enumerate(grid.shape):
            edges = np.linspace(0, length, min(length, MAX_GRID_SIDE) + 1).astype(np.int64)
            grid = np.add.reduceat(grid, edges[:-1], axis) / np.expand_dims(np.diff(edges), 1 - axis)
        for (y, x), value in np.ndenumerate(grid):
            yield "grid_cell", {"grid": name, "y": f"{y:02}", "x": f"{x:02}"}, float(value)


def _of_drift(partition: PartitionHistory) -> Iterator[Series]:
    yield "open_changes", {}, partition.changes.states()["open"]
    if partition.last_drift is None:
        return
    drift, seen, age = partition.last_drift
    changes = (drift.features or [])[:MAX_DRIFT_FEATURES]
    leading = _labels(changes[0]) if changes else {"feature": "", "what": ""}
    yield "drift_timestamp_seconds", leading, seen
    yield "drift_age_seconds", leading, age
    if drift.size is not None:
        yield "drift_size", {}, drift.size
    for change in {tuple(_labels(change).values()): change for change in reversed(changes)}.values():
        yield "drift_feature_before", _labels(change), change.before
        yield "drift_feature_after", _labels(change), change.after


def _labels(change: FeatureChange) -> dict[str, str]:
    return {
        "feature": change.name if change.value is None else f"{change.name}={change.value}",
        "what": change.what,
    }
