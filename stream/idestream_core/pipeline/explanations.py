"""The models' findings in the user's terms: why a record is an outlier, and what an event is about."""

from __future__ import annotations

import math
from collections.abc import Iterable

from msgspec import UNSET

from idestream_core.arrays import Floats
from idestream_core.columns.choice import Choice
from idestream_core.columns.description import describe_cluster, figure
from idestream_core.columns.vocabulary import OTHER, value_name
from idestream_core.models.base import Setup
from idestream_core.models.events import Event
from idestream_core.models.snapshot import ClusterView

UNEXPLAINED = "unlike any cluster"  # for an outlier that no one feature makes one


def explain_events(events: Iterable[Event], choice: Choice) -> None:
    """Put a category's value in place of its code, and a description in place of a snapshot."""
    for event in events:
        for change in event.features or ():
            if change.code is not UNSET:
                change.value = value_name(choice.categories[change.name].values, change.code)
                change.code = UNSET
        if event.snapshot is not None:
            snapshot, event.snapshot = event.snapshot(), None
            if view := next((view for view in snapshot.clusters if view.id == event.cluster), None):
                vectors = choice.setup(Setup()).vectors
                event.description = describe_cluster(snapshot, view.id, choice.values, vectors)
                event.typical = _typical(view, choice)


def _typical(view: ClusterView, choice: Choice) -> dict[str, float | str]:
    """A vector's centre is left out: it would be most of the event, and tell a reader nothing."""
    centre = view.centre.tolist()
    typical: dict[str, float | str] = {
        name: value for name, value in zip(choice.numbers, centre, strict=False) if math.isfinite(value)
    }
    codes = centre[len(centre) - len(choice.categories) :]
    for (name, vocabulary), code in zip(choice.categories.items(), codes, strict=True):
        if code >= 0:
            typical[name] = value_name(vocabulary.values, code)
    return typical


def outlier_reasons(values: Floats, evidence: Floats, choice: Choice) -> list[str]:
    """A sentence for each outlier, from its features and its `Assignments.evidence`.

    The wording has no comma, which would make a CSV file several times slower to write.

    >>> import numpy as np
    >>> outlier_reasons(np.array([[85.04, 3]]), np.array([[[0, 60.13], [-1, 0]]]), Choice(("heat", "flow")))
    ['heat is 85 (expected 60.1)']
    """
    columns = [*choice.numbers, *(name for name, length in choice.vectors.items() for _ in range(length))]
    columns += choice.categories
    reasons = []
    for record, suspects in zip(values, evidence.tolist(), strict=True):
        phrases = {
            columns[int(place)]: _phrase(columns[int(place)], record.item(int(place)), expected, choice)
            for place, expected in suspects
            if place >= 0
        }
        reasons.append(" and ".join(phrases.values()) or UNEXPLAINED)
    return reasons


def _phrase(column: str, value: float, expected: float, choice: Choice) -> str:
    if math.isnan(value):
        return f"{column} is missing"
    if column in choice.vectors:
        return f"{column} is unusual"
    if column in choice.categories:
        names = choice.categories[column].values
        found = "a rare value" if value == OTHER else value_name(names, value)
        return f"{column} is {found} (expected {value_name(names, expected)})"
    gap = abs(value - expected) / 2  # enough digits to tell the two apart
    return f"{column} is {figure(value, gap)} (expected {figure(expected, gap)})"
