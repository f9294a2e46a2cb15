"""What a record costs on its way from message to message, in each format, without Kafka itself."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import fastavro
import pyarrow as pa

from benchmarks.frame import Table, cpu_seconds
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_core.transport.decoding import Decoder
from idestream_core.transport.encoding import encode_outputs, encode_records
from idestream_core.transport.registry import SchemaRegistry
from idestream_producers.sources import SourceOptions, open_source
from tests.feeding import messages
from tests.schema_registry import LOGIN, schema_registry

SIZE = 60_000
POLL = {"JSON": 5000, "Avro": 5000, "Arrow": 20}  # messages at a time, as a worker with a backlog gets them


def avro_values(table: pa.Table, server: Any) -> list[bytes]:
    fields = [
        {"name": name, "type": "string" if name == "label" else "double"} for name in table.column_names
    ]
    schema = {"type": "record", "name": "Connection", "fields": fields}
    server.schemas[:] = [{"id": 1, "guid": "", "subject": "kdd", "version": 1, "schema": json.dumps(schema)}]
    parsed, values = fastavro.parse_schema(schema), []
    for record in (record for batch in table.to_batches(10_000) for record in batch.to_pylist()):
        fastavro.schemaless_writer(sink := io.BytesIO(), parsed, record)
        values.append(b"\0\0\0\0\1" + sink.getvalue())
    return values


def costs(decoder: Decoder, values: list[bytes], poll: int) -> list[str]:
    sent = messages(values)

    def decode() -> list[Any]:
        return [
            each for at in range(0, len(sent), poll) for each in decoder.decode(sent.slice(at, at + poll))
        ]

    def process() -> list[Any]:
        pipeline = Pipeline(Settings())
        return [pipeline.process(each.batch) for each in decoded]

    def encode() -> None:
        for each, result in zip(decoded, results, strict=True):
            encode_outputs(each, result, {"partition": 0})

    decoded = decode()
    results = process()
    return [f"{cpu_seconds(job) / SIZE * 1e6:.2f}" for job in (decode, process, encode)]


def tables() -> Iterator[Table]:
    table = pa.concat_tables(
        batch.table for batch in open_source("kdd99", SourceOptions(limit=SIZE)).batches()
    )
    with schema_registry() as server:
        measure = partial(costs, Decoder(SchemaRegistry(server.url, LOGIN)))
        values = {
            "JSON": [message.value for message in encode_records(table, "json")],
            "Avro": avro_values(table, server),
            "Arrow": [message.value for message in encode_records(table, "arrow")],
        }
        rows = [[name, *measure(each, POLL[name])] for name, each in values.items()]
    yield Table("formats", ["Format", "Decode, µs", "Columns and IDE-Stream, µs", "Encode outputs, µs"], rows)
