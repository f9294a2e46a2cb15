import copy
import inspect
import json
import pickle
import pickletools
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, metrics, preprocessing

from idestream import SOM, Birch, Consensus, IDEStream
from idestream_core.data.batch import Batch
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.streams import generate, names, records

every_estimator = pytest.mark.parametrize("cls", [IDEStream, Birch, SOM, Consensus])
STREAM = generate("births", 3_000, dims=4, phase=1_500)
DICTS = records(STREAM, labelled=False)
RIVER_CHECKS = [
    *(check.__name__ for check in checks.yield_checks(IDEStream())),
    "check_learn_one",
    "check_pickling",
    "check_shuffle_features_no_impact",
    "check_emerging_features",
    "check_disappearing_features",
    "check_radically_disappearing_features",
    "check_predict_one_pure",
    "check_predict_one_before_any_learn",
    "check_no_state_aliasing_with_input",
    "check_clone_is_independent",
    "check_predict_many_matches_predict_one",
    "check_learn_many_matches_learn_one",
    "check_seeding_is_idempotent",
    "check_bounded_memory_growth",
]


def one_by_one(model, dicts):
    ids = []
    for x in dicts:
        ids.append(model.predict_one(x))
        model.learn_one(x)
    return ids


@every_estimator
@pytest.mark.parametrize("name", RIVER_CHECKS)
def test_rivers_own_checks_pass(cls, name):
    check = getattr(checks.common, name)
    dataset = [(dict(zip(["wind", "dew", "sun", "rain"], x.values(), strict=True)), 0) for x in DICTS[:400]]
    check(cls(), *([dataset] if "dataset" in inspect.signature(check).parameters else []))


@every_estimator
@pytest.mark.parametrize("share_asked", [0.0, 0.02, 0.7])
def test_what_is_asked_between_dicts_changes_nothing_that_is_learnt(cls, share_asked):
    random = np.random.default_rng(0)
    x = np.where(random.random(STREAM.x.shape) < 0.3, np.nan, STREAM.x)
    x[:100] = STREAM.x[:100]
    by_dict, by_array = cls(), cls()
    ids = by_array.predict_then_learn(x)
    for row, values in enumerate(x.tolist()):
        record = dict(enumerate(values))
        if random.random() < share_asked:
            assert by_dict.predict_one(record) == ids[row]
        if random.random() < share_asked:
            by_dict.score_one(dict(enumerate(x[-row].tolist())))
        by_dict.learn_one(record)
    assert by_dict.missing == by_array.missing == np.isnan(x).sum()
    assert by_dict.pop_events() == by_array.pop_events()
    assert np.array_equal(by_dict.score_many(x), by_array.score_many(x))


@every_estimator
def test_dicts_arrays_and_the_pipeline_give_the_same_ids_and_events(cls):
    by_dict, by_array = cls(seed=3), cls(seed=3)
    ids = one_by_one(by_dict, DICTS)
    parts = np.split(STREAM.x, [1, 1, 40, 64, 65, 900])
    assert np.concatenate([by_array.predict_then_learn(x) for x in parts]).tolist() == ids
    result = Pipeline(Settings((cls.model_type.name,), seed=3)).process(Batch.of(pa.Table.from_pylist(DICTS)))
    assert result.outputs["cluster"].to_pylist() == ids
    assert by_dict.pop_events() == result.events
    assert [event.row for event in by_array.pop_events()] == [event.row for event in result.events]
    assert by_dict.pop_events() == []


@every_estimator
@pytest.mark.parametrize("stop", [0, 30, 1_600])
def test_a_pickled_or_copied_model_goes_on_as_the_original(cls, stop):
    model = cls()
    one_by_one(model, DICTS[:stop])
    twins = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model), model.clone(include_attributes=True)]
    expected = one_by_one(model, DICTS[stop:]), model.pop_events(), model.centers
    for twin in twins:
        assert (one_by_one(twin, DICTS[stop:]), twin.pop_events(), twin.centers) == expected


@every_estimator
def test_it_prints_its_parameters_and_refuses_wrong_ones_at_once(cls):
    assert repr(cls(seed=5)).startswith(f"{cls.__name__} (\n  seed=5\n")
    with pytest.raises(TypeError, match="colour"):
        cls(colour="red")
    with pytest.raises(ValueError, match="scale"):
        cls(scale="minmax")


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows).astype(str),
        pl.DataFrame,
        pa.Table.from_pylist,
        pa.RecordBatch.from_pylist,
        list,
    ],
    ids=["pandas", "pandas nullable", "pandas text", "polars", "arrow", "arrow batch", "list of dicts"],
)
def test_frames_with_gaps_text_and_times_give_the_ids_of_their_dicts(convert):
    dicts = [x | {"site": "north", "at": datetime(2026, 1, 1)} for x in DICTS]
    for row in range(0, 3_000, 11):
        dicts[row]["f2"] = None
    dicts[500] = dict.fromkeys(dicts[0])
    by_dict, by_frame = IDEStream(), IDEStream()
    expected = one_by_one(by_dict, dicts)
    assert by_frame.predict_then_learn(convert(dicts)).tolist() == expected
    assert expected[500] == -1
    assert by_frame.features == by_dict.features == (*names(4), "site")
    assert (by_frame.missing, by_frame.unknown) == (by_dict.missing, by_dict.unknown) == (273 + 5, 0)
    assert np.asarray(by_frame.predict_many(convert(dicts[:9]))).tolist() == list(
        map(by_dict.predict_one, dicts[:9])
    )


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, pd.DataFrame])
def test_columns_of_different_types_keep_their_values(convert):
    columns = {
        "count": np.round(STREAM.x[:, 0] * 10).astype(np.int64) + 2**30,
        "level": STREAM.x[:, 2].astype(np.float32),
        "running": STREAM.x[:, 1] > 0,
        "small": (STREAM.x[:, 3] * 4).astype(np.int8),
    }
    by_frame, by_array = IDEStream(), IDEStream()
    by_frame.learn_many(convert(columns))
    by_array.learn_many(np.column_stack(list(columns.values())))
    assert [list(one.values()) for one in by_frame.centers.values()] == [
        list(one.values()) for one in by_array.centers.values()
    ]


def test_columns_are_matched_by_name_and_an_array_by_the_order_first_seen():
    frame = pd.DataFrame(STREAM.x, columns=["wind", "dew", "sun", "rain"], index=range(7, 3_007))
    model = IDEStream()
    model.learn_many(frame)
    ids = model.predict_many(frame)
    assert ids.index.equals(frame.index)
    assert ids.nunique() == 4
    assert model.predict_many(frame[["rain", "sun", "wind", "dew"]].assign(extra=1)).equals(ids)
    assert model.predict_many(STREAM.x).tolist() == ids.tolist()


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda x: x.astype(np.int32),
        lambda x: x.astype(object),
        lambda x: x.tolist(),
        lambda x: np.broadcast_to(x, x.shape),
    ],
    ids=["fortran", "integers", "objects", "lists", "read-only"],
)
def test_any_layout_of_array_gives_the_same_ids(convert):
    x = np.round(STREAM.x * 100)
    assert IDEStream().predict_then_learn(convert(x)).tolist() == IDEStream().predict_then_learn(x).tolist()


@pytest.mark.parametrize(
    ("data", "message"),
    [(np.zeros(4), "2-D"), (np.zeros((5, 3)), "3 columns"), (pd.DataFrame({"other": [1.0]}), "none of")],
)
def test_input_of_the_wrong_shape_is_refused_and_teaches_nothing(data, message):
    model = IDEStream()
    model.learn_many(STREAM.x)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_many(data)
    assert pickle.dumps(model) == before


def test_names_cannot_be_matched_to_a_model_that_learnt_from_an_array():
    model = IDEStream()
    model.learn_many(STREAM.x)
    with pytest.raises(ValueError, match="called 0, 1"):
        model.predict_one(DICTS[0])


@pytest.mark.parametrize("dims", [1, 4])
def test_a_dict_that_is_changed_between_predicting_and_learning_is_read_again(dims):
    reused, plain, x = IDEStream(), IDEStream(), {}
    for row in STREAM.x[:500, :dims].tolist():
        reused.predict_one(x)
        x.update(enumerate(row))
        reused.learn_one(x)
    plain.learn_many(STREAM.x[:500, :dims])
    assert reused.centers == plain.centers != {}


@pytest.mark.parametrize("convert", [pd.Series, lambda x: defaultdict(float, x)])
def test_other_mappings_are_read_as_dicts(convert):
    dicts = [*DICTS[:200], {"f0": 1.0, "other": 2.0}]
    plain, other = IDEStream(), IDEStream()
    assert one_by_one(other, map(convert, dicts)) == one_by_one(plain, dicts)
    assert (other.missing, other.unknown) == (3, 1)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: json.loads(json.dumps(x)),
        lambda x: dict(reversed(x.items())),
        lambda x: {"note": object()} | x,
        lambda x: x | {"f1": int(x["f1"]), "f2": np.float32(x["f2"]), "f3": Decimal(x["f3"])},
        lambda x: x | {"f2": str(x["f2"])},
    ],
    ids=["new keys", "reversed", "another field", "other numbers", "text"],
)
def test_a_dict_reads_the_same_in_any_order_and_type_of_number(convert):
    dicts = [dict(zip(names(4), row, strict=True)) for row in STREAM.x[:190].round().tolist()]
    assert any(-1.0 in x.values() for x in dicts[100:])  # which is also how the C API says that it failed
    plain, other = IDEStream(), IDEStream()
    assert one_by_one(other, [*dicts[:100], *map(convert, dicts[100:])]) == one_by_one(plain, dicts)
    assert (other.missing, other.centers) == (0, plain.centers)
    assert [other.score_one(convert(x)) for x in dicts] == list(map(plain.score_one, dicts))


def test_gaps_and_unknown_fields_are_counted_and_the_known_ones_decide():
    model = IDEStream()
    one_by_one(model, DICTS)
    x = DICTS[-1]
    variants = [dict(reversed(x.items())) | {"new": 3}, {name: x[name] for name in names(3)}, x | {"f0": "?"}]
    assert one_by_one(model, variants) == [model.predict_one(x)] * 3
    assert (model.missing, model.unknown) == (2, 1)


@pytest.mark.parametrize("start", [[{"a": 0.0}], [{"a": 0.0, "b": None}] * 200, [{"ping": "up"}] * 200])
def test_a_field_that_is_absent_or_none_at_first_is_not_lost(start):
    rng = np.random.default_rng(0)
    model = IDEStream()
    one_by_one(model, start + [{"a": rng.normal(), "b": rng.normal() + 30 * (i % 2)} for i in range(6_000)])
    assert model.predict_one({"a": 0, "b": 0}) != model.predict_one({"a": 0, "b": 30})


def test_infinity_is_a_gap_like_any_other():
    gaps = np.random.default_rng(0).random(STREAM.x.shape) < 0.1
    models = IDEStream(), IDEStream()
    ids = [
        each.predict_then_learn(np.where(gaps, gap, STREAM.x))
        for each, gap in zip(models, (np.nan, -np.inf), strict=True)
    ]
    assert ids[0].tolist() == ids[1].tolist()
    assert models[0].pop_events() == models[1].pop_events()


def test_centres_are_in_the_users_units_and_are_the_callers_to_change():
    model = IDEStream()
    model.learn_many(pd.DataFrame(STREAM.x * 1000 + 5, columns=names(4)))
    for cluster, centre in model.centers.items():
        own = STREAM.x[model.predict_many(STREAM.x * 1000 + 5) == cluster]
        assert list(centre.values()) == pytest.approx(own.mean(axis=0) * 1000 + 5, abs=300)
        centre.clear()
    assert [tuple(centre) for centre in model.centers.values()] == [names(4)] * 4


def test_a_small_data_set_has_clusters_once_settled():
    model = IDEStream()
    model.learn_many(STREAM.x[:50])
    assert model.centers == {}
    model.settle()
    assert set(model.predict_many(STREAM.x[:50])) == set(model.centers)


def test_scores_rise_with_distance_one_by_one_and_in_bulk():
    model = IDEStream()
    model.learn_many(STREAM.x)
    x = STREAM.x[:1] + np.array([[0], [50], [500]])
    scores = model.score_many(x).tolist()
    assert scores == sorted(set(scores)) == [model.score_one(dict(enumerate(row))) for row in x]


@every_estimator
def test_it_works_in_a_river_pipeline_and_with_rivers_metrics(cls):
    model, agreement = preprocessing.StandardScaler() | cls(), metrics.Homogeneity()
    for row, (x, label) in enumerate(zip(DICTS[:1_500], STREAM.labels, strict=False)):
        if row >= 1_000:
            agreement.update(label, model.predict_one(x))
        model.learn_one(x)
    assert agreement.get() > 0.9
    frame = pd.DataFrame(DICTS[:200])
    model.learn_many(frame)
    assert model.predict_many(frame).tolist() == list(map(model.predict_one, DICTS[:200]))


@every_estimator
def test_every_parameter_is_an_argument_and_is_documented(cls):
    arguments = inspect.signature(cls).parameters
    assert arguments.keys() >= set(cls.model_type.parameter_type.__struct_fields__)
    documented = [line.partition(" : ")[0] for line in inspect.getdoc(cls).splitlines() if " : " in line]
    assert ", ".join(documented).split(", ") == list(arguments)


def test_a_parameter_that_is_set_takes_effect_and_the_clusters_keep_their_ids():
    model = IDEStream()
    model.learn_many(STREAM.x)
    ids = model.predict_many(STREAM.x)
    model.fade = 900
    assert np.mean(model.predict_many(STREAM.x) == ids) > 0.99
    model.max_clusters = 2
    model.learn_many(STREAM.x)
    assert len(model.centers) == 2
    assert (model.clone().fade, model.clone().max_clusters) == (900, 2)


@pytest.mark.parametrize(("name", "value"), [("max_clusters", -1), ("scale", "log"), ("ignore", ["f0"])])
def test_a_setting_that_cannot_take_effect_is_refused_and_changes_nothing(name, value):
    model = IDEStream()
    one_by_one(model, DICTS[:200])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=name):
        setattr(model, name, value)
    assert pickle.dumps(model) == before


@pytest.fixture
def eager_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


@every_estimator
def test_threads_get_their_own_answers(cls, eager_threads):
    model = cls()
    one_by_one(model, DICTS)

    def answers(part):
        return [(model.predict_one(x), model.score_one(x)) for x in DICTS[part::4]]

    assert list(eager_threads.map(answers, range(4))) == list(map(answers, range(4)))


def test_threads_that_learn_lose_no_record(eager_threads):
    model = IDEStream()
    list(eager_threads.map(lambda part: one_by_one(model, DICTS[part::4]), range(4)))
    assert (model.rows, model.missing, len(model.centers)) == (3_000, 0, 4)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)


@every_estimator
def test_no_type_or_layout_of_array_reaches_a_kernel_unconverted(cls):
    x = np.round(STREAM.x * 4).clip(-120, 120)
    forms = [
        *(x.astype(kind) for kind in ("i1", "f2", "f4", ">f8", np.longdouble, "U6")),
        unaligned(x),
        np.repeat(x, 2, axis=1)[:, ::2],
        x[::-1].copy()[::-1],
        np.ma.masked_array(x),
    ]
    model = cls()
    ids = [model.predict_then_learn(form[300 * at : 300 * (at + 1)]) for at, form in enumerate(forms)]
    assert np.concatenate(ids).tolist() == cls().predict_then_learn(x).tolist()
    assert {tuple(model.predict_many(form[:200])) for form in forms} == {tuple(model.predict_many(x[:200]))}


@every_estimator
def test_a_pickle_names_no_class_but_the_estimators_own(cls):
    model = cls()
    one_by_one(model, DICTS)
    named = [name for code, name, _ in pickletools.genops(pickle.dumps(model, 3)) if code.name == "GLOBAL"]
    assert named == [f"idestream {cls.__name__}"]


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, idestream; sys.exit(bool({'numpy', 'numba', 'river'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
