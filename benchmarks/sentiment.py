"""How right `sentiment` is on both review files, beside the classifiers that the paper compares."""

import numpy as np
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from benchmarks.classifiers import SHUFFLES, EncodedData, data_path, recall, spread
from benchmarks.frame import Table
from idestream_producers.sources import open_source


def distinct_reviews():
    """The last review with each text, without those of 3 stars."""
    batches = open_source(str(data_path("reviews"))).batches()
    rows = (row for batch in batches for row in batch.table.select(["reviewText", "overall"]).to_pylist())
    stars = {row["reviewText"]: row["overall"] for row in rows if row["reviewText"] and row["overall"] != 3}
    return pa.table({"reviewText": list(stars), "label": list(stars.values())})


def balanced_accuracy(predictions, truths):
    return (recall(predictions, truths, "negative") + recall(predictions, truths, "positive")) / 2


def tables():
    reviews = distinct_reviews()
    data = EncodedData("sentiment", reviews, ("reviewText",))
    texts, truths = reviews["reviewText"].to_pylist(), data.truths

    def folds(seed):
        return StratifiedKFold(5, shuffle=True, random_state=seed).split(np.zeros(len(truths)), truths)

    def streamed(seed):
        order = data.order(seed)
        return balanced_accuracy(data.train(order, seed)[1]["prediction"], truths[order])

    def folded(seed):
        return balanced_accuracy(data.cross_validate(folds(seed), seed)["prediction"], truths)

    def peer(learner):
        said = cross_val_predict(
            make_pipeline(TfidfVectorizer(sublinear_tf=True, min_df=3, ngram_range=(1, 2)), learner),
            texts,
            truths,
            cv=folds(0),
        )
        return balanced_accuracy(said, truths)

    rows = [
        ["`sentiment`", *(spread([way(seed) for seed in range(SHUFFLES)]) for way in (folded, streamed))],
        ["CART on TF-IDF, the paper's comparison", peer(DecisionTreeClassifier(random_state=0)), None],
        [
            "Class-balanced logistic regression",
            peer(LogisticRegression(C=0.1, class_weight="balanced")),
            None,
        ],
    ]
    yield Table("sentiment-quality", [f"{len(texts):,} reviews", "5-fold", "Test-then-train"], rows)
