import numpy as np
import pyarrow as pa
import pytest

from benchmarks.classifiers import EncodedData
from benchmarks.sentiment import balanced_accuracy, distinct_reviews
from idestream_core.data.state import dumps
from idestream_core.errors import UserError
from idestream_core.models.classification.sentiment.review_map import positive_shares
from tests.needs import need_data
from tests.samples import WORDS, sample_table
from tests.stream.classification.using import answers, pipeline_of, process
from tests.stream.subjects import build, inputs_for


def verdicts(pipeline, *texts):
    return [row["prediction"] for row in answers(pipeline, learn=False, text=list(texts))]


@pytest.fixture
def taught():
    pipeline, table = pipeline_of("sentiment"), sample_table("text", 400)
    products = ["lamp" if label == "1" else "desk" for label in table["label"].to_pylist()]
    process(pipeline, table.append_column("product", [products]))
    return pipeline


def test_real_reviews_reach_the_balanced_accuracy_aimed_at():
    need_data("reviews", "see docs/sentiment.md")
    data = EncodedData("sentiment", distinct_reviews(), ("reviewText",))
    order = data.order(0)
    folds = [(np.delete(order, np.s_[fold::5]), order[fold::5]) for fold in range(5)]
    assert balanced_accuracy(data.cross_validate(folds)["prediction"], data.truths) >= 0.78
    assert balanced_accuracy(data.train(order)[1]["prediction"], data.truths[order]) >= 0.72


def test_letter_case_in_the_names_of_columns_does_not_count():
    texts, labels = ["it is good", "it is bad"] * 20, [5, 1] * 20
    expected = answers(pipeline_of("sentiment"), text=texts, label=labels)
    assert answers(pipeline_of("sentiment"), Text=texts, label=labels) == expected
    mixed = {"text": texts[:10] + [None] * 30, "TEXT": [None] * 10 + texts[10:]}
    assert answers(pipeline_of("sentiment"), **mixed, label=labels) == expected


def test_a_product_is_the_same_whether_its_number_comes_typed_or_as_text():
    typed, written = pipeline_of("sentiment"), pipeline_of("sentiment")
    process(typed, text=["good"] * 20, label=[5] * 20, product=[17.0] * 20)
    process(written, text=["good"] * 20, label=[5] * 20, product=["17"] * 20)
    assert typed.checkpoint() == written.checkpoint()


def test_a_negated_word_is_another_term():
    pipeline = pipeline_of("sentiment")
    process(pipeline, text=["it is good", "it isn't good"] * 50, label=[5, 1] * 50)
    assert verdicts(pipeline, "Good!", "never good") == ["positive", "negative"]


def test_a_node_without_votes_and_a_tie_are_neutral():
    pipeline = pipeline_of("sentiment")
    rows = answers(pipeline, text=["so so", "", "as was", "hm"], label=[5, 5, 1, None])
    assert [(row["prediction"], row["confidence"]) for row in rows] == [
        ("neutral", 0.5),
        ("positive", 1.0),
        ("neutral", 0.5),
    ]


def test_three_stars_and_missing_labels_teach_nothing():
    model, inputs = build("sentiment"), inputs_for("sentiment", 0)
    model.step(inputs)
    before = dumps(model.get_state())
    for labels in (["3"] * len(inputs.rows), [None] * len(inputs.rows), None):
        model.step(inputs._replace(labels=labels))
    assert dumps(model.get_state()) == before


@pytest.mark.parametrize(
    "labels",
    [[0, 1] * 10, [1] * 20 + [0] * 20, ([1] * 19 + [0]) * 5, [-1, 1] * 10, [*range(1, 11)] * 2],
)
def test_labels_on_another_scale_are_refused_and_not_taken_for_stars(labels):
    with pytest.raises(UserError, match="1 to 5 stars"):
        process(pipeline_of("sentiment"), text=["it is good"] * len(labels), label=labels)


@pytest.mark.parametrize("labels", [["pos", "neg"] * 50, [0, 0, *[5, 1, 5, 1, 0, 3, 5, 1] * 20]])
def test_short_words_are_labels_and_a_few_stray_numbers_do_no_harm(labels):
    pipeline = pipeline_of("sentiment")
    texts = ["it is good" if label in (5, "pos") else "it is bad" for label in labels]
    process(pipeline, text=texts, label=labels)
    assert verdicts(pipeline, "good", "bad") == ["positive", "negative"]


def test_stray_numbers_are_borne_in_small_batches_as_in_one():
    pipeline, labels = pipeline_of("sentiment"), [5, 1, 5, 1, 5, 0]
    texts = ["it is good" if label == 5 else "it is bad" for label in labels]
    for _ in range(40):
        process(pipeline, text=texts, label=labels)
    assert verdicts(pipeline, "good", "bad") == ["positive", "negative"]


@pytest.mark.parametrize(("vader", "due"), [(True, ["positive", "negative"]), (False, ["neutral"] * 2)])
def test_without_labels_vader_teaches(vader, due):
    pipeline = pipeline_of("sentiment", vader=vader)
    process(pipeline, text=["I love this zorb", "I hate this quux"] * 50)
    assert verdicts(pipeline, "zorb", "quux") == due


def test_each_class_has_the_same_weight_however_rare():
    model, inputs = build("sentiment"), inputs_for("sentiment", 0)
    model.step(inputs)
    shares = positive_shares(model.known)
    model.known.votes[0] *= 10
    model.known.voters[0] *= 10
    assert np.allclose(positive_shares(model.known), shares, equal_nan=True)


def test_regions_name_their_sentiment_terms_and_products(taught):
    snapshot = taught.snapshots()["sentiment"]
    assert {grid.shape for grid in snapshot.grids.values()} == {(15, 15)}
    assert sum(region["share"] for region in snapshot.regions) == pytest.approx(1)
    for sentiment, stars, product in (("negative", "1", "lamp"), ("positive", "5", "desk")):
        largest = next(region for region in snapshot.regions if region["sentiment"] == sentiment)
        assert largest["terms"][0] in WORDS[stars]
        assert largest["products"][0] == product
        assert largest["confidence"] > 0.9


def test_a_review_without_text_is_rejected_and_a_huge_one_is_read(taught):
    result = process(taught, text=[None, " ", "awful " * 10**6])
    assert [reject.fault.reason for reject in result.rejects] == ["no_text"] * 2
    assert result.outputs["prediction"].to_pylist() == ["negative"]


def test_the_drift_monitor_sees_labels_only_so_batches_do_not_matter_where_they_begin():
    texts, labels = ["I love this zorb", "I hate this quux"] * 100, [None] * 100 + ["5", "1"] * 50
    table, states = pa.table({"text": texts, "label": labels}), []
    for cut in (100, 150):
        pipeline = pipeline_of("sentiment")
        process(pipeline, table[:cut])
        process(pipeline, table[cut:])
        states.append(pipeline.checkpoint())
    assert states[0] == states[1]
