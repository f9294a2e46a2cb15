"""The figures in the tables agree with the output and with each other."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.words import percent
from idestream_core.data.batch import Batch
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.consumers.scripted import drift, feed, groups, scripted_pipeline, watched
from tests.needs import need_data

MARKUP = '</script><img src=x><a href="x">%{x}</a>'


def test_a_clusters_figures_are_those_of_the_output(tab):
    group = np.repeat([1.0, 2, 3, 4], [20_100, 500, 500, 75])
    labels = np.where(np.arange(len(group)) % 31 == 0, "rare", "usual")  # in step with the thinning
    events = [Event("retired", row, "scripted", cluster=id_) for id_, row in ((1, 20_300), (2, 20_800))]
    tab.open_report(watched({"group": group, "level": group, "label": labels}, events))
    assert tab.texts("#regimes .labelled")[0] == f"usual {(labels[100:20_100] == 'usual').mean():.1%}"
    assert tab.texts("#regimes .life") == [
        "retired at row 20,300",
        "retired at row 20,800",
        "live",
        "live",
    ]
    assert tab.tiles()["Live clusters"] == "2"
    assert tab.texts("#regimes .now") == ["25.0% of the last 100", "75.0% of the last 100"]
    assert tab.text("#present").startswith("At the end 75.0% of the last 100 records are in cluster 4")
    assert tab.texts("#feed li") == ["row 20,800 Cluster 2 retired.", "row 20,300 Cluster 1 retired."]


def test_on_kdd99_the_report_agrees_with_the_output(tab, cli, tmp_path):
    need_data("kddcup.data_10_percent.gz")
    report, out = tmp_path / "kdd.html", tmp_path / "kdd.parquet"
    assert cli("run", "kdd99", "--report", report, "--out", out).code == 0
    table = pq.read_table(out)
    clusters, labels = table["cluster"].to_numpy(), np.array(table["label"].to_pylist())
    tab.open(report.as_uri())
    tab.click("#more-regimes > summary")
    columns = ("tbody .chip", "tbody td:nth-child(2) small", ".labelled small")
    shown = (tab.texts(f"#regimes table:not(.matrix) {column}") for column in columns)
    for id_, records, share in zip(*shown, strict=False):  # clusters without records come last
        counts = np.unique(labels[clusters == int(id_)], return_counts=True)[1]
        assert (records.split()[0], share) == (f"{counts.sum():,}", percent(counts.max() / counts.sum()))
    assert tab.tiles()["Live clusters"] == str(tab.texts("#regimes .life").count("live"))
    now = np.unique(clusters[-100:], return_counts=True)[1] / 100
    assert sorted(text.split()[0] for text in tab.texts("#regimes .now")) == sorted(map(percent, now))


def test_a_maps_table_has_what_each_node_holds_now(tab):
    x = np.random.default_rng(0).normal(0, 1, (2, 12_000))
    x[0, 6000:] += 50
    monitor, pipeline = Monitor("plant", views=True), Pipeline(Settings(models=("som",)))
    feed(monitor, pipeline, {"heat": x[0], "flow": x[1]})
    tab.open_report(monitor)
    centres = {str(node.id): node.centre[0] for node in pipeline.snapshots()["som"].clusters}
    nodes = tab.texts("#regimes > table td:first-child")
    heats = tab.each(
        "#regimes > table .traits span", "e.textContent == 'heat' && e.nextElementSibling.textContent"
    )
    shown = [float(heat) for heat in heats if heat]
    assert min(shown) > 45
    np.testing.assert_allclose(shown, [centres[node] for node in nodes], atol=0.1)


def test_a_saved_classifier_is_scored_on_this_run_alone(tab):
    texts, stars = ["great, I love it", "awful, it broke"] * 300, [5, 1] * 300
    pipeline, monitor = Pipeline(Settings(models=("sentiment",))), Monitor("reviews", views=True)
    pipeline.process(Batch.of(pa.table({"text": texts, "label": stars})))
    contrary = pa.table({"text": [texts[0]] * 30 + [texts[1]] * 20, "label": [1] * 30 + [5] * 20})
    monitor.observe(pipeline, pipeline.process(Batch.of(contrary), learn=False))
    tab.open_report(monitor)
    assert tab.tiles()["Right in this run"] == "0%"
    assert "always answers negative, and is 60.0% right" in tab.text("#scores")
    assert tab.texts("#scores tbody tr")[0] == "negative 30 0% baseline 100% 0% baseline 60.0%"
    assert tab.texts("#confusion tbody tr") == ["negative 0 30", "positive 20 0"]
    assert tab.texts("#mistakes tbody tr")[0].startswith("649 positive negative")


def test_outliers_columns_and_missing_values_are_listed(tab):
    columns = groups(1, 2) | {"spare": np.arange(2000)}
    columns["level"][[1200, 1201, 1500]] = np.nan, np.nan, 1e12
    tab.open_report(watched(columns))
    assert [line.split()[1] for line in tab.texts("#strange tbody tr")] == ["1,500"]
    assert tab.texts("#columns .used li") == ["group", "level"]
    assert [line.split(":")[0] for line in tab.texts("#columns .left-out li")] == ["spare"]
    assert tab.texts("#notes li") == ["level: 2 (0.1%)"]


def test_every_list_that_is_cut_short_opens(tab):
    columns = groups(*range(20), each=200)
    columns["level"][200::100] = 1e12
    monitor = watched(columns, [drift(row, 2) for row in range(300, 4000, 200)])
    with serve(monitor, "127.0.0.1", 0) as address:
        tab.open(address)
        folds = tab.each("details.more", "e.id")
        assert {"more-changes", "more-regimes", "more-outliers", "more-feed"} <= set(folds)
        for fold in folds:
            tab.click(f"#{fold} > summary")
        lists = ("#changes .change", "#regimes tbody tr", "#strange tbody tr", "#feed li")
        tab.until(lambda: [len(tab.texts(each)) for each in lists] == [19, 20, 38, 19])


def test_names_that_differ_only_far_from_both_ends_are_told_apart(tab):
    names = [f"{'plant/' * 15}{part}{'/sensor' * 8}" for part in "abc"]
    columns = {"group": groups(1, 2)["group"]} | {name: np.arange(2000.0) % 7 for name in names}
    tab.open_report(watched(columns, features=tuple(columns)))
    assert len(set(tab.texts("#columns .used li"))) == len(set(tab.texts("#feature-menu option"))) == 4


def test_names_from_the_data_stay_text(tab):
    monitor = Monitor(MARKUP, views=True)
    columns = {"group": groups(1, 2)["group"], MARKUP: np.arange(2000.0) % 7, "label": [MARKUP] * 2000}
    events = [Event("schema", 9, "scripted", field=MARKUP), drift(1500, 3, MARKUP)]
    feed(monitor, scripted_pipeline(("group", MARKUP)), columns, events=events)
    with serve(monitor, "127.0.0.1", 0) as address:
        for show in (lambda: tab.open(address), lambda: tab.open_report(monitor)):
            show()
            chart = tab.find("#shares .plot")
            tab.run("Plotly.Fx.hover(arguments[0], [{curveNumber: 2, pointNumber: 0}], 'xy2')", chart)
            assert tab.text("h1") == tab.text("#scatter .ytitle") == MARKUP
            assert "</script><img" in tab.text("#shares .hovertext")
            assert MARKUP in tab.text("#changes .long")
            assert tab.texts("img, .chart a, section a") == []


def test_a_sentiment_map_comes_with_its_regions(tab):
    region = {"sentiment": "negative", "confidence": 0.8, "share": 0.25, "nodes": [1]}
    region |= {"terms": ["broke", MARKUP], "products": ["B0001"]}
    monitor = Monitor("reviews", views=True)
    grids = {"sentiment": np.array([[1, -0.6], [np.nan, 0]])}
    monitor.show("sentiment", Snapshot(grids=grids, regions=[region]))
    tab.open_report(monitor)
    assert tab.drawn() == ["grid"]
    assert tab.texts("#regions td") == ["1", "negative", "80.0%", "25.0%", f"broke, {MARKUP}", "B0001"]
