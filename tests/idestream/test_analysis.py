"""`idestream.run`, and the saved models that Python and the command line share."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import idestream
from idestream import SOM, Birch, Consensus, IDEStream
from idestream_core.errors import SettingError, StateError

RANDOM = np.random.default_rng(0)
ROWS = np.arange(6_000)
STATE = RANDOM.integers(2, size=len(ROWS))
PLANT = pd.DataFrame(
    {
        "at": pd.date_range("2026-01-01", periods=len(ROWS), freq="min"),
        "flow": RANDOM.normal(30 + 3 * (ROWS >= 2_000)).round(3),
        "heat": RANDOM.normal(60 + 20 * STATE).round(3),
        "load": RANDOM.normal(900 + 400 * (ROWS >= 4_000), 20).round(3),
        "mode": np.array(["idle", "busy"])[STATE],
    }
)


@pytest.fixture
def source(tmp_path):
    PLANT.to_csv(tmp_path / "plant.csv", index=False)
    return tmp_path / "plant.csv"


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (lambda _: PLANT, pd.DataFrame),
        (lambda _: pl.from_pandas(PLANT), pl.DataFrame),
        (lambda _: pa.table(PLANT), pa.Table),
        (lambda _: PLANT.to_dict("records"), pd.DataFrame),
        (lambda path: path, pd.DataFrame),
    ],
    ids=["pandas", "polars", "arrow", "dicts", "path"],
)
def test_it_gives_the_commands_answers_in_frames_of_the_inputs_library(convert, kind, source, cli, tmp_path):
    out = tmp_path / "out.parquet"
    assert cli("run", source, "--time", "at", "--set", "ide.fade=900", "--out", out).code == 0
    found = idestream.run(convert(source), time="at", set={"ide": {"fade": 900}})
    assert {type(found.assignments), type(found.clusters), type(found.changes), type(found.rejects)} == {kind}
    columns = ["row", "cluster", "score", "outlier"]
    assert pa.table(found.assignments).select(columns).to_pydict() == pd.read_parquet(out)[columns].to_dict(
        "list"
    )


def test_the_most_important_change_comes_first_and_is_dated_by_the_index():
    found = idestream.run(PLANT.set_index("at"))
    assert found.changes["feature"].tolist() == ["load", "flow"]
    assert found.changes["start_row"].tolist() == pytest.approx([4_000, 2_000], abs=10)
    assert found.changes["start_time"][0] == PLANT["at"][found.changes["start_row"][0]]
    assert found.assignments.index.equals(pd.DatetimeIndex(PLANT["at"]))
    assert set(found.clusters["cluster"]) >= set(found.assignments["cluster"]) - {-1}


def test_a_level_of_the_index_can_name_the_device_and_a_reject_keeps_its_place():
    frame = PLANT.assign(pump=np.array(["a", "b"])[ROWS % 2]).set_index(["pump", "at"]).drop(columns="mode")
    frame.iloc[500] = np.nan
    found = idestream.run(frame, by="pump")
    assert found.rejects["row"].tolist() == [500]
    assert found.assignments.index.equals(frame.index.delete(500))
    assert set(found.clusters["device"]) == {"a", "b"}


def test_repeated_names_and_bins_are_columns_like_any_other():
    frame = (
        PLANT[["heat", "load"]].set_axis(["x", "x"], axis=1).assign(band=pd.cut(PLANT["heat"], [0, 70, 99]))
    )
    clusters = idestream.run(frame[:1_000]).clusters
    assert {typical["band"]: round(typical["x"]) for typical in clusters["typical"]} == {
        "(0, 70]": 60,
        "(70, 99]": 80,
    }
    assert "x_2" in clusters["typical"][0]


def test_a_notebook_shows_the_report_and_names_stay_text(tmp_path):
    found = idestream.run(PLANT.rename(columns={"load": '"><script>alert(1)</script>'}))
    found.report(tmp_path / "report.html")
    assert "alert(1)" in (tmp_path / "report.html").read_text()
    assert "<script>alert" not in (tmp_path / "report.html").read_text()
    assert found._repr_html_().count("<") == 2
    assert "6,000" in repr(found)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"colour": 1}, TypeError, "no option 'colour'"),
        ({"port": 80}, TypeError, "no option 'port'"),
        ({"limit": 0}, SettingError, "limit"),
        ({"loop": True}, SettingError, "needs a limit"),
        ({"time": "when"}, SettingError, "when"),
    ],
)
def test_a_wrong_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        idestream.run(PLANT, **options)


def test_the_input_is_never_overwritten(source):
    with pytest.raises(SettingError, match="input"):
        idestream.run(source).save(source)


@pytest.mark.parametrize("cls", [IDEStream, Birch, SOM, Consensus])
def test_a_model_goes_from_python_to_the_command_and_back(cls, cli, tmp_path):
    state, middle, out = tmp_path / "plant.state", tmp_path / "middle.csv", tmp_path / "out.csv"
    expected = cls(seed=4).predict_then_learn(PLANT).tolist()

    model = cls(seed=4)
    ids = model.predict_then_learn(PLANT[:1_500]).tolist()
    model.save(state)
    PLANT[1_500:3_000].to_csv(middle, index=False)
    finished = cli("run", middle, "--load", state, "--save", state, "--out", out)
    assert finished.code == 0, finished.err
    ids += pd.read_csv(out)["cluster"].tolist()
    model = idestream.load(state)
    assert (type(model), model.seed, model.rows) == (cls, 4, 3_000)
    assert ids + model.predict_then_learn(PLANT[3_000:]).tolist() == expected


def test_a_run_saves_what_load_and_another_run_apply(tmp_path):
    idestream.run(PLANT[:2_000]).save(tmp_path / "plant.state")
    applied = idestream.run(PLANT, load=tmp_path / "plant.state", no_learn=True).assignments["cluster"]
    assert idestream.load(tmp_path / "plant.state").predict_many(PLANT).tolist() == applied.tolist()


def test_what_cannot_be_saved_or_loaded_says_why(tmp_path):
    path = tmp_path / "plant.state"
    with pytest.raises(StateError, match="settle"):
        IDEStream().save(path)
    path.write_bytes(pickle.dumps(IDEStream()))
    with pytest.raises(StateError, match="is a pickle"):
        idestream.load(path)
    idestream.run(PLANT, by="mode").save(path)
    with pytest.raises(StateError, match="for each mode"):
        idestream.load(path)
