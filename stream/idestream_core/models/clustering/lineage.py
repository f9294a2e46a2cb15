"""Lasting ids: which of a search's groups continues which cluster, and the life events that follow."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from idestream_core.arrays import Floats, Ints, indices
from idestream_core.models.events import Event, EventType

MAJORITY = 0.5  # share of a group, or of a cluster, that makes the other its parent or its successor

Flows = Mapping[tuple[int, int], float]  # weight that went from a cluster to a group; -1 stands for none


def flows_between(before: Ints, after: Ints, count: int, weights: Floats | None = None) -> Flows:
    """From two numberings of the same points, the second of them below `count`."""
    tally = np.bincount(before * (count + 1) + (after + (count + 2)), weights)
    cells = indices(tally)
    return {
        (cell // (count + 1) - 1, cell % (count + 1) - 1): weight
        for cell, weight in zip(cells.tolist(), tally[cells].tolist(), strict=True)
    }


def by_id(flows: Flows, ids: Ints) -> Flows:
    """The same flows, from each cluster's id instead of its index in `ids`."""
    names = [*ids.tolist(), -1]
    return {(names[index], group): weight for (index, group), weight in flows.items()}


class Lineage:
    """Issues ids, never the same one twice.

    >>> lineage = Lineage("ide", next_id=8)
    >>> ids, events = lineage.hand_down({(7, 0): 20, (7, 1): 10, (-1, 2): 10}, row=99)
    >>> ids, [(event.type, event.cluster, event.related) for event in events]
    ({0: 7, 1: 8, 2: 9}, [('split', 8, [7]), ('born', 9, [])])
    """

    def __init__(self, model: str, next_id: int = 0) -> None:
        self.model = model
        self.next_id = next_id

    def event(self, kind: EventType, row: int, cluster: int, *related: int) -> Event:
        return Event(kind, row, self.model, cluster=cluster, related=list(related))

    def hand_down(
        self,
        flows: Flows,
        row: int,
        returning: Mapping[int, int] | None = None,
        kept: Mapping[int, int] | None = None,
    ) -> tuple[dict[int, int], list[Event]]:
        """Give each group an id. The clusters in `flows` go by their ids.

        `returning` maps a group to the retired cluster that it resembles, used if it inherits no id.
        A caller that knows which group continues which cluster says so in `kept`.
        """
        sizes, held = defaultdict[int, float](float), defaultdict[int, float](float)
        for (old, group), weight in flows.items():
            if group >= 0:
                sizes[group] += weight
                held[old] += weight
        ranked = sorted((pair for pair in flows if min(pair) >= 0), key=lambda pair: (-flows[pair], pair))
        ids = dict(kept or {})
        for old, group in ranked if kept is None else ():
            is_related = flows[old, group] >= MAJORITY * min(sizes[group], held[old])
            if is_related and group not in ids and old not in ids.values():
                ids[group] = old

        events, parents = [], {group: old for old, group in reversed(ranked)}
        for group in sorted(sizes.keys() - ids.keys()):
            if returning and group in returning and returning[group] not in ids.values():
                ids[group] = returning[group]
                events.append(self.event("revived", row, ids[group]))
                continue
            ids[group] = self.next_id
            self.next_id += 1
            if group in parents and flows[parents[group], group] >= MAJORITY * sizes[group]:
                events.append(self.event("split", row, ids[group], parents[group]))
            else:
                events.append(self.event("born", row, ids[group]))
        successors = dict(reversed(ranked))
        for old in sorted(successors.keys() - ids.values()):
            events.append(self.event("merged", row, old, ids[successors[old]]))
        return dict(sorted(ids.items())), events
