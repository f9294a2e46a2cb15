"""What the benchmarks of the three classifiers share."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa

from idestream_core.models.base import Inputs, Setup
from idestream_core.models.registry import model_class
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_producers.sources import open_source

SHUFFLES = 10
PEER_BATCH = 100  # the scripts predict and learn this many at once; record by record they are far slower


def data_path(name):
    return Path(os.environ.get("IDESTREAM_DATA", ".")) / name


def whole_table(path):
    return pa.concat_tables(batch.table for batch in open_source(str(path)).batches())


def run_pipeline(path, settings: Settings):
    """From the files to the outputs, as `idestream run` does once it has started."""
    pipeline = Pipeline(settings)
    return [pipeline.process(batch).outputs for batch in open_source(str(path)).batches()]


def predict_then_learn(vectorizer, learner, texts, labels):
    """The loop of a plain scikit-learn script."""
    classes, predictions = np.unique(labels), []
    for start in range(0, len(texts), PEER_BATCH):
        x = vectorizer.transform(texts[start : start + PEER_BATCH])
        predictions.extend(learner.predict(x) if start else [None] * x.shape[0])
        learner.partial_fit(x, labels[start : start + PEER_BATCH], classes=classes)
    return np.array(predictions)


class EncodedData:
    """Records that are encoded once, for many runs of one model in different orders."""

    def __init__(self, name, table, features=()):
        self.cls = model_class(name)
        self.parameters, self.features = self.cls.check_parameters({}), features
        self.encoder = self.cls.encoder(self.parameters, Setup(features))
        self.values = self.encoder.encode(table).values
        self.truths = np.array([self.cls.truth(str(label)) for label in table["label"].to_pylist()], object)

    def order(self, seed):
        return np.random.default_rng(seed).permutation(len(self.values))

    def train(self, order, seed=0):
        """The model, and its outputs, each made before that record was learnt."""
        model = self.cls(self.parameters, Setup(self.features, seed))
        return model, model.step(Inputs(self.values[order], order, self.truths[order].tolist()))

    def cross_validate(self, folds, seed=0):
        """Each record's outputs, from a model that made one pass over the other folds."""
        outputs = {name: np.empty(len(self.values), object) for name in self.cls.outputs}
        for train, test in folds:
            model, _ = self.train(np.random.default_rng(seed).permutation(train), seed)
            for name, values in predict(model, self.values[test]).items():
                outputs[name][test] = values
        return outputs


def predict(model, values):
    return model.step(Inputs(values, np.arange(len(values))), learn=False)


def recall(predictions, truths, label):
    return float(np.mean(predictions[truths == label] == label))


def spread(figures):
    return f"{np.mean(figures):.3f} ({min(figures):.3f} to {max(figures):.3f})"
