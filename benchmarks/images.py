"""How right `images` is on the flowers, and what it costs beyond its network. Needs the `images` extra."""

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks.classifiers import SHUFFLES, EncodedData, data_path, spread, whole_table
from benchmarks.frame import Table, cpu_seconds, rate, ratio
from idestream_core.data.batch import Batch
from idestream_core.models.classification.images import ImagesParameters
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings

SLOW = True

LEARNERS = {"prediction": "Stack", "kmeans": "k-means", "bayes": "Naive Bayes", "boost": "Online AdaBoost"}
TIMED = 48  # pictures
NETWORK_BATCHES = (4, 16)  # the network alone gets the best of these


def quality(flowers):
    data, half = EncodedData("images", flowers), len(flowers) // 2
    scores = {column: [] for column in LEARNERS}
    for seed in range(SHUFFLES):
        order = data.order(seed)
        _, outputs = data.train(order, seed)
        for column, found in scores.items():
            found.append(np.mean((outputs[column] == data.truths[order])[half:]))
    stack = np.array(scores["prediction"])
    rows = [
        [
            title,
            spread(scores[column]),
            None if column == "prediction" else int(np.sum(scores[column] > stack)),
        ]
        for column, title in LEARNERS.items()
    ]
    embeddings = np.array([picture.embedding for picture in data.values])
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    offline = cross_val_score(LogisticRegression(C=10), embeddings, data.truths, cv=folds).mean()
    rows.append(["Offline logistic regression, 5-fold", float(offline), None])
    return Table("images-quality", ["", "Accuracy", "Shuffles in which it beat the stack"], rows)


def network_alone():
    model = timm.create_model(f"hf-hub:{ImagesParameters().network}", pretrained=True, num_classes=0)
    model = model.eval().to(memory_format=torch.channels_last)
    pixels = torch.randn(TIMED, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        return min(
            cpu_seconds(lambda size=size: [model(batch) for batch in pixels.split(size)], 2)
            for size in NETWORK_BATCHES
        )


def speed(flowers):
    shuffled = flowers.take(np.random.default_rng(0).permutation(len(flowers)))
    pipeline = Pipeline(Settings(("images",)))
    pipeline.process(Batch.of(shuffled.slice(TIMED, 200)))  # so that there are pictures to match against
    ours = TIMED / cpu_seconds(lambda: pipeline.process(Batch.of(shuffled.slice(0, TIMED))), 2)
    theirs = TIMED / network_alone()
    header = ["Network alone, pictures/s", "`images`", "Ratio"]
    return Table("images-speed", header, [[rate(theirs), rate(ours), ratio(ours, theirs)]])


def tables():
    flowers = whole_table(data_path("images/flowers.tar.gz"))
    yield quality(flowers)
    yield speed(flowers)
