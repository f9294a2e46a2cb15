"""The interface on confluent-kafka, which comes with the extra `fast`."""

from __future__ import annotations

import logging
import re
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from itertools import compress, count, groupby, pairwise
from typing import Any

import confluent_kafka as kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition, admin

from idestream_core.errors import SettingError
from idestream_core.transport.clients import failures, interface
from idestream_core.transport.clients.aws import Tokens
from idestream_core.transport.clients.interface import (
    Assignment,
    GroupMember,
    GroupState,
    Offset,
    Place,
    Topic,
)
from idestream_core.transport.wire import Message, Messages

FETCH_BYTES = 1 << 20  # librdkafka unpacks all of a fetch at once
ASK_SECONDS = 2
NO_GROUP = "idestream-reader"  # the library demands a name, though such a consumer never joins

# librdkafka's own errors, beside those of the protocol. It documents these names, underscores and all.
_UNANSWERED = {"_TIMED_OUT", "_TIMED_OUT_QUEUE", "_MSG_TIMED_OUT", "_TRANSPORT", "_ALL_BROKERS_DOWN"}
_AS_PROTOCOL = {"_FENCED": failures.FENCED, "_AUTHENTICATION": failures.LOGIN_REFUSED}
_RENAMED = {"max.request.size": "message.max.bytes"}
_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)  # else it prints what we explain ourselves


class Clients:
    def __init__(self, servers: str, properties: Mapping[str, str], tokens: Tokens | None) -> None:
        self.servers = servers
        self.chosen: dict[str, Any] = {_RENAMED.get(name, name): value for name, value in properties.items()}
        if tokens:
            self.chosen["oauth_cb"] = lambda _: tokens()

    def admin(self) -> Admin:
        return Admin(_Link(self))

    def reader(self, topic: str, wait_ms: int) -> Reader:
        return Reader(_Link(self), topic, wait_ms)

    def membership(self, group: str, topic: str) -> Membership:
        return Membership(_Link(self), group, topic)

    def producer(self, largest_message: int, transactional_id: str | None) -> Producer:
        return Producer(_Link(self), largest_message, transactional_id)


class _Link:
    """Opens a client, and keeps the reason why its connections fail, which its calls do not say."""

    def __init__(self, clients: Clients) -> None:
        self.servers, self.chosen = clients.servers, clients.chosen
        self.last_error: KafkaError | None = None

    def open(self, client: Any, settings: Mapping[str, Any]) -> Any:
        common = {
            "bootstrap.servers": self.servers,
            "client.id": "idestream",
            "log_level": 0,
            "logger": _SILENT,
            "error_cb": self._on_error,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "reconnect.backoff.max.ms": 1000,  # notice within a second that a broker is back
            "topic.metadata.refresh.interval.ms": interface.METADATA_MS,
            "socket.nagle.disable": True,
        }
        try:
            return client({**common, **settings, **self.chosen})
        except KafkaException as error:
            if error.args[0].name() != "_INVALID_ARG":  # such as no first token
                raise failures.Retriable(f"cannot start a Kafka client: {error.args[0].str()}") from error
            raise _refused_settings(error.args[0].str()) from None

    def non_member(self, group: str) -> Any:
        """A consumer that never joins its group, and does not wait for offsets in open transactions."""
        settings = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
        return self.open(kafka.Consumer, settings)

    def _on_error(self, error: KafkaError) -> None:
        if error.name() != "_ALL_BROKERS_DOWN" and not self.login_refused:
            self.last_error = error

    @property
    def login_refused(self) -> bool:
        """By a broker. A token endpoint that is away, or a connection that broke meanwhile, may come back."""
        error = self.last_error
        return (
            error is not None
            and error.name() == "_AUTHENTICATION"
            and not re.search("acquire|Local: ", error.str())
        )

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self.failure(error.args[0]) from error
        except SystemError as error:  # the library goes on running callbacks after a fatal error
            cause = error.__cause__
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if not isinstance(cause, KafkaException):
                raise
            raise self.failure(cause.args[0]) from error

    def failure(self, error: KafkaError) -> failures.KafkaFailure:
        if error.name() in _UNANSWERED:
            return self.unanswered()
        if error.name() == "_AUTO_OFFSET_RESET":
            return failures.OffsetsGone(f"Kafka at {self.servers}: {error.str()}")
        return failures.failure(self.servers, _AS_PROTOCOL.get(error.name(), error.code()), error.str())

    def unanswered(self) -> failures.KafkaFailure:
        if self.login_refused:
            return failures.failure(self.servers, failures.LOGIN_REFUSED, "")
        if self.last_error is None:
            return failures.unreachable(self.servers, None)
        return failures.unreachable(
            self.servers, re.sub(r"^\S+: | \(after \d+ms.*", "", self.last_error.str())
        )


def _refused_settings(text: str) -> SettingError:
    """librdkafka's own words may quote a value, which may be a secret."""
    if named := re.search(r'(?:property:?|value for) "([\w.]+)"', text, re.IGNORECASE):
        fault = "is" if "No such" in text else "has a value that is"
        return SettingError(f"the client property {named[1]} {fault} not supported by confluent-kafka")
    if "GSSAPI" in text:
        return SettingError(
            "this build of confluent-kafka lacks Kerberos; docs/managed-kafka.md says what to do"
        )
    if named := re.search(r"ssl\.\w+\.location", text):
        return SettingError(f"cannot load the PEM file of {named[0]}; check it, its key and its password")
    return SettingError(f"confluent-kafka refuses the client properties: {text}")


def _granted(found: Any) -> frozenset[str] | None:
    operations = found.authorized_operations
    return None if operations is None else frozenset(operation.name for operation in operations)


def _with_topic(topic: str, offsets: Mapping[int, Offset]) -> list[TopicPartition]:
    return [TopicPartition(topic, number, *at) for number, at in offsets.items()]


def _metadata(at: TopicPartition) -> str:
    """The library reads on to a NUL, which only it writes. So stray bytes may follow other text."""
    try:
        return at.metadata or ""
    except UnicodeDecodeError as error:
        return error.object.decode(errors="ignore")


class Admin:
    def __init__(self, link: _Link) -> None:
        self._link = link
        self._non_members: dict[str, Any] = {}
        self._admin = link.open(admin.AdminClient, {})
        self._await(self._admin.describe_cluster(), interface.CONNECT_SECONDS)

    def _await(self, answer: Future[Any], seconds: float = interface.REQUEST_SECONDS) -> Any:
        deadline = time.monotonic() + seconds
        while wait([answer], 0.1).not_done:
            self._admin.poll(0)
            if self._link.login_refused or time.monotonic() > deadline:
                raise self._link.unanswered()
        self._admin.poll(0)
        with self._link.translated():
            return answer.result()

    def _only(self, answers: Mapping[Any, Future[Any]]) -> Any:
        [answer] = answers.values()
        return self._await(answer)

    def topic(self, name: str) -> Topic | None:
        wanted = kafka.TopicCollection([name])
        answer = self._admin.describe_topics(wanted, include_authorized_operations=True)[name]
        try:
            found = self._await(answer)
        except failures.Retriable:
            if answer.done() and answer.exception().args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise
        halves = found.topic_id.get_most_significant_bits(), found.topic_id.get_least_significant_bits()
        topic_id = uuid.UUID(bytes=b"".join((half % 2**64).to_bytes(8) for half in halves))
        replicas = min(len(partition.replicas) for partition in found.partitions)
        return Topic(
            name, str(topic_id if topic_id.int else None), len(found.partitions), replicas, _granted(found)
        )

    def topic_settings(self, name: str) -> dict[str, str]:
        found = self._only(self._admin.describe_configs([admin.ConfigResource("topic", name)]))
        return {setting: entry.value for setting, entry in found.items()}

    def create_topic(self, name: str, partitions: int, replicas: int, wanted: Mapping[str, str]) -> None:
        self._only(
            self._admin.create_topics([admin.NewTopic(name, partitions, replicas, config=dict(wanted))])
        )

    def grow_topic(self, name: str, partitions: int) -> None:
        self._only(self._admin.create_partitions([admin.NewPartitions(name, partitions)]))

    def offsets(self, topic: str, partitions: Collection[int], place: Place) -> dict[int, int]:
        spec: Any = admin.OffsetSpec
        if isinstance(place, int):
            wanted = spec.for_timestamp(place)
        else:
            wanted = spec.earliest() if place == "earliest" else spec.latest()
        levels = kafka.IsolationLevel
        answers = self._admin.list_offsets(
            {TopicPartition(topic, number): wanted for number in partitions},
            isolation_level=levels.READ_UNCOMMITTED if place == "written" else levels.READ_COMMITTED,
        )
        return {where.partition: self._await(answer).offset for where, answer in answers.items()}

    def group(self, name: str, topic: str) -> GroupState:
        asked = self._for_group(name, topic).describe_consumer_groups
        found = self._only(asked([name], include_authorized_operations=True))
        members = [
            GroupMember(
                one.member_id, one.client_id, frozenset(at.topic for at in one.assignment.topic_partitions)
            )
            for one in found.members
        ]
        return GroupState(members, _granted(found))

    def committed_topics(self, group: str, topic: str) -> set[str]:
        asked = self._for_group(group, topic).list_consumer_group_offsets
        found = self._only(asked([kafka.ConsumerGroupTopicPartitions(group)]))
        return {at.topic for at in found.topic_partitions}

    def _for_group(self, group: str, topic: str) -> Any:
        """A new admin client, just after the group's coordinator has answered a consumer.

        librdkafka's admin client remembers a coordinator, and crashes the process if that one has moved.
        """
        self.committed(group, topic, [0])
        return self._link.open(admin.AdminClient, {})

    def committed(self, group: str, topic: str, partitions: Collection[int]) -> dict[int, Offset]:
        wanted = [TopicPartition(topic, number) for number in partitions]
        consumer, deadline = self._non_member(group), time.monotonic() + interface.REQUEST_SECONDS
        while time.monotonic() < deadline:
            with suppress(failures.Unreachable), self._link.translated():
                found = self._checked(consumer.committed(wanted, ASK_SECONDS))
                return {at.partition: Offset(at.offset, _metadata(at)) for at in found if at.offset >= 0}
            notice = consumer.poll(0)  # a missing ACL is told here, and the call just waits
            if notice is not None:
                raise self._link.failure(notice.error())
        raise self._link.unanswered()

    def commit(self, group: str, topic: str, offsets: Mapping[int, Offset]) -> None:
        with self._link.translated():
            self._checked(
                self._non_member(group).commit(offsets=_with_topic(topic, offsets), asynchronous=False)
            )

    def _non_member(self, group: str) -> Any:
        if group not in self._non_members:
            self._non_members[group] = self._link.non_member(group)
        return self._non_members[group]

    def _checked(self, partitions: list[TopicPartition]) -> list[TopicPartition]:
        for at in partitions:
            if at.error:
                raise self._link.failure(at.error)
        return partitions

    def close(self) -> None:
        self._admin = None  # the library has no other way
        for consumer in self._non_members.values():
            consumer.close()


class Reader:
    def __init__(self, link: _Link, topic: str, wait_ms: int) -> None:
        self._link, self._topic = link, topic
        self._positions: dict[int, int] = {}
        self._failure: failures.KafkaFailure | None = None  # raised once the messages before it are taken
        self._limit = int(link.chosen.get("receive.message.max.bytes", interface.UNPACKED_BYTES))
        settings = {
            "group.id": NO_GROUP,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,  # it tells how far markers and aborted messages have moved us
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "check.crcs": True,
            "fetch.wait.max.ms": wait_ms,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 100,
            "max.partition.fetch.bytes": FETCH_BYTES,
            "fetch.max.bytes": max(FETCH_BYTES, int(link.chosen.get("message.max.bytes", 0))),
            "queued.max.messages.kbytes": 16 << 10,
            "receive.message.max.bytes": self._limit,
        }
        self._consumer = link.open(kafka.Consumer, settings)

    def read_from(self, partition: int, offset: int) -> None:
        if partition in self._positions:
            self.stop(partition)
        with self._link.translated():
            self._consumer.incremental_assign([TopicPartition(self._topic, partition, offset)])
        self._positions[partition] = offset

    def stop(self, partition: int) -> None:
        del self._positions[partition]
        self._failure = self._failure if self._positions else None
        with self._link.translated():
            self._consumer.incremental_unassign([TopicPartition(self._topic, partition)])

    def poll(self, most: int, seconds: float) -> dict[int, Messages]:
        if self._failure:
            raise self._failure
        with self._link.translated():  # `consume` waits for its full count
            polled = self._consumer.consume(most, 0) or self._consumer.consume(1, seconds)
        moved: dict[int, Messages] = {}
        notices = compress(count(), map(kafka.Message.error, polled))
        for before, at in pairwise([-1, *notices, len(polled)]):
            for partition, messages in groupby(polled[before + 1 : at], kafka.Message.partition):
                self._add(moved, partition, _columns(list(messages)))
            if at < len(polled):
                self._handle_notice(moved, polled[at])
            if self._failure:
                break
        return moved

    def _handle_notice(self, moved: dict[int, Messages], notice: Any) -> None:
        error = notice.error()
        if error.name() == "_PARTITION_EOF":
            self._add(moved, notice.partition(), Messages(notice.offset(), timestamp_of=_timestamp))
        elif error.name() == "_BAD_COMPRESSION":
            self._failure = failures.UnpackingLimit(self._topic, self._limit)
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # NO_GROUP needs no ACL
            self._failure = self._link.failure(error)

    def _add(self, moved: dict[int, Messages], partition: Any, messages: Messages) -> None:
        if messages.end > self._positions.get(partition, messages.end):
            self._positions[partition] = messages.end
            if (earlier := moved.setdefault(partition, messages)) is not messages:
                earlier.extend(messages)

    def close(self) -> None:
        with self._link.translated():
            self._consumer.close()


def _timestamp(message: Any) -> int:
    return int(message.timestamp()[1])


def _columns(polled: list[Any]) -> Messages:
    of: Any = kafka.Message
    return Messages(
        polled[-1].offset() + 1,
        list(map(of.offset, polled)),
        list(map(of.key, polled)),
        list(map(of.value, polled)),
        list(map(of.headers, polled)),
        polled,
        _timestamp,
    )


class Membership:
    def __init__(self, link: _Link, group: str, topic: str) -> None:
        self._link = link
        self._assignment: Assignment | None = None
        settings = {
            "group.id": group,
            "group.protocol": "classic",
            "partition.assignment.strategy": "roundrobin",
            "enable.auto.commit": False,
            "session.timeout.ms": interface.SESSION_MS,
            "heartbeat.interval.ms": interface.HEARTBEAT_MS,
        }
        self._consumer = link.open(kafka.Consumer, settings)
        self._consumer.subscribe(
            [topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked
        )

    def _assigned(self, consumer: Any, assigned: list[TopicPartition]) -> None:
        consumer.assign([])
        partitions = frozenset(where.partition for where in assigned)
        self._assignment = Assignment(partitions, consumer.memberid(), consumer.consumer_group_metadata())

    def _revoked(self, _consumer: Any, _revoked: list[TopicPartition]) -> None:
        self._assignment = None

    def poll(self) -> Assignment | None:
        with self._link.translated():
            notice = self._consumer.poll(0 if self._assignment else 0.05)
        if notice is not None and notice.error().name() != "_MAX_POLL_EXCEEDED":  # then it joins again
            raise self._link.failure(notice.error())
        return self._assignment

    def close(self) -> None:
        with self._link.translated():
            self._consumer.close()


class Producer:
    def __init__(self, link: _Link, largest_message: int, transactional_id: str | None) -> None:
        self._link = link
        self._refusal: KafkaError | None = None
        self._tracked: dict[int, int] = {}
        self._topics: set[str] = set()
        settings: dict[str, Any] = {
            "enable.idempotence": True,
            "message.max.bytes": max(largest_message, 1 << 20),
            "batch.size": min(largest_message, 1 << 20) // 2,
            "compression.type": "lz4",
            "linger.ms": 1000 if transactional_id else 10,  # a commit flushes
            "retry.backoff.ms": 5,  # slept whenever a transaction follows closely on the last
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
        }
        if transactional_id:  # a refused message fails the commit, so no report is needed
            timeout = interface.TRANSACTION_SECONDS * 1000
            settings |= {"transactional.id": transactional_id, "transaction.timeout.ms": timeout}
        else:
            settings |= {"delivery.report.only.error": True, "on_delivery": self._delivered}
        self._producer = link.open(kafka.Producer, settings)
        if transactional_id:
            with link.translated():
                self._producer.cluster_id(interface.CONNECT_SECONDS)  # else the next call idles first
                self._producer.init_transactions(interface.REQUEST_SECONDS)

    def _delivered(self, error: KafkaError | None, message: Any) -> None:
        if error is None:
            self._tracked[message.partition()] = message.offset()
        elif self._refusal is None or self._refusal.name().startswith("_PURGE"):
            self._refusal = error

    def send(self, topic: str, partition: int, messages: Sequence[Message], track: bool = False) -> None:
        with self._link.translated():
            if topic not in self._topics:  # else the library looks a new topic up only once a second
                self._producer.list_topics(topic, interface.REQUEST_SECONDS)
                self._topics.add(topic)
            produce = (
                partial(self._producer.produce, callback=self._delivered) if track else self._producer.produce
            )
            for key, value, headers in messages:
                if headers:
                    produce(topic, value, key, partition, headers=headers)
                else:
                    produce(topic, value, key, partition)

    def flush(self, seconds: float) -> dict[int, int]:
        with self._link.translated():
            waiting = self._producer.flush(seconds)
        if self._refusal is not None and not self._refusal.name().startswith("_PURGE"):
            raise self._link.failure(self._refusal)
        if waiting:
            raise self._link.unanswered()
        tracked, self._tracked = self._tracked, {}
        return tracked

    def begin(self) -> None:
        with self._link.translated():
            self._producer.begin_transaction()

    def commit(
        self, group: str, topic: str, offsets: Mapping[int, Offset], group_metadata: object | None
    ) -> None:
        with self._link.translated():
            if group_metadata is None:
                with self._link.non_member(group) as non_member:
                    group_metadata = non_member.consumer_group_metadata()
            seconds = interface.TRANSACTION_SECONDS
            self._producer.send_offsets_to_transaction(_with_topic(topic, offsets), group_metadata, seconds)
            self._producer.commit_transaction(seconds)

    def close(self) -> None:
        self._producer.purge(blocking=False)
        self._producer = None  # the library's own `close` would wait for a broker that is away
