"""The dashboard "Pipeline health"."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import figure, frame, lines, marks, stacked
from deploy.grafana.queries import PARTITION, TOPIC, WHICH, of, rate

BY_PARTITION = "partition {{partition}}"


def health() -> Dashboard:
    board = frame("health", "Pipeline health", "Whether the workers keep up, and what they cannot use.")
    changes = of("schema_change_timestamp_seconds", PARTITION)
    board.annotation(marks("Schema", "orange", changes, "{{field}} {{change}}"))
    _add_flow(board)
    _add_times(board)
    _add_troubles(board)
    _add_costs(board)
    return board


def _add_flow(board: Dashboard) -> None:
    records, lag = rate("records_total", PARTITION), of("lag_messages", PARTITION)
    rejected = f"1 - sum({rate('accepted_records_total', PARTITION)}) / sum({records})"
    for panel in (
        figure("Workers ready", "Neither restoring nor cut off.", "none", f"sum({of('ready', TOPIC)})"),
        figure("Records a second", "Committed, rejected ones included.", "short", f"sum({records})"),
        figure("Messages waiting", "An Arrow frame is one message.", "short", f"sum({lag})"),
        figure("Rejected", "Share of the records that could not be used.", "percentunit", rejected),
        stacked(lines("Throughput", "Records a second.", "short", {BY_PARTITION: records})).span(12),
        lines("Lag", "Messages that wait. It should come back down.", "short", {BY_PARTITION: lag})
        .span(12)
        .min(0),
    ):
        board.with_panel(panel)


def _add_times(board: Dashboard) -> None:
    def quantiles(name: str) -> dict[str, str]:
        buckets = f"sum by (le) ({rate(f'{name}_seconds_bucket', TOPIC)})"
        return {f"p{share * 100:.0f}": f"histogram_quantile({share}, {buckets})" for share in (0.5, 0.99)}

    means = {
        name: f"sum({of(f'{name}_seconds_sum', TOPIC)}) / sum({of(f'{name}_seconds_count', TOPIC)})"
        for name in ("checkpoint", "restore")
    }
    for panel in (
        lines(
            "End-to-end latency",
            "From a transaction's oldest message to its commit.",
            "s",
            quantiles("latency"),
        ),
        lines("Commit time", "How long a transaction takes to commit.", "s", quantiles("commit")),
        lines("Checkpoint and restore time", "Means since the workers started.", "s", means),
    ):
        board.with_panel(panel)


def _add_troubles(board: Dashboard) -> None:
    rejects = {"{{reason}}": f"sum by (reason) ({rate('rejects_total', PARTITION)})"}
    values = {name: f"sum({rate(f'{name}_values_total', PARTITION)})" for name in ("missing", "unknown")}
    incidents = {
        name.replace("_", " "): f"sum({of(f'{name}_total', TOPIC)})"
        for name in ("rebalances", "aborts", "replay_mismatches")
    }
    for panel in (
        lines("Rejects", "Records a second that could not be used.", "short", rejects).no_value("none"),
        lines("Missing and unknown values", "A second: gaps, and values in new fields.", "short", values),
        lines("Disturbances", "Counts since the workers started.", "none", incidents).decimals(0),
    ):
        board.with_panel(panel)


def _add_costs(board: Dashboard) -> None:
    def by_worker(series: str) -> dict[str, str]:
        return {"{{instance}}": f"{series} and on (job, instance) {of('ready', TOPIC)}"}

    searching = {WHICH: rate("model_search_seconds_total")}
    cpu = by_worker("rate(idestream_process_cpu_seconds_total[$__rate_interval])")
    memory = by_worker("idestream_process_resident_memory_bytes")
    for panel in (
        lines("Time spent searching", "Share of a core that searches take.", "percentunit", searching),
        lines("CPU", "Share of a core, for each worker.", "percentunit", cpu),
        lines("Memory", "Resident, for each worker. It should level off.", "bytes", memory).min(0),
    ):
        board.with_panel(panel)
