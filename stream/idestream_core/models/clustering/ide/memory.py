"""Everything that IDE-Stream remembers, as flat arrays that kernels share and a checkpoint saves."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints, aligned_zeros, resized
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel, inlined
from idestream_core.models.clustering.scaling import UNIT, Scale, new_scale

NEVER = 2**62
GROWTH = 4  # slots are added a quarter at a time
WIDEST = 1e33  # offsets in the window are clipped here, so that their sums stay finite in single precision
WARNING, ALARM, REVIEW, RETIREMENT, REVIVAL, CONFIRMATION, SHIFT, JOLT, SWELLING, REUNION = (
    1 << bit for bit in range(10)
)

_SETTINGS = [("scaled", "i8"), ("fade", "f8"), ("lowest_alarm", "f8")]
_COUNTS = [
    ("seen", "i8"),  # records learnt; the model's only time
    ("past_count", "i8"),  # records ever put in `past`
    ("first_live", "i8"),  # slot; see `link_live`
]
_SIGNALS = [
    ("signals", "i8"),  # why the loop stopped
    ("confirm_at", "i8"),  # when to ask whether new clusters have lasted
    ("retiring", "i8"),  # slot that has faded
    ("shifted_scale", "i8"),  # time scale at which a level last moved
]
_ENTROPY = [
    ("entropy", "f8"),  # summed above its usual level
    ("usual_entropy", "f8"),
    ("alarm_level", "f8"),
    ("warned", "i8"),
    ("buffer_start", "i8"),
]
_SEARCHES = [
    ("review_at", "i8"),
    ("review_gap", "i8"),
    ("searched_at", "i8"),
    ("searches", "i8"),
    ("alarms", "i8"),
    ("silhouette", "f8"),
]
_STATES = [
    ("previous", "i8"),  # slot of the latest record
    ("stays", "f8"),  # records in the same cluster as the one before, less those expected by chance
    ("chances", "f8"),  # the most that `stays` could be
    ("wandering", "i8"),  # whether the records come in runs; see `states`
    ("near", "f8"),  # this and the next two are as in `borders.Wandering`
    ("wander", "f8"),
    ("far", "f8"),
    ("finest", "f8"),  # stream units; no cluster is sharper
]
CLOCK = np.dtype([*_SETTINGS, *_COUNTS, *_SIGNALS, *_ENTROPY, *_SEARCHES, *_STATES])

FREE, LIVE, DORMANT = 0, 1, 2
CLUSTER = np.dtype(
    [
        ("id", "i8"),
        ("status", "i8"),
        ("next_live", "i8"),
        ("count", "f8"),  # records behind the summary
        ("weight", "f8"),  # the same, faded
        ("share", "f8"),
        ("commonness", "f8"),  # 1, or less for a cluster far smaller than the largest
        ("rested", "i8"),  # whether its centre was at rest one refresh ago
        ("born", "i8"),
        ("last", "i8"),  # when its latest record came
        ("patience", "f8"),  # how slowly it fades; doubled at each return
        ("knocks", "f8"),  # faded count of the records that fit it while dormant
        ("rate", "f8"),  # how fast the centre follows its records
        ("independence", "f8"),  # how often its records were seen to scatter afresh rather than wander
        ("volume", "f8"),  # log determinant of its covariance, in stream units
        ("rarity", "f8"),  # -2 log of its share
        ("reach", "f8"),  # mean distance of its records
        ("reach_variance", "f8"),
        ("strictness", "f8"),  # 1 / standard deviation of that distance
        ("pending", "i8"),  # records until the next refresh
        ("searched", "f8"),  # `count` when it was last searched
        ("searched_volume", "f8"),
        ("doubt", "f8"),  # entropy of its records since the last search
    ]
)
# A summary's vectors. VELOCITY is per record of its own; ANCHOR is the centre at its last refresh.
CENTRE, PRECISION, VARIANCE, VELOCITY, ANCHOR = range(5)
NO_OWNER, STRANGER = -1, -2  # a misfit, and one that no widening of a cluster would explain

SCALES, HISTORY = 8, 8  # time scales at which levels are watched, and the blocks kept at each
TYPICAL, SAMPLES, BUMP, COUNTS, AGE = range(HISTORY, HISTORY + 5)  # rows that follow a scale's blocks


class Memory(NamedTuple):
    clock: NDArray[Any]  # one CLOCK record
    scale: Scale
    clusters: NDArray[Any]  # CLUSTER records, by slot
    vectors: Floats  # [slot, CENTRE..ANCHOR, feature], in the user's units
    usual: Floats  # each feature's variance within a cluster, over all clusters
    # The latest records, as a ring. The drift buffer is its part since `clock.buffer_start`.
    window: NDArray[np.float32]  # as offsets from `origin`, so that single precision is enough
    owners: NDArray[np.int16]  # slot of the cluster that each fitted
    rows: Ints
    past: NDArray[np.float32]  # a ring with one in 16 of the records that have left the window
    origin: Floats  # NaN for a feature that has not been seen
    levels: NDArray[np.float32]  # [scale, row, channel]; channels are the features, then the slots


def new_memory(features: int, window: int) -> Memory:
    return Memory(
        np.zeros(1, CLOCK),
        new_scale(features),
        np.zeros(0, CLUSTER),
        np.zeros((0, ANCHOR + 1, features)),
        np.zeros(features),
        aligned_zeros((window, features), np.float32),
        np.zeros(window, np.int16),
        np.zeros(window, np.int64),
        np.zeros((window // 2, features), np.float32),
        np.full(features, np.nan),
        np.zeros((SCALES, AGE + 1, features), np.float32),
    )


def with_free_slots(memory: Memory, needed: int, most: int, spared: Container[int]) -> tuple[Memory, int]:
    """Grow to at most `most` slots, and past that forget the clusters that have been dormant longest.

    Also returns how many slots are free.
    """
    status = memory.clusters["status"].tolist()
    slots, free = len(status), status.count(FREE)
    more = min(max(needed - free, 0), most - slots)
    if free + more < needed:
        dormant = [slot for slot in range(slots) if status[slot] == DORMANT and slot not in spared]
        oldest = sorted(dormant, key=memory.clusters["last"].tolist().__getitem__)[: needed - free - more]
        memory.clusters["status"][oldest] = FREE
        free += len(oldest)
    if more:
        more = min(max(more, slots // GROWTH), most - slots)
        memory = memory._replace(
            clusters=resized(memory.clusters, slots + more),
            vectors=resized(memory.vectors, slots + more),
            levels=np.concatenate([memory.levels, np.zeros((SCALES, AGE + 1, more), np.float32)], axis=2),
        )
    return memory, free + more


def latest(memory: Memory, count: int = NEVER) -> Ints:
    """The numbers of the latest `count` records, or of as many as the window has."""
    seen = int(memory.clock[0]["seen"])
    return np.arange(seen - min(count, seen, len(memory.owners)), seen)


def row_of(memory: Memory, number: int) -> int:
    return int(memory.rows[number % len(memory.rows)])


def slots_of(memory: Memory, ids: Container[int]) -> Ints:
    clusters = zip(memory.clusters["id"].tolist(), memory.clusters["status"].tolist(), strict=True)
    return np.array(
        [slot for slot, (own, status) in enumerate(clusters) if status != FREE and own in ids], np.int64
    )


def records_of(memory: Memory, cluster_id: int, span: int = NEVER) -> Ints:
    """The numbers of a cluster's records, among the latest `span`."""
    numbers, slots = latest(memory, span), slots_of(memory, [cluster_id]).tolist()
    return numbers[memory.owners[numbers % len(memory.owners)] == slots[0]] if slots else numbers[:0]


@inlined
def add_fitted(memory: Memory, place: int, sums: NDArray[Any], counts: NDArray[Any]) -> None:
    """Add the values of a record in the window, and count them, unless it is a misfit. Gaps add nothing."""
    values = memory.window[place]
    for j in range(len(sums) if memory.owners[place] >= 0 else 0):
        is_present = np.float32(values[j] == values[j])
        sums[j] += values[j] if is_present else is_present
        counts[j] += is_present


@helper
def link_live(memory: Memory) -> None:
    """Chain the live slots, so that the loop need not step over the many dormant ones."""
    following = len(memory.clusters)
    for slot in range(len(memory.clusters) - 1, -1, -1):
        memory.clusters[slot].next_live = following
        following = slot if memory.clusters[slot].status == LIVE else following
    memory.clock[0].first_live = following


relink = direct(hot_kernel(link_live))


def count_live(memory: Memory) -> int:
    live: int = memory.clusters["status"].tolist().count(LIVE)
    return live


def divisors(memory: Memory) -> Floats:
    """The units, to divide by: a feature that has never changed counts for nothing."""
    unit = memory.scale[UNIT]
    return np.where(unit > 0, unit, np.inf)
