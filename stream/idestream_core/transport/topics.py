"""Look at topics and create them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from idestream_core.errors import SettingError, UserError

COMPACTED = {
    "cleanup.policy": "compact",
    # Kafka compacts closed segments only, and keeps a transaction's marker as long as a tombstone.
    "segment.ms": "600000",
    "segment.bytes": str(64 << 20),
    "delete.retention.ms": "3600000",
}
CLUSTER_DEFAULT = -1
_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


class MissingAcl(UserError):
    def __init__(self, operation: str, resource: str, name: str) -> None:
        super().__init__(f"Kafka denied access: this user lacks the ACL {operation} on {resource} {name}")


class Topic(NamedTuple):
    name: str
    id: str  # changes when a topic is deleted and created again
    partitions: int
    replicas: int


def find_topic(admin: KafkaAdminClient, name: str, *operations: str) -> Topic | None:
    """Describe a topic, if it exists, and check that the user may do `operations`, such as "Read"."""
    if not _NAME.fullmatch(name):
        raise SettingError(f"{name!r} cannot name a topic: use up to 249 letters, digits, '.', '_' and '-'")
    [found] = admin.describe_topics([name])
    error = errors.for_code(found["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is errors.TopicAuthorizationFailedError:
        raise MissingAcl(operations[0] if operations else "Describe", "topic", name)
    if error is not errors.NoError:
        raise error(name)
    if (granted := found.get("authorized_operations")) is not None:
        for operation in operations:
            if operation.upper() not in {allowed.replace("_", "") for allowed in granted}:
                raise MissingAcl(operation, "topic", name)
    partitions = found["partitions"]
    return Topic(name, str(found.get("topic_id")), len(partitions), len(partitions[0]["replica_nodes"]))


def require_topic(admin: KafkaAdminClient, name: str, *operations: str) -> Topic:
    if (topic := find_topic(admin, name, *operations)) is None:
        raise UserError(f"there is no topic {name}; check its name, or create it with `idestream produce`")
    return topic


def ensure_topic(
    admin: KafkaAdminClient,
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
        with suppress(errors.TopicAlreadyExistsError):  # another process was quicker
            admin.create_topics(
                {
                    name: {
                        "num_partitions": partitions,
                        "replication_factor": replicas,
                        "configs": dict(settings),
                    }
                }
            )
    except errors.TopicAuthorizationFailedError:
        raise MissingAcl("Create", "topic", f"{name}; or create it with {partitions} partitions") from None
    admin.wait_for_topics([name])
    return require_topic(admin, name, *operations)


def grow_topic(admin: KafkaAdminClient, topic: Topic, partitions: int) -> None:
    if topic.partitions >= partitions:
        return
    try:
        with suppress(errors.InvalidPartitionsError):  # another process was quicker
            admin.create_partitions({topic.name: partitions})
    except errors.TopicAuthorizationFailedError:
        raise MissingAcl("Alter", "topic", f"{topic.name}; or raise its partitions to {partitions}") from None
    if require_topic(admin, topic.name).partitions < partitions:
        raise errors.StaleMetadata(f"{topic.name} has yet to show its new partitions")
    admin.wait_for_topics([topic.name])


def topic_settings(admin: KafkaAdminClient, name: str) -> dict[str, str]:
    """All settings in force, defaults included. Needs DescribeConfigs."""
    found = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")["topic"][name]
    if not found:  # the client drops the error code
        raise errors.UnknownTopicOrPartitionError(name)
    return {setting: entry["value"] for setting, entry in found.items()}
