"""Queue many messages at once, for which kafka-python has no call."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

from kafka import KafkaProducer, TopicPartition

from idestream_core.transport.wire import Headers

Message = tuple[bytes | None, bytes | None, Headers]  # key, value, headers
SMALL_BYTES = 10_000  # of a value. Beside a larger one the checks cost nothing, and its size needs one.


def send_all(
    producer: KafkaProducer, topic: str, partitions: Iterable[int], messages: Iterable[Message]
) -> list[Any]:
    """Send each message to its partition, and return the receipts, which the caller must check.

    Half of `send`'s time goes on checking the topic and adding the partition to the transaction. So a
    partition's first message takes that way, and the rest go straight to the queue in which `send` ends.
    """
    queue, wake = producer._accumulator.append, producer._sender.wakeup
    timestamp, now = int(time.time() * 1000), time.monotonic()
    checked: dict[int, TopicPartition] = {}
    receipts = []
    for (key, value, headers), partition in zip(messages, partitions, strict=False):
        if partition in checked and value and len(value) <= SMALL_BYTES:
            receipt, _, began_batch, _ = queue(checked[partition], timestamp, key, value, headers, now)
            if began_batch:
                wake()
        else:
            receipt = producer.send(topic, value, key, headers, partition, timestamp)
            if not receipt.failed():
                checked[partition] = TopicPartition(topic, partition)
        receipts.append(receipt)
    return receipts
