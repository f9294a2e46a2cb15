"""How right `phishing` is: on the public corpus, and on recent-style mail after training on that alone."""

import numpy as np
import pyarrow as pa
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.svm import LinearSVC

from benchmarks.classifiers import SHUFFLES, EncodedData, data_path, predict, recall, spread, whole_table
from benchmarks.frame import Table
from benchmarks.written_mail import written_mail

NEAR_DUPLICATE = 0.8  # cosine of TF-IDF vectors
VOTERS = {"prediction": "Vote", "svm": "SVM alone", "pnn": "Network alone"}
PAPER = {"prediction": 0.983, "svm": 0.87, "pnn": 0.905}
FIGURES = ["Accuracy", "Phishing recall", "Ham recall"]


def figures(predictions, truths):
    recalls = [recall(predictions, truths, label) for label in ("phishing", "ham")]
    return [float(np.mean(predictions == truths)), *recalls]


def texts(mails):
    return [mail.text.decode() for mail in mails]


def in_stream(data):
    runs = [(data.train(order)[1], data.truths[order]) for order in map(data.order, range(SHUFFLES))]
    rows = [
        [
            title,
            *map(spread, zip(*(figures(outputs[column], truths) for outputs, truths in runs), strict=True)),
        ]
        for column, title in VOTERS.items()
    ]
    return Table("phishing-stream", ["", *FIGURES], rows)


def ten_fold(data, vectors):
    _, groups = connected_components(vectors @ vectors.T > NEAR_DUPLICATE)
    folds = StratifiedGroupKFold(10, shuffle=True, random_state=0).split(groups, data.truths, groups)
    outputs = data.cross_validate(folds)
    rows = [[title, *figures(outputs[name], data.truths), PAPER[name]] for name, title in VOTERS.items()]
    return Table("phishing-folds", ["", *FIGURES, "The paper's accuracy"], rows)


def recent(data, vectorizer, vectors):
    models = [data.train(data.order(seed))[0] for seed in range(SHUFFLES)]
    words_alone = LinearSVC(random_state=0).fit(vectors, data.truths)
    rows = []
    for name, truth in (("phishing", "phishing"), ("newsletters", "ham")):
        mails = data.encoder.encode(pa.table({"mail": written_mail(f"held_out_{name}")})).values
        ours = spread([np.mean(predict(model, mails)["prediction"] == truth) for model in models])
        theirs = float(np.mean(words_alone.predict(vectorizer.transform(texts(mails))) == truth))
        rows.append([name.capitalize(), len(mails), ours, theirs])
    return Table("phishing-recent", ["Model-written", "Mails", "Recall", "Recall of an SVM on words"], rows)


def tables():
    data = EncodedData("phishing", whole_table(data_path("mail")))
    vectorizer = TfidfVectorizer(sublinear_tf=True)
    vectors = vectorizer.fit_transform(texts(data.values))
    yield in_stream(data)
    yield ten_fold(data, vectors)
    yield recent(data, vectorizer, vectors)
