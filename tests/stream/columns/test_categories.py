"""Categories, vectors and placeholders."""

import numpy as np
import pyarrow as pa
import pytest

from idestream_core.columns.vocabulary import OTHER
from idestream_core.data.batch import Batch
from idestream_core.models.base import CODES, Vector
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.feeding import as_json, as_text, beside, blobs, run

SIZE = 300
DRAWS = np.random.default_rng(2).integers(10**6, size=SIZE).tolist()


def drawn(*values):
    return [values[draw % len(values)] for draw in DRAWS]


def result_of(records, form=as_json, **settings):
    [batch] = form(records)
    return Pipeline(Settings(**settings)).process(batch)


@pytest.mark.parametrize("form", [as_json, as_text])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("protocol", drawn("tcp", "udp", "icmp")),
        ("level", ["INFO"] * SIZE),
        ("status_code", drawn(200, 200, 404, 500)),
        ("httpStatus", drawn(200, 304)),
        ("dst_port", drawn(22, 80, 443)),
        ("product_category", drawn("toys", "food")),
        ("country", drawn(*(f"c{number}" for number in range(40)))),
        ("version", drawn("1.2.3", "1.10.0")),
        ("path", drawn("/", "/cart", "/api/v2/items")),
    ],
)
def test_text_and_codes_with_few_values_are_categories(name, values, form):
    result = result_of(beside(name, values), form)
    assert result.features == ("a", "b", name)
    assert [result.categories[name][int(code)] for code in result.values[:, 2]] == list(map(str, values))


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("note", [f"call {draw}" for draw in DRAWS], "text"),
        ("visit", [f"v{row // 4}" for row in range(SIZE)], "text"),
        ("customer_id", drawn("c1", "c2"), "id"),
        ("zip code", drawn(10115, 80331), "id"),
        ("item_code", DRAWS, "id"),
        ("species", drawn("setosa", "virginica"), "named like a label"),
        ("attack_cat", drawn("dos", "probe"), "named like a label"),
        ("shipped", drawn("2024-03-01", "2024-03-02"), "time"),
        ("start", drawn("08:30", "17:00"), "time"),
        ("seen", drawn("13 Mar 2025", "14 Mar 2025"), "time"),
        ("shift", drawn("Monday", "Tue"), "time"),
        ("hr", drawn(7, 8, 23), "time"),
        ("batch", ["B1"] * SIZE, "id"),
        ("samples", [[1.5] * (1 + draw % 5) for draw in DRAWS], "list of no one length"),
    ],
)
def test_ids_free_text_times_and_labels_stay_out(name, values, why):
    assert run(beside(name, values)).pipeline.left_out() == {name: why}


def test_the_run_says_how_it_took_each_column():
    records = [each | {"v": [1, 2, each["a"]], "id": 7} for each in beside("site", drawn("north", "south"))]
    assert run(records).pipeline.describe_columns() == (
        "Using 4 columns: a, b, v (3 numbers), site (category). Left out: id (id)."
    )


def test_without_categories_the_answers_are_those_of_the_numbers_alone():
    records = [each | {"error_code": 1} for each in beside("site", drawn("north", "south"))]
    assert run(records, categories=False).outputs == run(blobs(SIZE)).outputs


def test_a_named_text_column_is_a_category_whatever_its_values():
    assert run(beside("user_id", drawn("u1", "u2")), features=("user_id", "a")).features == ("a", "user_id")


def test_a_column_that_its_file_types_as_nominal_is_a_category():
    table = pa.table({"a": np.array(DRAWS) / 7, "grade": pa.array(drawn("1", "2", "3")).dictionary_encode()})
    assert list(Pipeline(Settings()).process(Batch.of(table)).categories) == ["grade"]


@pytest.mark.parametrize("names", [("colour",), ("colour", "size")])
def test_a_table_of_nothing_but_categories_is_answered(names):
    result = run([dict.fromkeys(names, value) for value in drawn("red", "green", "blue")])
    assert (result.features, result.rejects, len(result.outputs)) == (names, [], SIZE)
    assert min(result.clusters[100:]) >= 0


def test_a_record_with_most_of_its_features_needs_no_number():
    records = [
        {"path": "/", "verb": "GET", "ms": None if row % 9 == 5 else row % 7 + 0.5} for row in range(SIZE)
    ]
    assert run(records).rejects == []


def test_one_value_has_one_code_however_it_is_written():
    spellings = ["Zürich", "ZÜRICH.", " Zu\u0308rich\u00a0", 404, "404.0", "N/A"]
    result = result_of(beside("place", spellings * 20))
    assert result.categories == {"place": ["Zürich", "404"]}


def test_the_values_kept_are_bounded_and_a_frequent_newcomer_still_gets_a_code():
    values = ["tcp" if row % 3 or row < 99 else f"odd{row}" for row in range(6000)] + ["quic"] * 20
    result = result_of(beside("protocol", values))
    assert len(result.categories["protocol"]) < CODES
    assert (result.values[5997, 2], result.categories["protocol"][int(result.values[-1, 2])]) == (
        OTHER,
        "quic",
    )


@pytest.mark.parametrize("form", [as_json, as_text])
def test_a_list_of_numbers_is_one_field_of_many_features(form):
    vectors = np.random.default_rng(0).normal(size=(SIZE, 3))
    result = result_of(beside("v", vectors.tolist()), form)
    assert (result.features, result.vectors) == (("a", "b", "v[0]", "v[1]", "v[2]"), (Vector("v", 2, 5),))
    assert (result.values[:, 2:] == vectors).all()


def test_a_vector_of_another_length_is_a_reject_and_an_absent_one_a_gap():
    row = 200
    records = beside("v", [[draw % 7, draw % 5] for draw in DRAWS])
    records[row]["v"], records[row + 1]["v"] = [1, 2, 3], None
    [reject] = result_of(records).rejects
    assert (reject.row, reject.fault.detail) == (row, "the feature 'v' is not a list of 2 numbers")


@pytest.mark.parametrize("form", [as_json, as_text])
@pytest.mark.parametrize(("placeholder", "given"), [(-999, "-999"), (-999.0, "-999.00"), ("Err", "ERR")])
def test_a_declared_placeholder_is_a_gap(placeholder, given, form):
    def with_gaps(gap):
        records = beside("state", drawn(1, 2))
        return [each | {"a": gap, "state": gap} if row % 5 == 0 else each for row, each in enumerate(records)]

    assert run(with_gaps(placeholder), form=form, missing=(given,)).outputs == run(with_gaps(None)).outputs


def test_features_and_ignore_take_a_branch_for_all_its_fields():
    records = [{"motor": each | {"id": 4}, "room": {"heat": each["a"] * 2}} for each in blobs(SIZE)]
    assert run(records, features=("motor",)).features == ("motor.a", "motor.b")
    assert run(records, ignore=("motor",)).features == ("room.heat",)


def test_an_envelopes_notes_are_left_out_even_if_they_come_late():
    def change(row, after):
        source = {"pos": DRAWS[row % SIZE], "thread": row % 7 if row > 200 else None}
        return {"before": after if row > 300 else None, "after": after, "op": "u", "source": source}

    result = run([change(row, after) for row, after in enumerate(blobs(900))])
    assert result.features == ("after.a", "after.b")
