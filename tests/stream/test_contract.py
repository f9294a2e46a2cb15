"""What every model in the registry must keep to, whatever its kind."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from idestream_core.data.state import dumps, loads
from idestream_core.errors import SettingError
from idestream_core.models.base import Inputs
from idestream_core.models.registry import MODELS, model_class
from tests.stream.subjects import DIMS, build, inputs_for, part

pytestmark = pytest.mark.parametrize("name", MODELS)
seeds = st.integers(0, 2)
# Where to cut a stream, as shares of it. Many fall near the start, where a model changes most.
cuts = st.lists(st.floats(0, 1) | st.floats(0, 0.03), min_size=1, max_size=6)


def play(name, seed, stops=(), between=lambda model: model):
    """The outputs, events and final state of a run that is interrupted at each of `stops`."""
    inputs, model = inputs_for(name, seed), build(name, seed)
    outputs, events = {column: [] for column in model.outputs}, []
    for start, stop in pairwise(sorted({0, *stops, len(inputs.rows)})):
        answers = model.step(part(inputs, start, stop))
        for column, values in outputs.items():
            values += answers[column].tolist()
        events += [replace(event, snapshot=None) for event in model.pop_events()]
        model = between(model)
    return outputs, events, dumps(model.get_state())


unbroken = cache(play)


def rows_at(name, shares):
    return [int(share * len(inputs_for(name, 0).rows)) for share in shares]


def test_each_record_gets_each_declared_output(name):
    outputs, events, _ = unbroken(name, 0)
    assert model_class(name).name == name
    assert {len(values) for values in outputs.values()} == {len(inputs_for(name, 0).rows)}
    assert all(event.model == name for event in events)
    assert [event.row for event in events] == sorted(event.row for event in events)


@settings(max_examples=8)
@given(seeds, cuts)
def test_any_batching_gives_the_same_result(name, seed, shares):
    assert play(name, seed, rows_at(name, shares)) == unbroken(name, seed)


def test_one_record_at_a_time_gives_the_same_result(name):
    assert play(name, 1, range(len(inputs_for(name, 1).rows))) == unbroken(name, 1)


def restarted(name, seed):
    def restart(model):
        fresh = build(name, seed)
        fresh.set_state(loads(dumps(model.get_state())))
        return fresh

    return restart


@settings(max_examples=6)
@given(seeds, cuts)
def test_saved_loaded_and_continued_equals_never_stopped(name, seed, shares):
    assert play(name, seed, rows_at(name, shares), restarted(name, seed)) == unbroken(name, seed)


def test_a_restart_in_the_midst_of_a_change_alters_nothing(name):
    stops = [event.row + offset for event in unbroken(name, 1)[1][:20] for offset in (0, 1, 10)]
    stops = [stop for stop in [1, *stops] if stop < len(inputs_for(name, 1).rows)]
    assert play(name, 1, stops, restarted(name, 1)) == unbroken(name, 1)


@settings(max_examples=4)
@given(seeds, cuts)
def test_observers_change_nothing(name, seed, shares):
    def observe(model):
        snapshot = model.snapshot()
        arrays = [
            *snapshot.grids.values(),
            *(a for one in snapshot.clusters for a in (one.centre, one.spread)),
        ]
        for array in arrays + ([] if snapshot.units is None else [snapshot.units]):
            array[...] = 0
        model.get_state()
        model.step(part(inputs_for(name, seed), 70, 90), learn=False)
        return model

    assert play(name, seed, rows_at(name, shares), observe) == unbroken(name, seed)


def test_each_output_is_made_before_the_record_is_learnt(name):
    inputs, model = inputs_for(name, 1), build(name, 1)
    expected = unbroken(name, 1)[0]
    for row in range(min(len(inputs.rows), 2_000)):
        answer = model.step(part(inputs, row, row + 1), learn=False)
        assert {column: answer[column][0] for column in model.outputs} == {
            column: values[row] for column, values in expected.items()
        }
        model.step(part(inputs, row, row + 1))


def test_the_input_is_neither_changed_nor_kept(name):
    model, inputs = build(name), part(inputs_for(name, 0), 0, 50)
    model.step(inputs)
    state = dumps(model.get_state())
    assert repr(inputs.values.tolist()) == repr(inputs_for(name, 0).values[:50].tolist())
    inputs.values[:] = inputs.values[0:1]
    assert dumps(model.get_state()) == state


def test_state_stops_growing_on_endless_novelty(name):
    model, rng, sizes, row = build(name), np.random.default_rng(0), [], 0
    for turn in range(12):
        if model.kind == "numbers":  # scattered clusters that never return, in noise with heavy tails
            places = rng.normal(size=(10, 4, DIMS)) * 30
            values = places[np.arange(10_000) // 1000, rng.integers(4, size=10_000)]
            inputs = Inputs(values + rng.standard_t(2, values.shape), np.arange(10_000))
        else:
            inputs = inputs_for(name, turn)
        model.step(inputs._replace(rows=inputs.rows + row))
        row += len(inputs.rows)
        sizes.append(len(dumps(model.get_state())))
    assert max(sizes[8:]) <= 1.1 * max(sizes[:8])


def test_an_unknown_parameter_is_refused_by_name(name):
    with pytest.raises(SettingError, match="colour"):
        model_class(name).check_parameters({"colour": "red"})
