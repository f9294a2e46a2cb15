"""Small made-up mails, reviews and pictures, each with a label that can be learnt."""

import io

import numpy as np
import pyarrow as pa
from PIL import Image

from benchmarks.written_mail import compose

FILLER = ["the", "a", "of", "and", "to", "on", "with", "garden", "table", "river", "paper", "window", "music"]
WORDS = {
    "ham": ["patch", "kernel", "meeting", "lunch", "compile", "thanks", "draft", "weekend"],
    "phishing": ["account", "verify", "suspended", "password", "urgent", "billing", "confirm", "locked"],
    "1": ["broke", "awful", "refund", "useless", "late", "flimsy"],
    "5": ["love", "great", "sturdy", "perfect", "lovely", "quick"],
}
COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200)}


def sample_parameters(name):
    return {"phishing": {"memory": 24}, "images": {"network": "thumbnail", "memory": 64}}.get(name, {})


def sentence(label, rng):
    return " ".join(rng.permutation([*rng.choice(WORDS[label], 4), *rng.choice(FILLER, 8)]))


def sample_mail(label, rng):
    host = "lists.example" if label == "ham" else f"site{rng.integers(99)}.example"
    text = f"{sentence(label, rng)} [{rng.choice(FILLER)}](http://{host}/)"
    return compose(f"From: ann@lists.example\nSubject: {rng.choice(FILLER)}\n\n{text}", rng.random() < 0.5)


def saved(picture, form="PNG", **options):
    file = io.BytesIO()
    picture.save(file, form, **options)
    return file.getvalue()


def sample_picture(label, rng):
    return saved(Image.fromarray(rng.normal(COLOURS[label], 50, (12, 12, 3)).clip(0, 255).astype(np.uint8)))


def sample_table(kind, size, seed=0):
    labels, make = {
        "mail": (["ham", "phishing"], sample_mail),
        "text": (["1", "5", "5"], sentence),
        "image": (list(COLOURS), sample_picture),
    }[kind]
    rng = np.random.default_rng(seed)
    drawn = rng.choice(labels, size).tolist()
    names = [f"{kind}{number}" for number in range(size)]
    return pa.table({"name": names, kind: [make(label, rng) for label in drawn], "label": drawn})
