"""`python -m benchmarks._worker_peers quix|copy ADDRESS TOPIC GROUP COUNT`: the peers of a worker."""

import gc
import sys
import tempfile


def quix(address: str, topic: str, group: str, count: int) -> None:
    """Exactly-once for the messages; the model is neither scaled nor saved, which flatters it."""
    from quixstreams import Application
    from river.cluster import KMeans

    model = KMeans(n_clusters=5, seed=0)

    def assign(record: dict[str, float]) -> dict[str, object]:
        label = record.pop("label", None)
        return {"cluster": model.learn_predict_one(record), "label": label}

    with tempfile.TemporaryDirectory() as state:
        app = Application(
            address,
            consumer_group=group,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            state_dir=state,
            loglevel="ERROR",
            producer_extra_config={"linger.ms": 100, "compression.type": "lz4"},
        )
        app.dataframe(app.topic(topic)).apply(assign).to_topic(app.topic(f"{group}.assignments"))
        app.run(count=count, collect=False)


def copy(address: str, topic: str, group: str, count: int) -> None:
    """Each message's first 100 bytes, about the size of an assignment, in transactions on confluent-kafka."""
    from confluent_kafka import Consumer, Producer, TopicPartition

    reading = {"group.id": group, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    writing = {"transactional.id": group, "linger.ms": 1000, "compression.type": "lz4"}
    consumer = Consumer({"bootstrap.servers": address, "auto.offset.reset": "earliest", **reading})
    producer, out = Producer({"bootstrap.servers": address, **writing}), f"{group}.assignments"
    consumer.subscribe([topic])
    producer.init_transactions()
    while count:
        if messages := consumer.consume(min(count, 20_000), 1):
            producer.begin_transaction()
            for message in messages:
                producer.produce(out, message.value()[:100], None, 0)
            offsets = [TopicPartition(topic, 0, messages[-1].offset() + 1)]
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()
            count -= len(messages)
    consumer.close()


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as idestream does; the default costs both peers several per cent
    peer, address, topic, group, count = sys.argv[1:]
    {"quix": quix, "copy": copy}[peer](address, topic, group, int(count))
