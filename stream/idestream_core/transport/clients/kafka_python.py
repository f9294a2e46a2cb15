"""The interface on kafka-python, which is always installed."""

from __future__ import annotations

import logging
import re
import ssl
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import kafka
from kafka import OffsetAndMetadata, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.structs import MemberState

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
from idestream_core.transport.clients.unpacking import OverLimit, limit_unpacking
from idestream_core.transport.wire import Message, Messages

JOIN_SECONDS = 3  # the client discards a join that ends between two polls, so it is polled without a break
LEAVE_MS = 2000
POSITIONS_PER_POLL = 16
CLOSE_SECONDS = 600  # with a short timeout the producer would raise, and leave its thread running

_RENAMED = {"sasl.username": "sasl_plain_username", "sasl.password": "sasl_plain_password"}
_TEXTS = {"security.protocol", "sasl.mechanism", "client.id", "client.rack", "client.dns.lookup", *_RENAMED}
_NUMBERS = {
    "request.timeout.ms",
    "metadata.max.age.ms",
    "connections.max.idle.ms",
    "session.timeout.ms",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "transaction.timeout.ms",
    "max.request.size",
    "receive.message.max.bytes",
}
_TLS = {
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.endpoint.identification.algorithm",
}
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_UNANSWERED = (errors.KafkaTimeoutError, errors.KafkaConnectionError, errors.NodeNotReadyError)
_PLACES = {"earliest": OffsetSpec.EARLIEST, "latest": OffsetSpec.LATEST, "written": OffsetSpec.LATEST}


class _LastError(logging.Handler):
    """kafka-python logs why a connection failed, and then raises a bare timeout."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "kafka.net.manager":
            for argument in record.args or ():
                if not isinstance(argument, Exception) or isinstance(argument, errors.KafkaTimeoutError):
                    continue
                # The deadline cuts the last attempt short, which says less than the attempts before it.
                if self.cause is None or not re.search("timed out|timeout", str(argument), re.IGNORECASE):
                    self.cause = argument


_last_error = _LastError()
_log = logging.getLogger("kafka")
_log.addHandler(_last_error)
_log.setLevel(logging.WARNING)  # at DEBUG it prints its settings, passwords included
_log.propagate = False


def _network_client(**settings: Any) -> Any:
    """`allow_auto_create_topics=False` never reaches the part that asks for metadata, so it is set there."""
    client = kafka.KafkaConsumer.DEFAULT_CONFIG["kafka_client"](**settings)
    client.cluster.config["allow_auto_create_topics"] = False
    return client


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def token(self) -> str:
        return self._tokens()[0]


class Clients:
    def __init__(self, servers: str, properties: Mapping[str, str], tokens: Tokens | None) -> None:
        self.servers = servers
        self._chosen = _settings(properties, tokens)
        self.unpacked_bytes = self._chosen.get("receive_message_max_bytes", interface.UNPACKED_BYTES)
        limit_unpacking(self.unpacked_bytes)

    def admin(self) -> Admin:
        return Admin(self)

    def reader(self, topic: str, wait_ms: int) -> Reader:
        return Reader(self, topic, wait_ms)

    def membership(self, group: str, topic: str) -> Membership:
        return Membership(self, group, topic)

    def producer(self, largest_message: int, transactional_id: str | None) -> Producer:
        return Producer(self, largest_message, transactional_id)

    def open(self, client: Any, **settings: Any) -> Any:
        common = {
            "client_id": "idestream",
            "bootstrap_timeout_ms": interface.CONNECT_SECONDS * 1000,
            "request_timeout_ms": interface.REQUEST_SECONDS * 1000,
            "reconnect_backoff_max_ms": 1000,  # notice within a second that a broker is back
            "metadata_max_age_ms": interface.METADATA_MS,
            "kafka_client": _network_client,
            "metrics_enabled": False,  # the client's own metrics cost more than a message does
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
        }
        chosen = common | settings | self._chosen
        known = {name: value for name, value in chosen.items() if name in client.DEFAULT_CONFIG}
        _last_error.cause = None
        with self.translated():
            return client(bootstrap_servers=self.servers.split(","), **known)

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> Exception:
        if isinstance(error, _UNANSWERED):
            if not isinstance(cause := _last_error.cause, errors.SaslAuthenticationFailedError):
                text = cause and str(cause).replace("KafkaConnectionError: ", "")
                return failures.unreachable(self.servers, text or None, "sasl_mechanism" in self._chosen)
            error = cause
        if isinstance(error, errors.KafkaConfigurationError):
            return SettingError(f"the client properties do not go together: {error}")
        if isinstance(error, errors.LogTruncationError):
            return failures.OffsetsGone(f"Kafka at {self.servers}: {error}")
        is_fenced = "ProducerFencedError" in str(error) or isinstance(error, errors.CommitFailedError)
        code = failures.FENCED if is_fenced else getattr(error, "errno", None)
        return failures.failure(self.servers, code, str(error))


def _settings(properties: Mapping[str, str], tokens: Tokens | None) -> dict[str, Any]:
    settings: dict[str, Any] = {"ssl_context": _tls(properties)}
    if tokens:
        settings["sasl_oauth_token_provider"] = _TokenProvider(tokens)
    elif properties.get("sasl.mechanism", "PLAIN") not in _MECHANISMS:
        raise _unsupported("sasl.mechanism has a value that")
    for name, value in properties.items():
        if name in _TEXTS or name in _NUMBERS:
            settings[_RENAMED.get(name, name.replace(".", "_"))] = int(value) if name in _NUMBERS else value
        elif name == "compression.type":
            settings["compression_type"] = None if value == "none" else value
        elif name not in _TLS:
            raise _unsupported(name)
    return settings


def _unsupported(what: str) -> SettingError:
    return SettingError(
        f"the client property {what} is not supported by kafka-python; check it, or install the extra "
        '`fast` (pip install ".[fast]") and use --client confluent'
    )


def _tls(properties: Mapping[str, str]) -> ssl.SSLContext | None:
    """Built here so that a bad file is named at once, instead of timing out as a connection."""
    get = properties.get
    if "SSL" not in get("security.protocol", ""):
        return None
    path = get("ssl.ca.location")
    try:
        context = ssl.create_default_context(cafile=path)
        if path := get("ssl.certificate.location"):
            context.load_cert_chain(path, get("ssl.key.location"), get("ssl.key.password", ""))
    except OSError as error:
        raise SettingError(
            f"cannot load the PEM file {path} ({error.strerror}); check it, its key and its password"
        ) from None
    context.check_hostname = get("ssl.endpoint.identification.algorithm") != "none"
    return context


def _granted(found: Mapping[str, Any]) -> frozenset[str] | None:
    operations = found.get("authorized_operations")
    return None if operations is None else frozenset(operations)


def _with_topic(topic: str, offsets: Mapping[int, Offset]) -> dict[Any, Any]:
    """confluent-kafka ends metadata with a NUL, and reads past its end if there is none."""
    return {
        TopicPartition(topic, number): OffsetAndMetadata(at.offset, f"{at.metadata}\0")
        for number, at in offsets.items()
    }


class Admin:
    def __init__(self, clients: Clients) -> None:
        self._servers, self._translated = clients.servers, clients.translated
        self._admin = clients.open(kafka.KafkaAdminClient)

    def topic(self, name: str) -> Topic | None:
        with self._translated():
            [found] = self._admin.describe_topics([name])
            if (error := errors.for_code(found["error_code"])) is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error(name)
        partitions = found["partitions"]
        replicas = min(len(partition["replica_nodes"]) for partition in partitions)
        return Topic(name, str(found.get("topic_id")), len(partitions), replicas, _granted(found))

    def topic_settings(self, name: str) -> dict[str, str]:
        with self._translated():
            answer = self._admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
            if not (found := answer["topic"][name]):  # the client drops the error code
                raise errors.UnknownTopicOrPartitionError(name)
        return {setting: entry["value"] for setting, entry in found.items()}

    def create_topic(self, name: str, partitions: int, replicas: int, wanted: Mapping[str, str]) -> None:
        topic = {"num_partitions": partitions, "replication_factor": replicas, "configs": dict(wanted)}
        with self._translated():
            self._admin.create_topics({name: topic})

    def grow_topic(self, name: str, partitions: int) -> None:
        with self._translated():
            self._admin.create_partitions({name: partitions})

    def offsets(self, topic: str, partitions: Collection[int], place: Place) -> dict[int, int]:
        wanted = place if isinstance(place, int) else _PLACES[place]
        with self._translated():
            found = self._admin.list_partition_offsets(
                {TopicPartition(topic, number): wanted for number in partitions},
                "read_uncommitted" if place == "written" else "read_committed",
            )
        return {where.partition: at.offset for where, at in found.items()}

    def group(self, name: str, topic: str) -> GroupState:
        with self._translated():
            found = self._admin.describe_groups([name])[name]
        if (error := found["error"]) and "GroupIdNotFound" not in error:
            code = re.search(r"Error (\d+)", error)  # the client keeps only the error's text
            raise failures.failure(self._servers, int(code[1]) if code else None, error)
        members = [
            GroupMember(member["member_id"], member["client_id"], _topics_of(member["member_metadata"]))
            for member in found["members"]
        ]
        return GroupState(members, _granted(found))

    def committed_topics(self, group: str, topic: str) -> set[str]:
        with self._translated():
            return {where.topic for where in self._admin.list_group_offsets(group)[group]}

    def committed(self, group: str, topic: str, partitions: Collection[int]) -> dict[int, Offset]:
        with self._translated():
            found = self._admin.list_group_offsets(group)[group]
        return {
            where.partition: Offset(at.offset, at.metadata or "")
            for where, at in found.items()
            if where.topic == topic and where.partition in partitions
        }

    def commit(self, group: str, topic: str, offsets: Mapping[int, Offset]) -> None:
        with self._translated():
            for error in self._admin.alter_group_offsets(group, _with_topic(topic, offsets)).values():
                if error is not errors.NoError:
                    raise error(group)

    def close(self) -> None:
        with self._translated():
            self._admin.close()


def _topics_of(subscription: object) -> frozenset[str]:
    return frozenset(subscription["topics"] if isinstance(subscription, dict) else ())


class Reader:
    def __init__(self, clients: Clients, topic: str, wait_ms: int, isolation: str = "read_committed") -> None:
        self._clients, self._topic = clients, topic
        self._positions: dict[Any, int] = {}
        self._consumer = clients.open(
            kafka.KafkaConsumer,
            isolation_level=isolation,
            fetch_max_wait_ms=wait_ms,
            max_partition_fetch_bytes=4 << 20,
            fetch_max_bytes=8 << 20,  # with one fetch in flight per broker, this bounds the backlog in memory
        )

    def read_from(self, partition: int, offset: int) -> None:
        self._positions[where := TopicPartition(self._topic, partition)] = offset
        self._consumer.assign(list(self._positions))
        self._consumer.seek(where, offset)

    def stop(self, partition: int) -> None:
        del self._positions[TopicPartition(self._topic, partition)]
        if self._positions:
            self._consumer.assign(list(self._positions))
        else:
            self._consumer.unsubscribe()

    def poll(self, most: int, seconds: float) -> dict[int, Messages]:
        if not self._positions:
            time.sleep(seconds)
            return {}
        with self._clients.translated():
            try:
                polled = self._consumer.poll(int(1000 * seconds), most)
            except OverLimit:
                raise failures.UnpackingLimit(self._topic, self._clients.unpacked_bytes) from None
            except RuntimeError as error:
                if len(self._positions) > 1:  # only a compacted topic does this, and those are read singly
                    raise failures.Retriable(f"cannot read {self._topic}: {error}") from error
                polled = self._skip_empty_marker()
            moved = {
                where: Messages.of(found, found[-1].offset + 1) for where, found in polled.items() if found
            }
            moved = moved or self._moved_past_markers()
        self._positions |= {where: messages.end for where, messages in moved.items()}
        return {where.partition: messages for where, messages in moved.items()}

    def _moved_past_markers(self) -> dict[Any, Messages]:
        """Asking for one position costs a look at every partition, so those with lag take turns."""
        behind = (at for at, known in self._positions.items() if self._consumer.highwater(at) != known)
        moved = {}
        for where in list(islice(behind, POSITIONS_PER_POLL)):
            self._positions[where] = known = self._positions.pop(where)
            if (position := self._consumer.position(where, 0) or known) > known:
                moved[where] = Messages(position)
        return moved

    def _skip_empty_marker(self) -> dict[Any, Any]:
        """Compaction leaves empty transaction markers, on which a read_committed poll raises.

        No committed message lies between our position and that marker, so it is safe to skip to the next
        message of any kind, which a read_uncommitted consumer finds without raising.
        """
        [(where, position)] = self._positions.items()
        uncommitted = Reader(self._clients, self._topic, 0, "read_uncommitted")
        try:
            uncommitted.read_from(where.partition, position + 1)
            found = uncommitted.poll(1, 1).get(where.partition, Messages(position + 1))
        finally:
            uncommitted.close()
        self._consumer.seek(where, found.offsets[0] if found else found.end)
        return {}

    def close(self) -> None:
        with self._clients.translated():
            self._consumer.close(autocommit=False, timeout_ms=LEAVE_MS)


class Membership(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, clients: Clients, group: str, topic: str) -> None:
        self._translated = clients.translated
        self._assignment: Assignment | None = None
        self._consumer = clients.open(
            kafka.KafkaConsumer,
            group_id=group,
            session_timeout_ms=interface.SESSION_MS,
            heartbeat_interval_ms=interface.HEARTBEAT_MS,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
        )
        self._consumer.subscribe([topic], listener=self)
        with self._translated():  # without the topic's metadata, a leader would assign no partition at first
            self._consumer.partitions_for_topic(topic)

    def on_partitions_revoked(self, revoked: set[Any]) -> None:
        self._assignment = None

    def on_partitions_assigned(self, assigned: set[Any]) -> None:
        """This runs on the client's I/O thread, where anything slow would hold up the heartbeats."""
        self._consumer.pause(*assigned)
        for where in assigned:
            self._consumer.seek(where, 0)  # a partition without a position makes a poll raise
        group_metadata = self._consumer.group_metadata()
        self._assignment = Assignment(
            frozenset(where.partition for where in assigned), group_metadata.member_id, group_metadata
        )

    def poll(self) -> Assignment | None:
        deadline = time.monotonic() + JOIN_SECONDS
        with self._translated():
            self._consumer.poll(0)
            while not self._joined and time.monotonic() < deadline:
                self._consumer.poll(100)
        return self._assignment if self._joined else None

    @property
    def _joined(self) -> bool:
        return self._assignment is not None and self._consumer.group_metadata().state == MemberState.STABLE

    def close(self) -> None:
        with self._translated():
            self._consumer.close(autocommit=False, timeout_ms=LEAVE_MS)


class Producer:
    def __init__(self, clients: Clients, largest_message: int, transactional_id: str | None) -> None:
        self._translated = clients.translated
        self._receipts: list[Any] = []
        self._tracked: dict[int, Any] = {}
        self._producer = clients.open(
            kafka.KafkaProducer,
            transactional_id=transactional_id,
            transaction_timeout_ms=interface.TRANSACTION_SECONDS * 1000,
            max_request_size=max(largest_message, 1 << 20),
            batch_size=min(largest_message, 1 << 20) // 2,
            compression_type="lz4",  # costs less than it saves the reader, which receives 4 kB at a time
            linger_ms=1000 if transactional_id else 10,  # a commit flushes
            max_block_ms=interface.REQUEST_SECONDS * 1000,
            retry_backoff_ms=5,  # slept whenever a transaction follows closely on the last
        )
        if transactional_id:
            try:
                with self._translated():
                    self._producer.init_transactions()
            except failures.KafkaFailure:
                self.close()
                raise

    def send(self, topic: str, partition: int, messages: Sequence[Message], track: bool = False) -> None:
        send, now = self._producer.send, int(time.time() * 1000)
        with self._translated():
            self._receipts += [
                send(topic, value, key, headers, partition, now) for key, value, headers in messages
            ]
        if track:
            self._tracked[partition] = self._receipts[-1]

    def flush(self, seconds: float) -> dict[int, int]:
        """The client can report success for a commit whose messages were refused, so look at each."""
        with self._translated():
            deadline = time.monotonic() + seconds
            while True:
                with suppress(errors.UnknownError):  # it has split a batch that was too large
                    self._producer.flush(max(0.001, deadline - time.monotonic()))
                    break
            for receipt in self._receipts:
                if not receipt.succeeded():
                    receipt.get(max(0.001, deadline - time.monotonic()))
        offsets = {partition: receipt.value.offset for partition, receipt in self._tracked.items()}
        self._receipts, self._tracked = [], {}
        return offsets

    def begin(self) -> None:
        with self._translated():
            self._producer.begin_transaction()

    def commit(
        self, group: str, topic: str, offsets: Mapping[int, Offset], group_metadata: object | None
    ) -> None:
        with self._translated():
            self._producer.send_offsets_to_transaction(_with_topic(topic, offsets), group_metadata or group)
            self._producer.commit_transaction()

    def close(self) -> None:
        with self._translated():
            self._producer.close(CLOSE_SECONDS)
