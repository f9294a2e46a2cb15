"""Pictures, classified by stacked learners on a network's embeddings, and matched to earlier ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from idestream_core.data.state import State
from idestream_core.errors import StateError, UserError
from idestream_core.jit.kernels import random_state
from idestream_core.models.base import Inputs, Parameters, Setup
from idestream_core.models.classification.base import Answers, Classifier
from idestream_core.models.classification.features.pictures import Picture, PictureEncoder
from idestream_core.models.classification.images.gallery import UNLABELLED, Gallery
from idestream_core.models.classification.images.stack import Stack
from idestream_core.models.snapshot import Snapshot

REPLAYED = 16  # earlier pictures that the regression sees again with each new one
NEAREST = 3  # earlier pictures named for each


class ImagesParameters(Parameters, frozen=True):
    network: str = "timm/resnet18.a1_in1k"  # a name on Hugging Face, a folder, or "thumbnail"
    memory: Annotated[int, msgspec.Meta(ge=16, le=100_000)] = 2000  # pictures
    max_classes: Annotated[int, msgspec.Meta(ge=2, le=1000)] = 200


class Images(Classifier):
    """Classifies pictures by stacking, after Jittawiriyanukoon (2019), and names similar earlier ones.

    A pretrained network turns a picture into a vector, its embedding. Three base learners each give the
    classes' probabilities from that, and a logistic regression decides from theirs.
    """

    name = "images"
    kind = "image"
    parameter_type = ImagesParameters
    members = ("kmeans", "bayes", "boost")
    outputs: ClassVar[Mapping[str, str]] = {
        "prediction": "string",
        "confidence": "float64",
        **dict.fromkeys(members, "string"),
        "nearest": "string",
        "similarity": "float64",
        "band": "string",
        "also_near": "string",
    }

    def __init__(self, parameters: ImagesParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.parameters = parameters
        self.classes: list[str] = []
        self.random = random_state(setup.seed)
        self._allocate(0, 0)

    def _allocate(self, classes: int, dims: int) -> None:
        """Only the first picture, or a saved state, tells how wide the embeddings are."""
        self.stack, self.gallery = Stack.empty(classes, dims), Gallery.empty(self.parameters.memory, dims)

    @classmethod
    def encoder(cls, parameters: Parameters, setup: Setup) -> PictureEncoder:
        assert isinstance(parameters, ImagesParameters)
        return PictureEncoder(parameters.network)

    def knowledge(self) -> State:
        return {
            "classes": self.classes,
            "random": self.random,
            "stack": self.stack,
            "gallery": self.gallery,
        }

    def set_state(self, state: State) -> None:
        self._allocate(*state["knowledge"]["stack"]["bayes"]["means"].shape)
        super().set_state(state)

    def snapshot(self) -> Snapshot:
        snapshot = super().snapshot()
        sizes = {"classes": len(self.classes), "remembered": len(self.gallery.names)}
        return replace(snapshot, gauges=snapshot.gauges | sizes)

    def classify(self, inputs: Inputs, truths: list[str | None], learn: bool) -> Answers:
        answers = []
        for picture, row, truth in zip(inputs.values, inputs.rows, truths, strict=True):
            self._check_width(picture)
            answers.append(self._predict(picture) | self._match(picture))
            if learn:
                self._learn(picture._replace(name=picture.name or f"row {row}"), truth)
        return self.by_column(answers)

    def _check_width(self, picture: Picture) -> None:
        width, known = len(picture.embedding), self.gallery.embeddings.shape[1]
        if self.gallery.names and width != known:
            raise StateError(f"the network gives {width} features, but the saved model learnt from {known}")

    def _predict(self, picture: Picture) -> dict[str, object]:
        if not self.classes:
            return dict.fromkeys(("prediction", *self.members)) | {"confidence": 0.0}
        outputs = self.stack.outputs(picture.embedding[None])
        probabilities = self.stack.regression.probabilities(outputs)[0]
        choices = (self.classes[kind] for kind in outputs[0].argmax(axis=0))
        return dict(zip(self.members, choices, strict=False)) | {
            "prediction": self.classes[probabilities.argmax()],
            "confidence": probabilities.max(),
        }

    def _match(self, picture: Picture) -> dict[str, object]:
        if not self.gallery.names:
            return {"nearest": None, "similarity": 0.0, "band": None, "also_near": None}
        first, *others = self.gallery.nearest(picture.embedding, NEAREST)
        also = "; ".join(f"{name} ({similarity:.0%}, {band})" for name, similarity, band in others)
        return {
            "nearest": first.name,
            "similarity": first.similarity,
            "band": first.band,
            "also_near": also or None,
        }

    def _learn(self, picture: Picture, truth: str | None) -> None:
        if not self.gallery.names:
            self._allocate(0, len(picture.embedding))
        kind = UNLABELLED if truth is None else self._kind(truth)
        self.gallery.add(*picture, kind)
        if kind != UNLABELLED:
            past = self.gallery.sample(REPLAYED, self.random)
            embeddings = np.vstack([picture.embedding, self.gallery.embeddings[past]])
            self.stack.learn(embeddings, np.append(kind, self.gallery.kinds[past]), self.random)

    def _kind(self, label: str) -> int:
        if label not in self.classes:
            if len(self.classes) == self.parameters.max_classes:
                raise UserError(
                    f"the pictures have more than {len(self.classes)} different labels: check that the "
                    "label is their class, or allow more with --set images.max_classes=N"
                )
            self.classes.append(label)
            self.stack = self.stack.with_another_class()
        return self.classes.index(label)
