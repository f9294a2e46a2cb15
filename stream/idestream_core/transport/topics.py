"""Look at topics and create them."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import combinations

from idestream_core.errors import SettingError, UserError
from idestream_core.transport.client import with_retries
from idestream_core.transport.clients.failures import AlreadyThere, Denied, Forbidden, MissingAcl, Retriable
from idestream_core.transport.clients.interface import Admin, Topic

log = logging.getLogger(__name__)

POLICY = "cleanup.policy"  # the one setting that a topic must have; any other is optional
COMPACTED = {
    POLICY: "compact",
    # Kafka compacts closed segments only, and keeps a transaction's marker as long as a tombstone.
    "segment.ms": "600000",
    "segment.bytes": str(64 << 20),
    "delete.retention.ms": "3600000",
}
CLUSTER_DEFAULT = -1
_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


def find_topic(admin: Admin, name: str, *operations: str) -> Topic | None:
    """Describe a topic, if it exists, and check that the user may do `operations`, such as "Read"."""
    if not _NAME.fullmatch(name):
        raise SettingError(f"{name!r} cannot name a topic: use up to 249 letters, digits, '.', '_' and '-'")
    try:
        topic = admin.topic(name)
    except Denied:
        raise MissingAcl(operations[0] if operations else "Describe", "topic", name) from None
    if topic and topic.granted is not None:
        for operation in operations:
            if operation.upper() not in {allowed.replace("_", "") for allowed in topic.granted}:
                raise MissingAcl(operation, "topic", name)
    return topic


def require_topic(admin: Admin, name: str, *operations: str) -> Topic:
    if (topic := find_topic(admin, name, *operations)) is None:
        raise UserError(f"there is no topic {name}; check its name, or create it with `idestream produce`")
    return topic


def ensure_topic(
    admin: Admin,
    name: str,
    partitions: int,
    settings: Mapping[str, str],
    *operations: str,
    replicas: int = CLUSTER_DEFAULT,
) -> Topic:
    """Create a topic unless it exists. Then as `find_topic`."""
    if topic := find_topic(admin, name, *operations):
        return topic
    try:
        with suppress(AlreadyThere):
            _create(admin, name, partitions, replicas, settings)
    except Denied:
        raise MissingAcl("Create", "topic", f"{name}; or create it with {partitions} partitions") from None
    return with_retries(lambda: _with_leaders(admin, name, 1, *operations))


def grow_topic(admin: Admin, topic: Topic, partitions: int) -> None:
    if topic.partitions >= partitions:
        return
    try:
        with suppress(AlreadyThere):
            admin.grow_topic(topic.name, partitions)
    except Denied:
        raise MissingAcl("Alter", "topic", f"{topic.name}; or raise its partitions to {partitions}") from None
    with_retries(lambda: _with_leaders(admin, topic.name, partitions))


def _create(admin: Admin, name: str, partitions: int, replicas: int, settings: Mapping[str, str]) -> None:
    """A service may forbid some settings, and says which in words of its own. So try with ever fewer."""
    optional = [setting for setting in settings if setting != POLICY]
    choices = [given_up for count in range(len(optional) + 1) for given_up in combinations(optional, count)]
    for given_up in choices:
        kept = {setting: value for setting, value in settings.items() if setting not in given_up}
        try:
            admin.create_topic(name, partitions, replicas, kept)
        except Forbidden as refusal:
            if given_up == choices[-1]:
                raise Forbidden(f"cannot create the topic {name}: {refusal}") from refusal
        else:
            if given_up:
                log.info("%s has the cluster's own %s, since ours was refused", name, " and ".join(given_up))
            return


def _with_leaders(admin: Admin, name: str, partitions: int, *operations: str) -> Topic:
    """The topic, once each of its partitions has a leader that answers."""
    topic = find_topic(admin, name, *operations)
    if topic is None or topic.partitions < partitions:
        raise Retriable(f"Kafka has yet to show the partitions of {name}")
    admin.offsets(name, range(topic.partitions), "earliest")
    return topic
