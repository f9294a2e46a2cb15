"""Lasting ids: which of a search's groups continues which cluster, and the life events that follow."""

from collections.abc import Mapping

import numpy as np

from stream.arrays import Floats, Ints
from stream.events import Event, EventType

MAJORITY = 0.5  # share of a group, or of a cluster, that makes the other its parent or its successor


def _heirs(olds: list[int], overlap: Floats, sizes: Floats) -> dict[int, int]:
    """Pair groups with the ids that they continue, the largest overlap first."""
    heirs: dict[int, int] = {}
    for cell in np.argsort(-overlap, axis=None, kind="stable")[: np.count_nonzero(overlap)].tolist():
        i, group = divmod(cell, len(sizes))
        related = overlap[i, group] >= MAJORITY * min(sizes[group], overlap[i].sum())
        if related and group not in heirs and olds[i] not in heirs.values():
            heirs[group] = olds[i]
    return heirs


class Lineage:
    """Issues ids, never the same one twice.

    >>> lineage = Lineage("ide", next_id=8)
    >>> ids, events = lineage.hand_down(np.array([7, 7, 7, -1]), np.array([0, 0, 1, 2]), row=99)
    >>> ids, [(event.type, event.cluster, event.related) for event in events]
    ([7, 8, 9], [('split', 8, [7]), ('born', 9, [])])
    """

    def __init__(self, model: str, next_id: int = 0) -> None:
        self.model = model
        self.next_id = next_id

    def event(self, kind: EventType, row: int, cluster: int, *related: int) -> Event:
        return Event(kind, row, self.model, cluster=cluster, related=list(related))

    def hand_down(
        self,
        previous: Ints,
        groups: Ints,
        row: int,
        weights: Floats | None = None,
        returning: Mapping[int, int] | None = None,
        kept: Mapping[int, int] | None = None,
    ) -> tuple[list[int], list[Event]]:
        """Give each group an id.

        Per point, `previous` is the id that it had and `groups` its group from 0; both may be -1.
        `returning` maps a group to the retired cluster that it resembles, used if it inherits no id.
        A caller that knows which group continues which cluster says so in `kept`.
        """
        count = int(groups.max(initial=-1)) + 1
        grouped = groups >= 0
        old_ids, old = np.unique(previous[grouped], return_inverse=True)
        cells = old * count + groups[grouped]
        tally = np.bincount(cells, None if weights is None else weights[grouped], len(old_ids) * count)
        overlap = tally.reshape(len(old_ids), count).astype(np.float64)
        sizes = overlap.sum(axis=0)
        olds, overlap = old_ids[old_ids >= 0].tolist(), overlap[old_ids >= 0]

        heirs = _heirs(olds, overlap, sizes) if kept is None else kept
        ids = [heirs.get(group, -1) for group in range(count)]

        events = []
        for group in range(count):
            if ids[group] >= 0:
                continue
            if returning and group in returning and returning[group] not in ids:
                ids[group] = returning[group]
                events.append(self.event("revived", row, ids[group]))
                continue
            ids[group] = self.next_id
            self.next_id += 1
            if olds and overlap[:, group].max() >= MAJORITY * sizes[group]:
                events.append(self.event("split", row, ids[group], olds[overlap[:, group].argmax()]))
            else:
                events.append(self.event("born", row, ids[group]))
        for i, cluster in enumerate(olds):
            if cluster not in ids:
                events.append(self.event("merged", row, cluster, ids[overlap[i].argmax()]))
        return ids, events
