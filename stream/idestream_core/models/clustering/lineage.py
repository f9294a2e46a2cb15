"""Lasting ids: which of a search's groups continues which cluster, and the life events that follow."""

from collections import defaultdict
from collections.abc import Mapping

from idestream_core.models.events import Event, EventType

MAJORITY = 0.5  # share of a group, or of a cluster, that makes the other its parent or its successor

Flows = Mapping[tuple[int, int], float]  # weight that went from a cluster to a group; -1 stands for none


def _totals(flows: Flows) -> tuple[dict[int, float], dict[int, float]]:
    """What each group has received, and what each cluster has given."""
    sizes, held = defaultdict[int, float](float), defaultdict[int, float](float)
    for (old, group), weight in flows.items():
        if group >= 0:
            sizes[group] += weight
            held[old] += weight
    return sizes, held


def _ranked(flows: Flows) -> list[tuple[int, int]]:
    return sorted((pair for pair in flows if min(pair) >= 0), key=lambda pair: (-flows[pair], pair))


def successors(flows: Flows) -> dict[int, int]:
    """The group that has most of each cluster."""
    return dict(reversed(_ranked(flows)))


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

    @staticmethod
    def continuations(flows: Flows, totals: Mapping[int, float] | None = None) -> dict[int, int]:
        """The cluster that each group continues, if any: most of the one must be in the other.

        With `totals`, the records that each cluster has had in its life, the senior cluster is served first.
        """
        (sizes, held), ids, taken = _totals(flows), {}, set()
        ranked = _ranked(flows)
        if totals:
            ranked.sort(key=lambda pair: -flows[pair] / held[pair[0]] * totals[pair[0]])
        for old, group in ranked:
            is_related = flows[old, group] >= MAJORITY * min(sizes[group], held[old])
            if is_related and group not in ids and old not in taken:
                ids[group] = old
                taken.add(old)
        return ids

    def issue(self, flows: Flows, group: int, row: int) -> Event:
        """A new id for a group: `split` if most of it came from one cluster, and otherwise `born`."""
        self.next_id += 1
        sources = {old: weight for (old, target), weight in flows.items() if target == group}
        parent = max((old for old in sorted(sources) if old >= 0), key=sources.__getitem__, default=None)
        if parent is not None and sources[parent] >= MAJORITY * sum(sources.values()):
            return self.event("split", row, self.next_id - 1, parent)
        return self.event("born", row, self.next_id - 1)

    def hand_down(
        self, flows: Flows, row: int, returning: Mapping[int, int] | None = None
    ) -> tuple[dict[int, int], list[Event]]:
        """Give each group an id. The clusters in `flows` go by their ids.

        `returning` maps a group to the retired cluster that it resembles, used if it inherits no id.
        """
        ids, events = self.continuations(flows), []
        for group in sorted(_totals(flows)[0].keys() - ids.keys()):
            if returning and group in returning and returning[group] not in ids.values():
                ids[group] = returning[group]
                events.append(self.event("revived", row, ids[group]))
            else:
                events.append(self.issue(flows, group, row))
                ids[group] = self.next_id - 1
        for old, group in sorted(successors(flows).items()):
            if old not in ids.values():
                events.append(self.event("merged", row, old, ids[group]))
        return dict(sorted(ids.items())), events
