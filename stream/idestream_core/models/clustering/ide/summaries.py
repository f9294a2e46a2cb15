"""Cluster summaries: a faded weight, and a centre and a variance per feature in the user's own units."""

import math

from idestream_core.arrays import Floats
from idestream_core.jit.kernels import helper, inlined
from idestream_core.models.clustering.ide.memory import (
    ANCHOR,
    CENTRE,
    JOLT,
    LIVE,
    PRECISION,
    SWELLING,
    VARIANCE,
    VELOCITY,
    Memory,
)
from idestream_core.models.clustering.scaling import LARGEST, UNIT

REFRESH = 32  # records between two updates of a cluster's precision and rate
BLUR = 0.1  # share of the usual variance added to each cluster's own
PRIOR_RECORDS = 8.0  # a young cluster's variance leans on the usual one as if on this many records
STATE_TRUST = 0.3  # a state's own variance counts this much, or a wide one would swallow each new state
CHI_VARIANCE = 0.5  # of the distance to a Gaussian's centre, in any number of dimensions
SPREAD_RATE = 1 / 256  # how fast variances follow independent records
SLOWEST, FASTEST = 1 / 128, 1 / 6  # bounds on how fast a centre follows independent records
LONG_RUN = 4096.0  # records; a wandering cluster stands for all the places where it has been in as many
LAGGING = 2.0  # a centre speeds up when it moves this much more, squared, than chance would move it
AT_REST = 1 / 64  # the rate of a centre that is not travelling
JOLTED = 0.35  # standard deviations that it moves in one refresh after a step of 1.5
SWOLLEN = 0.3  # growth in log volume, per root of the features, that chance does not give
WILD = 4.0  # standard deviations from which one feature counts little more for being further off
FACTORS, LEAST_FACTOR = 32, 1e-9  # so many precisions, none below this, multiply safely before a log
RETIRING_WEIGHT = 0.1  # as in the paper
STRAYS = 0.003  # share at which only other clusters' tails keep a cluster alive
RAREST = 0.02  # share below which a cluster's records are not held to be any less likely


@inlined
def squared_distance(vectors: Floats, slot: int, x: Floats) -> float:
    """From a complete record to a cluster, in that cluster's standard deviations."""
    total = 0.0
    for j in range(len(x)):
        gap = x[j] - vectors[slot, CENTRE, j]
        total += gap * gap * vectors[slot, PRECISION, j]
    return total


@inlined
def _factor(precision: float, unit: float) -> float:
    """What a feature adds to the product of a cluster's precisions, in stream units."""
    factor = precision * unit * unit
    return factor if factor > LEAST_FACTOR else LEAST_FACTOR if factor > 0 else 1.0


@inlined
def partial_distance(memory: Memory, slot: int, x: Floats) -> tuple[float, float]:
    """The same over the features present, and the log determinant over those."""
    total, volume = 0.0, memory.clusters[slot].volume
    for start in range(0, len(x), FACTORS):
        absent, values, units = 1.0, x[start : start + FACTORS], memory.scale[UNIT][start:]
        centre, precision = memory.vectors[slot, CENTRE][start:], memory.vectors[slot, PRECISION][start:]
        for j in range(len(values)):
            gap, factor, is_gap = (
                values[j] - centre[j],
                _factor(precision[j], units[j]),
                not abs(values[j]) < LARGEST,
            )
            square = gap * gap * precision[j]
            total, absent = (
                total + (0.0 if is_gap | (square != square) else square),
                absent * (factor if is_gap else 1.0),
            )
        if absent != 1.0:
            volume += math.log(absent)
    return total, volume


@inlined
def likeliest(memory: Memory, x: Floats, complete: bool, status: int) -> tuple[int, float, float]:
    """The likeliest cluster of this status, the distance to it, and its lead over the next."""
    best, distance, least, second = -1, 0.0, math.inf, math.inf
    following = memory.clock[0].first_live if status == LIVE else 0
    while following < len(memory.clusters):
        slot, cluster = following, memory.clusters[following]
        following = cluster.next_live if status == LIVE else slot + 1
        if cluster.status != status:
            continue
        if complete:
            squared, volume = squared_distance(memory.vectors, slot, x), cluster.volume
        else:
            squared, volume = partial_distance(memory, slot, x)
        squared = squared if squared < LARGEST else LARGEST
        cost = squared + (volume + cluster.rarity)
        # Which cluster wins is a toss-up to the processor, so nothing here may branch on it.
        nearer, beaten = cost < least, cost if cost > least else least
        best, distance = best + (slot - best) * nearer, distance * (1 - nearer) + squared * nearer
        least, second = cost if cost < least else least, beaten if beaten < second else second
    return best, math.sqrt(distance), second - least


@helper
def nearest_to_misfit(memory: Memory, x: Floats) -> int:
    """The live cluster that most features agree on, so that no single wild value decides."""
    best, least = -1, math.inf
    for slot in range(len(memory.clusters)):
        if memory.clusters[slot].status == LIVE:
            total = 0.0
            for j in range(len(x)):
                squared = (x[j] - memory.vectors[slot, CENTRE, j]) ** 2
                wild = WILD**2 * memory.usual[j] + (0.1 * memory.scale[UNIT, j]) ** 2
                total += squared / (squared + wild) if 0 < squared < LARGEST else 0.0
            if total < least:
                best, least = slot, total
    return best


@helper
def sharpen(memory: Memory, slot: int) -> None:
    """Derive a cluster's precision and volume from its variance."""
    cluster, vectors, finest = memory.clusters[slot], memory.vectors, memory.clock[0].finest ** 2
    trust = cluster.count / (cluster.count + PRIOR_RECORDS)
    if memory.clock[0].wandering:
        trust *= STATE_TRUST
    own, precision, units = vectors[slot, VARIANCE], vectors[slot, PRECISION], memory.scale[UNIT]
    for j in range(len(units)):
        variance = trust * own[j] + (1.0 - trust + BLUR) * memory.usual[j] + finest * units[j] ** 2
        precision[j] = 1.0 / variance if units[j] ** 2 > 0 else 0.0
    cluster.volume = 0.0
    for start in range(0, len(units), FACTORS):
        product, some, their_units = 1.0, precision[start : start + FACTORS], units[start:]
        for j in range(len(some)):
            product *= _factor(some[j], their_units[j])
        cluster.volume -= math.log(product)
    cluster.strictness = 1.0 / math.sqrt(max(cluster.reach_variance, CHI_VARIANCE))


@helper
def _check_motion(memory: Memory, slot: int) -> None:
    """Speed up a centre that its records keep pulling the same way, and slow down one at rest."""
    clock, cluster, vectors = memory.clock[0], memory.clusters[slot], memory.vectors
    moved = scatter = 0.0
    for j in range(vectors.shape[2]):
        moved += (vectors[slot, CENTRE, j] - vectors[slot, ANCHOR, j]) ** 2 * vectors[slot, PRECISION, j]
        scatter += vectors[slot, VARIANCE, j] * vectors[slot, PRECISION, j]
    for j in range(0 if cluster.rate > SLOWEST else vectors.shape[2]):
        vectors[slot, VELOCITY, j] = 0.0
    rate = max(cluster.rate, 1.0 / cluster.count)
    by_chance = scatter * rate * (1.0 - (1.0 - rate) ** REFRESH)
    pace = min(max(math.sqrt(moved / (LAGGING * by_chance + 1e-12)), 0.85), 4.0)
    cluster.rate = min(max(rate * pace, SLOWEST), FASTEST)
    rested, cluster.rested = cluster.rested or rate <= AT_REST, rate <= AT_REST
    if rested and moved > LAGGING * by_chance + JOLTED**2:
        cluster.rested = False
        clock.signals |= JOLT  # the anchor stays, to say where it was
        return
    for j in range(vectors.shape[2]):
        vectors[slot, ANCHOR, j] = vectors[slot, CENTRE, j]
    if cluster.count < 1 / SPREAD_RATE:
        cluster.searched_volume = cluster.volume
    elif cluster.volume - cluster.searched_volume > SWOLLEN * (math.sqrt(vectors.shape[2]) + 1.0):
        cluster.searched_volume = cluster.volume
        clock.signals |= SWELLING


@inlined
def absorb(memory: Memory, slot: int, x: Floats, complete: bool, reach: float) -> None:
    """Learn a record that lies at distance `reach` from the cluster; NaN if its gaps leave that open."""
    cluster, vectors = memory.clusters[slot], memory.vectors
    cluster.count += 1.0
    cluster.weight += 1.0
    cluster.last = memory.clock[0].seen
    even = 1.0 / cluster.count
    rate, spread_rate = max(even, cluster.rate), max(even, min(cluster.rate, SPREAD_RATE))
    centre, variance = vectors[slot, CENTRE], vectors[slot, VARIANCE]
    velocity = vectors[slot, VELOCITY]
    # Holt's trend, critically damped. A centre at rest would only be shaken by it.
    acceleration = cluster.rate * cluster.rate / 4 if cluster.rate > SLOWEST else 0.0
    if complete and acceleration == 0:
        for j in range(len(x)):
            gap = x[j] - centre[j]
            centre[j] += rate * gap
            variance[j] += spread_rate * (gap * gap - variance[j])
    else:
        stopped = 0.0 if acceleration else 1.0
        for j in range(len(x)):
            gap, is_present, speed = x[j] - centre[j], abs(x[j]) < LARGEST, velocity[j]
            gap, weight = gap if is_present else 0.0, 1.0 if is_present else 0.0
            velocity[j] = speed = (speed + acceleration * gap) * (1.0 - weight * stopped)
            centre[j] += rate * gap + speed * weight
            variance[j] += spread_rate * weight * (gap * gap - variance[j])
    if not math.isnan(reach):
        surprise = reach - cluster.reach
        cluster.reach += spread_rate * surprise
        cluster.reach_variance += spread_rate * (surprise * surprise - cluster.reach_variance)
    cluster.pending -= 1
    if cluster.pending <= 0:
        cluster.pending = REFRESH
        if memory.clock[0].wandering:
            cluster.pending += int(min(cluster.count, LONG_RUN)) // REFRESH
        else:
            _check_motion(memory, slot)
        sharpen(memory, slot)


@helper
def fade(memory: Memory, records: int) -> int:
    """Let `records` pass. Returns the slot of a cluster that should now retire, or -1."""
    clock, clusters = memory.clock[0], memory.clusters
    fading, total, heaviest, live = math.exp(-records / clock.fade), 1e-9, 1e-9, 0
    for slot in range(len(clusters)):
        clusters[slot].knocks *= 0.5
        if clusters[slot].status == LIVE:
            clusters[slot].weight *= fading
            total += clusters[slot].weight
            heaviest = max(heaviest, clusters[slot].weight)
            live += 1
    faded = -1
    for slot in range(len(clusters)):
        cluster = clusters[slot]
        if cluster.status == LIVE:
            cluster.share = cluster.weight / total
            cluster.rarity = -2.0 * math.log(cluster.share + RAREST)
            cluster.commonness = math.sqrt(min(2.0 * cluster.weight / heaviest + RAREST, 1.0))
            # The paper's rule: exp(-(T - t) / v) has fallen below 0.1.
            silent = clock.seen - cluster.last > -math.log(RETIRING_WEIGHT) * clock.fade * cluster.patience
            if silent or (cluster.share < STRAYS and cluster.patience == 1 and not clock.wandering):
                faded = slot
    return faded if live > 1 else -1
