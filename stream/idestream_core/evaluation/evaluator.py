"""The figures of each model of a pipeline, beside those of the trivial answer."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from idestream_core.data.columnar import to_numpy, whole
from idestream_core.errors import SettingError, UserError
from idestream_core.evaluation.geometry import GEOMETRY_FIGURES, GeometryFigures
from idestream_core.evaluation.labelled import LABEL_FIGURES, UNSCORED, LabelFigures
from idestream_core.evaluation.predictions import PredictionFigures
from idestream_core.evaluation.windows import SKIPPED, WINDOW, WindowedFigures
from idestream_core.models.classification.base import Classifier
from idestream_core.models.registry import model_class

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from idestream_core.arrays import Ints
    from idestream_core.pipeline.result import Result
    from idestream_core.settings import Settings

MAX_LABELS = 10_000  # a column with more values names records, not classes
Figures = dict[str, Any]


class Evaluator:
    """Records whose label is `noise` are not scored."""

    def __init__(self, settings: Settings, noise: str | None = None) -> None:
        if settings.by:
            raise SettingError("evaluate scores one model for the whole stream: leave out --by")
        self.records = 0
        self.rejects: Counter[str] = Counter()
        self._noise = noise
        self._codes: dict[str, int] = {}
        is_classifier = issubclass(model_class(settings.models[0]), Classifier)
        self._scorer = _ClassifierScorer(settings) if is_classifier else _ClustererScorer(settings)

    def observe(self, result: Result) -> None:
        self.records += result.size
        self.rejects.update(reject.fault.reason for reject in result.rejects)
        if len(result.accepted):
            self._scorer.observe(result, self._label_codes(result), list(self._codes))

    def finish(self) -> Figures:
        return {"records": self.records, "rejected": dict(self.rejects), **self._scorer.finish()}

    def _label_codes(self, result: Result) -> Ints:
        if "label" not in result.outputs.column_names:
            return np.full(len(result.accepted), UNSCORED)
        coded = whole(result.outputs["label"]).dictionary_encode(null_encoding="encode")
        codes = [
            UNSCORED if name in (None, self._noise) else self._codes.setdefault(name, len(self._codes))
            for name in coded.dictionary.to_pylist()
        ]
        if len(self._codes) > MAX_LABELS:
            raise UserError(
                f"the label has more than {MAX_LABELS:,} values; name a column of classes with --label"
            )
        found: Ints = np.array(codes)[
            to_numpy(coded.indices)[:: result.outputs.num_rows // len(result.accepted)]
        ]
        return found


class _ClustererScorer:
    """Scores against the labels, or by geometry if there are none. The last scorer is the baseline."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_label = [LabelFigures() for _ in range(len(settings.models) + 1)]
        self._by_geometry: list[GeometryFigures] = []
        self._features: tuple[str, ...] = ()
        self._drifts: Counter[str] = Counter()
        self._labelled = False

    def observe(self, result: Result, codes: Ints, names: list[str]) -> None:
        count = len(self._settings.models)
        answers = [to_numpy(result.outputs["cluster"])[index::count] for index in range(count)]
        answers.append(np.minimum(answers[0], 0))
        self._drifts.update(event.model for event in result.events if event.type == "drift")
        self._labelled = bool(names)
        _add(self._by_label, codes, answers)
        if self._labelled or result.values is None:
            return
        if result.features != self._features:  # distances in other features cannot be averaged with these
            self._features = result.features
            scale, categories = self._settings.scale == "auto", len(result.categories)
            self._by_geometry = [GeometryFigures(scale, categories) for _ in answers]
        _add(self._by_geometry, result.values, answers)

    def finish(self) -> Figures:
        scorers: list[WindowedFigures] = [*(self._by_label if self._labelled else self._by_geometry)]
        found = [scorer.finish() for scorer in scorers]
        if not found or not found[-1]:
            raise UserError("there is nothing to score: no record after the warm-up could be judged")
        windows = scorers[0].windows
        scored = f"{SKIPPED:,} to {SKIPPED + windows * WINDOW:,}"
        how = f"Figures are means over windows of {WINDOW:,} records, from {scored}."
        blank = dict.fromkeys(LABEL_FIGURES if self._labelled else GEOMETRY_FIGURES)
        return {
            "protocol": "Each record is assigned before it is learnt. "
            + (how if windows else "The stream is short, so all its assigned records form one window."),
            "models": {
                model: blank | figures | {"drift_events": self._drifts[model]}
                for model, figures in zip(self._settings.models, found[:-1], strict=True)
            },
            "baseline": {"one cluster": found[-1]},
        }


def _add(scorers: list[Any], values: NDArray[Any], answers: list[Ints]) -> None:
    for scorer, clusters in zip(scorers, answers, strict=True):
        scorer.add(values, clusters)


class _ClassifierScorer:
    """One kind of input has one classifier, so a run has just that model."""

    def __init__(self, settings: Settings) -> None:
        self._name = settings.models[0]
        model = model_class(self._name)
        assert issubclass(model, Classifier)
        self._truth = model.truth
        self._scorers = {column: PredictionFigures() for column in ("prediction", *model.members)}

    def observe(self, result: Result, codes: Ints, names: list[str]) -> None:
        truths = [None if code == UNSCORED else self._truth(names[code]) for code in codes.tolist()]
        for column, scorer in self._scorers.items():
            scorer.add(truths, result.outputs[column].to_pylist())

    def finish(self) -> Figures:
        whole_model = self._scorers["prediction"]
        if not whole_model.scored:
            raise UserError(f"no record has a label that {self._name} can be scored on; see --label")
        [(commonest, count)] = whole_model.actual.most_common(1)
        return {
            "protocol": f"Each record is predicted before it is learnt; {whole_model.scored:,} had a class.",
            "models": {
                self._name if column == "prediction" else f"{self._name}.{column}": scorer.finish()
                for column, scorer in self._scorers.items()
            },
            "baseline": {
                f"always {commonest}": {
                    "accuracy": count / whole_model.scored,
                    "balanced_accuracy": 1 / len(whole_model.actual),
                }
            },
        }
