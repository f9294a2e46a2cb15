"""The map's work on each record: find its unit, score it, and learn."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.gil import acquire_gil, release_gil
from idestream_core.jit.kernels import helper, hot_kernel, inlined
from idestream_core.models.clustering.base import WARM_UP, Assignments
from idestream_core.models.clustering.frame import Frame, follow, moved, place, squared_stretch
from idestream_core.models.clustering.scaling import Scale, is_sampled
from idestream_core.models.clustering.som import watch
from idestream_core.models.clustering.som.categories import code_of, place_codes
from idestream_core.models.clustering.som.evidence import explain
from idestream_core.models.clustering.som.lattice import Lattice, best_unit, collect, is_folded, lay_out, pull

Records = NDArray[Any]

HELD = watch.LASTING * watch.WINDOW  # records to lay the map out on: the first, or those it failed to fit
LEAST_BLOCK, LARGEST_BLOCK = 16, 256  # records between two pulls; a young map needs many small steps
YOUNG_MEMORY = 0.2  # share of its age that a young map remembers
SHARPENING = 3.0  # on covertype, more brings no further gain in either error
GLITCH = 10.0  # units per feature; a record this far from the whole map would only tear it
FOLD_SAMPLE = 7  # one record in this many is tested for the topographic error, which takes a second search

HEAD = np.dtype(
    [
        ("separately", "i8"),  # whether each feature has its own unit
        ("is_open", "i8"),  # false during the warm-up
        ("first_id", "i8"),
        ("seen", "i8"),
        ("held", "i8"),
        ("age", "f8"),  # records since the map last opened, as the schedule counts them
        ("pace", "f8"),  # the age that one record adds
        ("collected", "i8"),
        ("radius", "f8"),  # at the last pull
        ("rate", "f8"),
        ("opening_radius", "f8"),
        ("final_radius", "f8"),
        ("settling", "f8"),
        ("memory", "f8"),
        ("tested", "f8"),  # faded counts, for the topographic error
        ("folded", "f8"),
        ("watch", watch.WATCH),
    ]
)
TALLY = np.dtype([("hits", "f8"), ("squares", "f8")])  # per node, faded


class Learnt(NamedTuple):
    head: Records  # one HEAD
    scale: Scale  # of the numbers, as is the frame
    frame: Frame
    lattice: Lattice  # its features are the numbers, and then the coordinates of each category
    tallies: Records  # a TALLY for each node
    values: Singles  # [node, category, code]: faded counts, with a last one for gaps
    held: Floats
    point: Singles  # room for one


@inlined
def _place(frame: Frame, x: Floats, point: Singles) -> None:
    numbers = frame.shape[1]
    place(frame, x[:numbers], point)
    place_codes(x[numbers:], point[numbers:])


@helper
def _fade(counts: Singles, kept: float) -> None:
    for i in range(len(counts)):
        counts[i] *= kept if counts[i] > 1e-9 else 0.0


@helper
def _learn(
    head: Any, lattice: Lattice, tallies: Records, values: Singles, x: Floats, point: Singles, unit: int
) -> None:
    square = lattice.distances[unit]
    if square > GLITCH * GLITCH * len(point):
        return
    collect(lattice, point, unit, 1.0)
    tallies[unit].hits += 1.0
    tallies[unit].squares += square
    for k in range(values.shape[1]):
        values[unit, k, code_of(x[len(x) - values.shape[1] + k])] += 1.0
    head.age += head.pace
    head.collected += 1
    if head.collected % FOLD_SAMPLE == 0:
        head.tested += 1.0
        head.folded += is_folded(lattice, unit)
    memory = min(2 * LEAST_BLOCK + YOUNG_MEMORY * head.age / head.pace, head.memory)
    # While its fit is in doubt the map stands still, so that the error tells whether it lasts.
    if head.collected >= min(max(memory / 8, LEAST_BLOCK), LARGEST_BLOCK) and head.watch.evidence == 0:
        kept = math.exp(-head.collected / memory)
        surplus = max(head.opening_radius - head.final_radius, 0.0) / (1.0 + head.age / head.settling)
        head.radius, head.rate = head.final_radius + surplus, 1.0 / memory
        pull(lattice, head.radius, 1.0 - kept, SHARPENING)
        head.collected = 0
        head.tested *= kept
        head.folded *= kept
        _fade(values.reshape(values.size), kept)
        for node in range(len(tallies)):
            tallies[node].hits *= kept if tallies[node].hits > 1e-9 else 0.0
            tallies[node].squares *= kept if tallies[node].squares > 1e-30 else 0.0


@helper
def _re_express(head: Any, lattice: Lattice, tallies: Records, frame: Frame) -> None:
    dims, nodes = lattice.weights.shape
    sums, stretch = lattice.sums.reshape(nodes, dims + 1), squared_stretch(frame)
    for node in range(nodes):
        count = sums[node, dims]
        tallies[node].squares *= stretch
        for j in range(frame.shape[1]):
            lattice.weights[j, node] = moved(frame, j, lattice.weights[j, node])
            if count > 0:
                sums[node, j] = count * moved(frame, j, sums[node, j] / count)
    watch.rescale(head.watch, stretch)


@hot_kernel
def open_on(lattice: Lattice, sample: Singles) -> None:
    lay_out(lattice, sample)


@hot_kernel
def place_held(learnt: Learnt, points: Singles) -> None:
    for i in range(len(points)):
        _place(learnt.frame, learnt.held[i], points[i])


@hot_kernel
def train(learnt: Learnt, points: Singles) -> None:
    """Learn from the held records, which are at these points."""
    heads, _, _, lattice, tallies, values, held, _ = learnt
    for i in range(len(points)):
        _learn(heads[0], lattice, tallies, values, held[i], points[i], best_unit(lattice, points[i]))


@direct
@hot_kernel
def run(learnt: Learnt, x: Floats, start: int, learn_until: int, stop: int, out: Assignments) -> int:
    """`Clusterer.assign_span`. Return the index of a record after which the map must be laid out, or -1."""
    heads, scale, frame, lattice, tallies, values, held, point = learnt
    cluster, score, outlier, evidence = out
    head = heads[0]
    thread, last = release_gil(stop - start), -1
    for i in range(start, stop):
        if head.is_open:
            _place(frame, x[i], point)
            unit = best_unit(lattice, point)
            error = math.sqrt(lattice.distances[unit])
            cluster[i], score[i] = head.first_id + unit, watch.score(head.watch, error)
            outlier[i] = watch.is_outlier(head.watch, error)
            if outlier[i]:
                explain(frame, x[i], point, lattice.weights[:, unit], values[unit], evidence[i])
        else:
            cluster[i], score[i], outlier[i], unit, error = -1, 0.0, False, -1, 0.0
        if i >= learn_until:
            continue
        head.seen += 1
        if head.watch.evidence > 0 or head.seen <= HELD:
            for j in range(x.shape[1]):
                held[head.held, j] = x[i, j]
            head.held += 1
        elif head.held:
            head.held = 0
        due = head.seen == WARM_UP
        if head.is_open:
            _learn(head, lattice, tallies, values, x[i], point, unit)
            due = watch.note(head.watch, error)
        if is_sampled(head.seen - 1) and follow(frame, scale, x[i, : frame.shape[1]], head.separately > 0):
            _re_express(head, lattice, tallies, frame)
        if due:
            last = i
            break
    acquire_gil(thread)
    return last
