"""One monitor serves every model."""

from typing import ClassVar

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from idestream_core.data.state import dumps, loads
from idestream_core.models.base import Inputs, Parameters, Setup
from idestream_core.models.classification.base import Classifier
from idestream_core.models.registry import model_class
from idestream_core.pipeline.model_set import ModelSet
from tests.stream.drift.watching import noise, outline
from tests.stream.subjects import CLUSTERERS

SETUP = Setup(("flow", "heat"))


def new_set(*names, setup=SETUP):
    classes = [model_class(name) for name in names]
    return ModelSet(classes, [cls.check_parameters({}) for cls in classes], setup)


def changes(models, x, first_row=0, learn=True, labels=None):
    models.step(Inputs(x, first_row + np.arange(len(x)), labels), learn)
    return [event for event in models.pop_events() if event.type in ("drift", "recovered")]


def heated(size, start, seed=0):
    return noise(size, 2, seed) + np.outer(np.arange(size) >= start, [0, 9])


@pytest.mark.parametrize("names", [*([name] for name in CLUSTERERS), ["som", "birch", "ide"]], ids="+".join)
def test_any_clusterers_report_a_step_once_in_the_first_ones_name(names):
    [drift] = changes(new_set(*names), heated(5_000, 3_000))
    assert (drift.model, drift.start_row, drift.features[0].name) == (names[0], 3_000, "heat")


@pytest.mark.parametrize("seed", range(6))
def test_amid_two_states_a_glitch_is_no_drift_and_a_shift_within_them_names_its_feature(seed):
    rng = np.random.default_rng(seed)
    busy = rng.random(6_000) < 0.3
    heat, flow = rng.normal(np.where(busy, 80, 40), 1), rng.normal(np.where(busy, 900, 100), 10)
    heat[3_000] = 150
    heat[4_000:] += 6
    [drift] = changes(new_set("ide"), np.column_stack([flow, heat]))
    assert (drift.start_row, len(drift.features)) == (approx(4_000, abs=5), 1)


def test_a_gauge_says_whether_there_were_records_enough_to_judge():
    models, ready = new_set("som"), []
    for start in (0, 150):
        changes(models, noise(150, 2, start), start)
        ready.append(models.snapshots()["som"].gauges["drift_ready"])
    assert ready == [0, 1]


@pytest.mark.parametrize("start", [0, 700])
def test_held_models_compare_other_records_with_the_saved_stream(start):
    saved, models = new_set("som"), new_set("som")
    changes(saved, noise(3_005, 2))
    models.set_state(loads(dumps(saved.get_state())))
    models.rewind(same_records=False)
    assert outline(changes(models, heated(1_000, start, seed=1), learn=False)) == [("drift", start)]


def test_a_second_pass_over_the_same_records_sees_no_change_at_its_start():
    models, x = new_set("som"), heated(3_000, 2_000)
    first = changes(models, x)
    models.rewind(same_records=True)
    assert outline(changes(models, x, learn=False)) == outline(first)


def test_other_models_take_over_an_open_drift():
    earlier, later = new_set("som"), new_set("birch")
    [drift] = changes(earlier, heated(3_000, 2_000))
    later.continue_from(earlier)
    assert [event.drift_row for event in changes(later, noise(500, 2), 3_000)] == [drift.row]


def test_a_new_rate_of_false_alarms_holds_at_once():
    earlier, later = new_set("som"), new_set("som", setup=SETUP._replace(false_alarms=1e4))
    changes(earlier, noise(70_000, 2))
    later.continue_from(earlier)
    x = noise(40_000, 2, seed=1)
    assert len(changes(later, x, 70_000)) > len(changes(earlier, x, 70_000)) == 0


class Echo(Classifier):
    """Predicts what it is given."""

    name, kind, parameter_type = "echo", "text", Parameters
    outputs: ClassVar = {"prediction": "string", "confidence": "float64"}

    def classify(self, inputs, truths, learn):
        return {"prediction": inputs.values.tolist(), "confidence": [1.0] * len(truths)}

    def knowledge(self):
        return {}


def classified(spam, mistakes, labelled=(1, 1)):
    """The events of 3,000 records, and 3,000 more. Each argument is a pair of shares."""
    draws = np.random.default_rng(0).random((3, 6_000)) < np.repeat([spam, mistakes, labelled], 3_000, axis=1)
    said, truths = (
        np.where(is_spam, "spam", "ham").astype(object) for is_spam in (draws[0], draws[0] ^ draws[1])
    )
    models = ModelSet([Echo], [Parameters()], Setup())
    return changes(models, said, learn=False, labels=np.where(draws[2], truths, None).tolist())


def test_a_classifier_is_watched_for_the_shares_of_its_predictions():
    [[change]] = [event.features for event in classified((0.1, 0.6), (0.05, 0.05))]
    spam = [share if change.value == "spam" else 1 - share for share in (change.before, change.after)]
    assert (change.name, change.what, spam) == ("prediction", "share", approx([0.1, 0.6], abs=0.15))


def test_more_mistakes_are_a_drift():
    [[change]] = [event.features for event in classified((0.3, 0.3), (0.03, 0.3))]
    assert (change.name, change.what) == ("mistakes", "share")
    assert (change.before, change.after) == approx((0.03, 0.3), rel=0.6)


def test_fewer_mistakes_and_fewer_labels_are_none():
    assert classified((0.3, 0.3), (0.3, 0.02)) == classified((0.3, 0.3), (0.1, 0.1), (1, 0.2)) == []
