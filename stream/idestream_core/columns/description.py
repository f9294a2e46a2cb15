"""Columns and clusters in the user's terms. A cluster is told by the few fields that set it apart."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.columns.choice import Choice
from idestream_core.columns.vocabulary import OTHER, value_name
from idestream_core.data.names import listed
from idestream_core.models.base import Vector
from idestream_core.models.snapshot import ClusterView, Snapshot

FIELDS = 3  # in one description
_APART = 4.0  # standard deviations between two clusters, beyond which a feature parts them no better
_TELLING = 0.25  # on a scale from 0 (like the other clusters) to 1 (apart from them all)
_ONE_SIDED = 0.8  # of the other clusters' distance lies below a "high" value, or above a "low" one
_MOSTLY = 0.6
_ROUNDING = 1e-8  # a spread below this part of the value is only rounding


def describe_cluster(
    snapshot: Snapshot, cluster: int, categories: Mapping[str, Sequence[str]], vectors: Sequence[Vector] = ()
) -> str:
    """Such as "heat high (85), protocol mostly tcp". `categories` has the value of each code."""
    own = next(view for view in snapshot.clusters if view.id == cluster)
    others = [view for view in snapshot.clusters if view is not own and view.share > 0] or [own]
    weights = np.array([view.share for view in others]) + 1e-12
    weights /= weights.sum()
    gaps = _gaps(own, others)
    distance, lean = weights @ np.abs(gaps), weights @ gaps
    coded = [name for name in snapshot.features if name in categories]
    parts = {name: range(start, stop) for name, start, stop in vectors}
    in_vectors = {place for places in parts.values() for place in places}

    phrases: list[tuple[float, str]] = []
    numbers = [at for at, name in enumerate(snapshot.features) if at not in in_vectors and name not in coded]
    for at in sorted(numbers, key=lambda at: -distance[at])[:FIELDS]:
        if math.isfinite(own.centre[at]):
            level = _level(figure(own.centre[at], own.spread[at]), distance[at], lean[at])
            phrases.append((distance[at], f"{snapshot.features[at]} {level}"))
    for name, places in parts.items():
        apart = float(weights @ np.minimum(np.linalg.norm(gaps[:, places], axis=1), 1))
        phrases.append((apart, f"{'distinct' if apart >= _TELLING else 'typical'} {name}"))
    if own.values is not None:
        shares = np.array([view.values for view in others])
        apartness = weights @ np.abs(shares - own.values).sum(axis=2) / 2
        for name, apart, values in zip(coded, apartness, own.values, strict=True):
            if phrase := _commonest(values, categories[name]):
                phrases.append((apart, f"{name} {phrase}"))

    phrases.sort(key=lambda each: -each[0])
    telling = [each for each in phrases if each[0] >= _TELLING] or phrases
    return ", ".join(phrase for _, phrase in telling[:FIELDS])


def figure(value: float, spread: float = 0.0) -> str:
    """Three significant digits, or as many as show a difference of `spread`.

    >>> figure(85.04), figure(1013.26, 0.4), figure(54321.9), figure(0.000012345), figure(3e20)
    ('85', '1013.3', '54322', '1.23e-05', '3e+20')
    """
    size = abs(value)
    if not 0 < size < 1e15:
        return f"{value + 0.0:.3g}"
    finest = min(1.0, spread) if spread > _ROUNDING * size else 1.0
    digits = math.floor(math.log10(size)) - math.floor(math.log10(finest)) + 1
    return f"{value:.{max(3, digits)}g}"


def _gaps(own: ClusterView, others: Sequence[ClusterView]) -> Floats:
    """[other cluster, feature]: from -1 where `own` lies wholly below it to 1 where wholly above."""
    with np.errstate(all="ignore"):
        spreads = np.hypot(own.spread, [view.spread for view in others])
        gaps = (own.centre - np.array([view.centre for view in others])) / (_APART * spreads)
    clipped: Floats = np.clip(np.nan_to_num(gaps), -1, 1)
    return clipped


def _level(value: str, distance: float, lean: float) -> str:
    if distance < _TELLING:
        return f"about {value}"
    one_sided = abs(lean) >= (2 * _ONE_SIDED - 1) * distance
    return f"{('high' if lean > 0 else 'low') if one_sided else 'medium'} ({value})"


def _commonest(shares: Floats, values: Sequence[str]) -> str | None:
    codes = np.argsort(-shares[:OTHER], kind="stable")[:2]
    for count in (1, 2):
        if shares[codes[:count]].sum() >= _MOSTLY:
            return "mostly " + " or ".join(value_name(values, code) for code in codes[:count])
    return None


def describe_choice(choice: Choice, left_out: Mapping[str, str]) -> str:
    """How each column was taken."""
    vectors = [f"{name} ({length} numbers)" for name, length in choice.vectors.items()]
    kinds = (choice.numbers, vectors, [f"{name} (category)" for name in choice.categories])
    count = len(choice.columns)
    text = f"Using {count} column{'s' * (count > 1)}: {', '.join(listed(names) for names in kinds if names)}."
    return f"{text} Left out: {describe_left_out(left_out)}." if left_out else text


def describe_left_out(left_out: Mapping[str, str]) -> str:
    reasons: dict[str, list[str]] = {}
    for name, why in left_out.items():
        reasons.setdefault(why, []).append(name or '""')
    return "; ".join(f"{listed(names)} ({why})" for why, names in reasons.items())
