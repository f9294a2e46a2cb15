"""`phishing` and `sentiment` beside plain scikit-learn scripts, each from the files to the predictions."""

import email
import gzip
import html
import json
import re
from collections import deque
from functools import partial
from html.parser import HTMLParser

import numpy as np
from scipy.sparse import vstack
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.classifiers import PEER_BATCH, data_path, predict_then_learn, run_pipeline
from benchmarks.frame import Table, cpu_seconds, rate, ratio
from idestream_core.models.classification.features.mail import hosts, links, sender
from idestream_core.settings import Settings

TAG = re.compile(r"<[^>]*>")


class TextAndLinks(HTMLParser):
    def read(self, markup):
        self.pieces = []
        self.feed(markup)
        return " ".join(self.pieces)

    def handle_data(self, data):
        self.pieces.append(data)

    def handle_starttag(self, tag, attrs):
        if tag == "a":
            self.pieces.append(dict(attrs).get("href") or "")


def mail_text(data, to_text):
    message = email.message_from_bytes(data)
    parts = [str(message["Subject"])]
    for part in message.walk():
        parts.append(part.get_filename(""))
        if part.get_content_maintype() == "text":
            text = part.get_payload(decode=True).decode(errors="replace")
            parts.append(to_text(text) if part.get_content_subtype() == "html" else text)
    return " ".join(parts)


def read_mail(folder, to_text):
    texts, labels = [], []
    for path in sorted(folder.glob("*.mbox.gz")):
        messages = gzip.decompress(path.read_bytes()).split(b"\nFrom ")
        texts += [mail_text(message.partition(b"\n")[2], to_text) for message in messages]
        labels += [path.name] * len(messages)
    return texts, labels


class Vote:
    """A linear SVM and a Parzen window over the latest mails, as many as `phishing` keeps."""

    def __init__(self):
        self.svm, self.batches = SGDClassifier(), deque(maxlen=1024 // PEER_BATCH)

    def predict(self, x):
        patterns, sides = zip(*self.batches, strict=True)
        windows = rbf_kernel(x, vstack(patterns), gamma=10)
        network = windows @ np.concatenate(sides) / windows.sum(axis=1)
        return self.svm.classes_[(self.svm.decision_function(x) + network > 0).astype(int)]

    def partial_fit(self, x, labels, classes):
        self.svm.partial_fit(x, labels, classes=classes)
        self.batches.append((x, np.where(np.array(labels) == classes[1], 1, -1)))


def voting_script(folder):
    texts, labels = read_mail(folder, lambda markup: TextAndLinks().read(markup))
    return predict_then_learn(
        HashingVectorizer(n_features=2**17, stop_words="english"), Vote(), texts, labels
    )


def bag_of_words_script(folder):
    texts, labels = read_mail(folder, lambda markup: html.unescape(TAG.sub(" ", markup)))
    return predict_then_learn(HashingVectorizer(n_features=2**17), SGDClassifier(), texts, labels)


def review_script(folder):
    lines = [
        line
        for path in sorted(folder.glob("*.json.gz"))
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    reviews = [json.loads(line) for line in lines]
    texts = [review.get("reviewText", "") for review in reviews]
    labels = [review["overall"] > 3 for review in reviews]
    return predict_then_learn(HashingVectorizer(n_features=2**17), SGDClassifier("log_loss"), texts, labels)


def forget_hosts():
    """A repeat must not profit from what the run before it cached."""
    hosts.host.cache_clear()
    links.inspect.cache_clear()
    sender.name_cues.cache_clear()


def compare(folder, settings, scripts):
    count = sum(map(len, run_pipeline(folder, settings)))  # which also compiles
    ours = count / cpu_seconds(lambda: (forget_hosts(), run_pipeline(folder, settings)))
    rows = []
    for title, script in scripts.items():
        theirs = count / cpu_seconds(partial(script, folder))
        rows.append([title, rate(theirs), rate(ours), ratio(ours, theirs)])
    name = settings.models[0]
    return Table(f"{name}-speed", ["scikit-learn script", "Its records/s", f"`{name}`", "Ratio"], rows)


def tables():
    scripts = {
        "Text and links, SVM and Parzen window voting": voting_script,
        "Words alone, SVM alone": bag_of_words_script,
    }
    yield compare(data_path("mail"), Settings(("phishing",)), scripts)
    sentiment = Settings(("sentiment",), label="overall", features=("reviewText",))
    yield compare(data_path("reviews"), sentiment, {"Hashed words, logistic regression": review_script})
