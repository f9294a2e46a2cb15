"""Categories, vectors and envelopes through Kafka: a worker finds their states, and answers as `run` does."""

import base64
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext
from sklearn.metrics import adjusted_rand_score

from idestream_core.transport.encoding import encode_records
from tests.broker.messages import read_table
from tests.schema_registry import LOGIN, schema_registry

pytestmark = pytest.mark.kafka

SIZE = 1500
STATES = np.random.default_rng(0).integers(2, size=SIZE).tolist()
NOISE = np.random.default_rng(1).normal(size=(SIZE, 16)).round(3)


def heat(row):
    return round(20 + 30 * STATES[row] + float(NOISE[row, 0]), 2)


def categories(row):
    protocol, flag, service = [("tcp", "SF", "http"), ("udp", "REJ", "dns")][STATES[row]]
    return {"protocol": protocol, "flag": flag, "service": service}


def vector(row):
    return {"embedding": (NOISE[row] + 8 * STATES[row]).tolist()}


def connect(row):
    amount = {"field": "amount", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    schema = {"type": "struct", "fields": [amount | {"parameters": {"scale": "2"}}]}
    return {
        "schema": schema,
        "payload": {"amount": base64.b64encode(round(100 * heat(row)).to_bytes(2)).decode()},
    }


def change_event(row):
    source = {"pos": 7919 * row % 1000, "snapshot": "false"}
    return {"before": None, "after": {"heat": heat(row)}, "source": source, "op": "c", "ts_ms": 10**12 + row}


def measurement(row):
    return {"name": "boiler", "tags": {"host": "a"}, "fields": {"heat": heat(row)}, "timestamp": 10**9 + row}


def readings(row):
    named = [{"name": "heat", "value": heat(row)}, {"name": "flow", "value": float(NOISE[row, 1])}]
    return {"readings": named[:: 1 if row % 2 else -1]}


def assert_found_as_by_run(site, cli, tmp_path, records):
    source, out = tmp_path / "in.jsonl", tmp_path / "out.parquet"
    source.write_text("\n".join(map(json.dumps, records)))
    assert cli("run", source, "--out", out).code == 0
    due, got = pa.parquet.read_table(out), read_table(site.connection, f"{site.group}.assignments")
    for column in ("row", "cluster", "score", "outlier"):
        assert got[column].equals(due[column]), column
    assert adjusted_rand_score(STATES[500:], got["cluster"].to_pylist()[500:]) > 0.9


@pytest.mark.parametrize(
    ("shape", "format"),
    [
        *((shape, "json") for shape in (categories, vector, connect, change_event, measurement, readings)),
        *((shape, "arrow") for shape in (categories, vector, readings)),
    ],
)
def test_each_shape_across_a_restart(site, cli, tmp_path, shape, format):
    records = list(map(shape, range(SIZE)))
    for part in (records[:700], records[700:]):
        site.send(part if format == "json" else encode_records(pa.Table.from_pylist(part), "arrow"))
        site.drain()

    assert_found_as_by_run(site, cli, tmp_path, records)


def test_avro_with_the_registry_named_in_a_vendors_file(site, cli, tmp_path):
    records = [vector(row) | {"protocol": categories(row)["protocol"]} for row in range(SIZE)]
    fields = [
        {"name": "embedding", "type": {"type": "array", "items": "double"}},
        {"name": "protocol", "type": {"type": "enum", "name": "Protocol", "symbols": ["tcp", "udp"]}},
    ]
    with schema_registry() as registry:
        schemas = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": LOGIN})
        avro = AvroSerializer(schemas, json.dumps({"type": "record", "name": "R", "fields": fields}))
        site.send([avro(record, SerializationContext(site.topic, "value")) for record in records])
        properties = tmp_path / "client.properties"
        properties.write_text(f"schema.registry.url={registry.url}\nbasic.auth.user.info={LOGIN}\n")
        site.drain("--client-properties", properties)

    assert_found_as_by_run(site, cli, tmp_path, records)
