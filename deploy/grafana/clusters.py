"""The dashboard "Clusters and drift"."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from deploy.grafana.panels import coloured, figure, frame, lines, marks, matrix, stacked
from deploy.grafana.queries import PARTITION, WHICH, of, rate

NO_MAP = 'model!="som"'  # its hundreds of nodes would flatten the other models' lines


def clusters() -> Dashboard:
    board = frame("clusters", "Clusters and drift", "What the clusters are, when they drifted, and why.")
    drift = "partition {{partition}}: most in {{feature}} ({{what}})"
    board.annotation(marks("Drift", "red", of("drift_timestamp_seconds", PARTITION), drift))
    _add_figures(board)
    _add_drift(board)
    _add_quality(board.with_row(Row("Quality")))
    return board


def _add_figures(board: Dashboard) -> None:
    def counted(kind: str) -> str:
        events = of("events_total", PARTITION, f'type="{kind}"')
        return f"round(sum(increase({events}[$__range])))"

    for panel in (
        figure(
            "Clusters",
            "Live clusters (k), in the partition that has most.",
            "none",
            f"max by (model) ({of('clusters')})",
            "{{model}}",
        ),
        figure("Drifts", "In the time shown.", "none", counted("drift")),
        figure("Recoveries", "In the time shown.", "none", counted("recovered")),
        figure(
            "Last drift",
            "When the latest was noticed.",
            "dateTimeFromNow",
            f"max({of('drift_timestamp_seconds', PARTITION)}) * 1000",
        ).no_value("none yet"),
        figure(
            "Open changes",
            "Partitions, or with --by devices, whose last drift has not recovered.",
            "none",
            f"sum({of('open_changes', PARTITION)})",
        ),
        figure(
            "Outliers",
            "Among each partition's last 1,000 records.",
            "percentunit",
            f"avg by (model) ({of('rolling_outlier_ratio')})",
            "{{model}}",
        ),
    ):
        board.with_panel(panel.span(4))


def _add_drift(board: Dashboard) -> None:
    partitions = f"scalar(count({of('records_total', PARTITION)}))"
    shares = lines(
        "Cluster shares: $model",
        "The 20 largest clusters' shares of the recent records. Each partition has its own.",
        "percentunit",
        {"{{partition}}: cluster {{cluster}}": f"{of('cluster_share')} / {partitions}"},
    )
    levels = {"entropy": "entropy", "warning": "entropy_warning", "alarm": "entropy_alarm"}

    def side(when: str, heading: str) -> str:
        means = f"avg by (feature, what) ({of(f'drift_feature_{when}', PARTITION)})"
        named = f'label_join({means}, "feature", ": ", "feature", "what")'
        return f'label_replace({named}, "when", "{heading}", "", "")'

    moved = f"{side('before', 'from')} or {side('after', 'to')}"
    outliers = (
        f"{rate('outliers_total')} / ignoring (model) group_left {rate('accepted_records_total', PARTITION)}"
    )
    for panel in (
        stacked(shares).span(24).min(0).max(1).repeat("model").max_per_row(3),
        lines(
            "Entropy",
            "How badly records fit. Past the warning level they are buffered; an alarm starts a search.",
            "none",
            {f"{WHICH} {name}": of(f"model_{gauge}") for name, gauge in levels.items()},
        ).span(12),
        matrix(
            "Behind the last drift",
            "The features that changed most, and what of each was measured. Partitions are averaged.",
            moved,
            rows="feature",
            columns="when",
        ),
        lines(
            "Clusters over time",
            "Live clusters (k).",
            "none",
            {WHICH: of("clusters", also=NO_MAP)},
        ).min(0),
        lines(
            "Events",
            "Events a minute, by type.",
            "opm",
            {"{{type}}": f"60 * sum by (type) ({rate('events_total')})"},
        ),
        lines("Outlier rate", "Share of the records that fit no cluster.", "percentunit", {WHICH: outliers}),
    ):
        board.with_panel(panel)


def _add_quality(board: Dashboard) -> None:
    cells = of("grid_cell", PARTITION, 'model="som", grid="u_matrix"')
    u_matrix = matrix(
        "SOM U-matrix",
        "Each node's distance to its neighbours, in the busiest partition. High values part groups.",
        f"{cells} and on (partition) topk(1, {of('records_total', PARTITION)})",
        rows="y",
        columns="x",
    )
    for panel in (
        lines(
            "Agreement with labels",
            "Purity and adjusted Rand index over the last 1,000 records, if they have labels.",
            "none",
            {f"{WHICH} purity": of("rolling_purity"), f"{WHICH} ARI": of("rolling_adjusted_rand_index")},
        ),
        lines(
            "Silhouette",
            "Of the last search: near 1 for well-parted clusters.",
            "none",
            {WHICH: of("model_silhouette")},
        ),
        lines(
            "Cluster radii",
            "Root mean square distance to the centre, in scaled units.",
            "none",
            {WHICH + " cluster {{cluster}}": of("cluster_radius", also=NO_MAP)},
        ),
        lines(
            "Drift buffer",
            "How full the next search's buffer is.",
            "percentunit",
            {WHICH: of("model_buffer_fill")},
        )
        .min(0)
        .max(1),
        lines(
            "BIRCH leaves",
            "Summaries in the tree.",
            "none",
            {WHICH: of("model_leaves")},
        ).no_value("needs --model birch"),
        lines(
            "SOM errors",
            "Mean distance to the nearest node, and share of records whose two nearest are not neighbours.",
            "none",
            {f"{WHICH} {kind}": of(f"model_{kind}_error") for kind in ("quantisation", "topographic")},
        ).no_value("needs --model som"),
        coloured(u_matrix),
    ):
        board.with_panel(panel)
