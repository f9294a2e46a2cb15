"""Messages in which a tool wraps the user's record in notes of its own."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple


class _Envelope(NamedTuple):
    body: str  # the branch that holds the record
    marks: str  # the tool's messages all have these keys beside it
    others: str  # and may have these


_ENVELOPES = (
    _Envelope("payload", "schema", ""),  # Kafka Connect
    _Envelope("after", "op source", "before ts_ms ts_us ts_ns transaction"),  # Debezium
    _Envelope("after", "op before", "source ts_ms ts_us ts_ns transaction"),  # the same, as Flink writes it
    _Envelope("after", "op_type op_ts", "before table current_ts pos primary_keys tokens"),  # GoldenGate
    _Envelope(
        "data", "database table type ts", "old xid xoffset commit position server_id thread_id"
    ),  # Maxwell
    _Envelope("data", "specversion", "id source type time subject datacontenttype dataschema"),  # CloudEvents
)
# What Debezium adds to a row when it is told to send that without the envelope.
_ADDED = ("__op", "__deleted", "__db", "__table", "__lsn", "__ts_", "__source_", "__transaction_")


def bookkeeping(names: Collection[str], prefix: str = "") -> set[str]:
    """Those of a stream's columns that are an envelope's notes, and so say nothing of what it carries.

    >>> sorted(bookkeeping(["op", "source.pos", "before.heat", "after.heat", "site"]))
    ['before.heat', 'op', 'source.pos']
    >>> bookkeeping(["source", "before", "after"])
    set()
    """
    branches: dict[str, list[str]] = {}
    for name in names:
        if name.startswith(prefix):
            branches.setdefault(name.removeprefix(prefix).partition(".")[0], []).append(name)
    notes = {name for key, below in branches.items() if key.startswith(_ADDED) for name in below}
    for body, marks, others in _ENVELOPES:
        inside = f"{prefix}{body}."
        has_body = any(name.startswith(inside) for name in branches.get(body, ()))
        if has_body and branches.keys() >= set(marks.split()):
            notes.update(name for key in f"{marks} {others}".split() for name in branches.get(key, ()))
            notes |= bookkeeping(branches[body], inside)
    return notes
