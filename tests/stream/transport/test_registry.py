"""Messages written by Confluent's own serializers."""

import base64
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.type.date_pb2 import Date
from google.type.datetime_pb2 import DateTime
from google.type.latlng_pb2 import LatLng
from google.type.money_pb2 import Money
from google.type.timeofday_pb2 import TimeOfDay

from idestream_core.errors import SettingError, UserError
from idestream_core.transport.decoding import Decoder
from idestream_core.transport.registry import RegistryUnavailable, SchemaRegistry
from tests.feeding import blobs, messages, run
from tests.schema_registry import LOGIN, schema_registry

RECORDS = blobs(200)


def avro(name="Reading", **fields):
    return json.dumps(
        {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}
    )


@pytest.fixture
def server():
    with schema_registry() as running:
        yield running


@pytest.fixture
def client(server):
    return confluent.SchemaRegistryClient({"url": server.url, "basic.auth.user.info": LOGIN})


@pytest.fixture
def decoder(server):
    return Decoder(SchemaRegistry(server.url, LOGIN, "t"))


@pytest.fixture
def sent(client):
    return written(AvroSerializer(client, avro(a="double", b=["null", "double"])), RECORDS)


def written(serializer, records):
    sent = messages([None] * len(records))
    for at, record in enumerate(records):
        sent.values[at] = serializer(record, SerializationContext("t", MessageField.VALUE, sent.headers[at]))
    return sent


def through(decoder, sent, **settings):
    def form(places):
        return [decoded.batch for decoded in decoder.decode(sent.slice(places[0], places[-1] + 1))]

    return run(list(range(len(sent))), form=form, **settings)


@pytest.mark.parametrize(
    "place", [confluent.prefix_schema_id_serializer, confluent.header_schema_id_serializer]
)
@pytest.mark.parametrize(
    ("serializer", "schema"),
    [(AvroSerializer, avro(a="double", b="double")), (JSONSerializer, '{"title": "R"}')],
)
def test_framed_records_give_the_outputs_of_plain_json(server, client, decoder, serializer, schema, place):
    writer = serializer(
        schema_registry_client=client, schema_str=schema, conf={"schema.id.serializer": place}
    )
    assert through(decoder, written(writer, RECORDS)).outputs == run(RECORDS).outputs
    assert server.reads == 1


def test_versions_of_a_schema_may_alternate(client, decoder, sent):
    newer = AvroSerializer(client, avro(b="double", note="string", a="double"))
    sent.values[1::2] = written(newer, [record | {"note": "hi"} for record in RECORDS[1::2]]).values
    assert through(decoder, sent, ignore=("note",)).outputs == run(RECORDS).outputs


def test_references_nesting_and_logical_types_are_read(client, decoder):
    client.register_schema("a/place", confluent.Schema(avro("Place", x="float"), "AVRO"))
    text = avro(
        place="Place",
        at={"type": "long", "logicalType": "timestamp-millis"},
        price={"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
    )
    schema = confluent.Schema(text, "AVRO", [confluent.SchemaReference("Place", "a/place", 1)])
    record = {"place": {"x": 1.5}, "at": datetime(2024, 1, 2, tzinfo=UTC), "price": Decimal("9.99")}
    result = through(decoder, written(AvroSerializer(client, schema), [record] * 70), time=("at",))
    assert (result.features, result.outputs[0]["time"]) == (("place.x", "price"), "2024-01-02T00:00:00Z")


def test_damaged_and_falsely_framed_messages_are_rejects(decoder, sent):
    sent.values[1] = sent.values[1][:-3]
    sent.values[2] += b"\0"
    sent.values[3] = b"\0\0\0\1\0junk"
    assert through(decoder, sent).rejects == [(1, "bad_avro"), (2, "bad_avro"), (3, "unknown_schema")]


def test_a_record_nested_without_end_is_a_reject(client, decoder):
    [first] = written(AvroSerializer(client, avro("Link", next=["null", "Link"])), [{"next": None}]).values
    chains = [first[:5] + b"\2" * depth + b"\0" for depth in (1990, 900_000)]
    assert through(decoder, messages(chains)).rejects == [(0, "too_deep"), (1, "too_large")]


def test_an_outage_rejects_nothing_and_the_same_messages_are_read_after_it(server, decoder, sent):
    server.down = True
    with pytest.raises(RegistryUnavailable, match="HTTP 503"):
        decoder.decode(messages([b"{}", *sent.values]))
    server.down = False
    assert len(through(decoder, sent).outputs) == len(RECORDS)


def test_a_wrong_address_rejects_nothing(server, sent):
    with schema_registry() as gone:
        pass
    for url in (gone.url, f"{server.url}/wrong"):
        with pytest.raises(RegistryUnavailable, match=url):
            Decoder(SchemaRegistry(url, LOGIN)).decode(sent)


def test_a_refused_login_stops_the_run_without_showing_it(server, sent):
    with pytest.raises(UserError, match="refuses the login") as refusal:
        Decoder(SchemaRegistry(server.url.replace("//", "//reader:wr0ng@"))).decode(sent)
    assert "wr0ng" not in str(refusal.value)
    assert list(Decoder(SchemaRegistry(server.url.replace("//", f"//{LOGIN}@"))).decode(sent))


def test_an_address_must_be_http():
    with pytest.raises(SettingError, match="must be one address"):
        SchemaRegistry("registry:8081")


def framed(server, schema, records, writer_schema=None, **entry):
    """Messages of a schema that is put straight into the registry, which checks less than serializers do."""
    server.schemas.append({"id": 7, "guid": "", "subject": "t-value", "version": 1, "schema": schema} | entry)
    values = []
    for record in records:
        fastavro.schemaless_writer(sink := io.BytesIO(), json.loads(writer_schema or schema), record)
        values.append(b"\0\0\0\0\7" + sink.getvalue())
    return messages(values)


def table_of(decoder, sent):
    [decoded] = decoder.decode(sent)
    assert not decoded.batch.faults
    return decoded.batch.table.to_pylist()


@pytest.mark.parametrize("count", [1, 50], ids=["one by one", "scanned"])
def test_what_reading_does_not_need_refuses_no_avro_schema_or_record(server, decoder, count):
    fields = [
        {"name": "a", "type": ["null", "double"], "default": "none"},
        {"name": "b", "type": "int", "default": None, "aliases": "old"},
        {"name": "until", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 1, "scale": 2}},
    ]
    plain = avro(a=["null", "double"], b="int", until="long", id="string", price="bytes")
    record = {"a": 1.5, "b": 2, "until": 2**63 - 1, "id": "not one", "price": (12345).to_bytes(2)}
    sent = framed(
        server, json.dumps({"type": "record", "name": "R", "fields": fields}), [record] * count, plain
    )

    assert table_of(decoder, sent) == [record | {"until": None, "price": "123.45"}] * count


def test_the_subject_chooses_among_contexts_that_use_one_id(server, decoder):
    framed(server, avro(other="string"), [], subject="other-value")
    sent = framed(server, avro(a="long"), [{"a": 3}], subject=":.plant:t-value")
    assert table_of(decoder, sent) == [{"a": 3}]


def test_a_subject_that_is_named_after_its_record_is_found_too(server, decoder):
    assert table_of(decoder, framed(server, avro(a="long"), [{"a": 3}], subject="Reading")) == [{"a": 3}]


PROTO = """
name: "plant.proto" package: "plant" syntax: "proto3"
dependency: ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
enum_type { name: "Mode" value { name: "IDLE" number: 0 } value { name: "BUSY" number: 1 } }
message_type { name: "Other" }
message_type {
  name: "Reading"
  nested_type { name: "Place" field { name: "x" number: 1 type: TYPE_FLOAT } }
  field { name: "heat" number: 1 type: TYPE_DOUBLE }
  field { name: "mode" number: 2 type: TYPE_ENUM type_name: ".plant.Mode" }
  field { name: "place" number: 3 type: TYPE_MESSAGE type_name: ".plant.Reading.Place" }
  field { name: "wave" number: 4 type: TYPE_DOUBLE label: LABEL_REPEATED }
  field { name: "at" number: 5 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "load" number: 6 type: TYPE_MESSAGE type_name: ".google.protobuf.DoubleValue" }
}
"""


@pytest.mark.parametrize(
    "place", [confluent.prefix_schema_id_serializer, confluent.header_schema_id_serializer]
)
def test_protobuf_is_read_with_its_zeros_enums_times_and_nesting(client, decoder, place):
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(text_format.Parse(PROTO, FileDescriptorProto()).SerializeToString())
    reading = message_factory.GetMessageClass(pool.FindMessageTypeByName("plant.Reading"))
    full = reading(heat=1.5, mode=1, place={"x": 2}, wave=[1, 2], at={"seconds": 60}, load={"value": 0})
    bare = reading(place={}, wave=[0, 0], at={"seconds": 2**60})
    sent = written(ProtobufSerializer(reading, client, {"schema.id.serializer": place}), [full, bare])

    assert table_of(decoder, sent) == [
        {"heat": 1.5, "mode": "BUSY", "place.x": 2, "wave": [1, 2], "at": "1970-01-01T00:01:00Z", "load": 0},
        {"heat": 0, "mode": "IDLE", "place.x": 0, "wave": [0, 0], "at": None, "load": None},
    ]
    sent.values[0] = sent.values[0][:-3]
    assert next(decoder.decode(sent)).batch.faults[0].reason == "bad_protobuf"


def test_protobuf_may_import_what_the_registry_has_built_in(server, decoder):
    file = """syntax: "proto3"
    dependency: ["confluent/meta.proto", "confluent/type/decimal.proto", "google/rpc/status.proto"]
    message_type { name: "Sale"
      field { name: "price" number: 1 type: TYPE_MESSAGE type_name: ".confluent.type.Decimal" }
      field { name: "status" number: 2 type: TYPE_MESSAGE type_name: ".google.rpc.Status" } }"""
    text = base64.b64encode(text_format.Parse(file, FileDescriptorProto()).SerializeToString()).decode()
    framed(server, text, [], schemaType="PROTOBUF")
    price, status = b"\x0a\x06\x0a\x02\x30\x39\x18\x02", b"\x12\x02\x08\x01"

    [record] = table_of(decoder, messages([b"\0\0\0\0\7\0" + price + status]))
    assert {name: float(value) for name, value in record.items()} == {"price": 123.45}


@pytest.mark.parametrize(
    ("value", "columns"),
    [
        (Date(year=2026, month=3, day=5), {"x": "2026-03-05"}),
        (TimeOfDay(hours=7, minutes=4, nanos=5000), {"x": "07:04:00.000005"}),
        (DateTime(year=2026, month=3, day=5, hours=7), {"x": "2026-03-05T07:00:00.000000"}),
        (
            DateTime(year=2026, month=3, day=5, utc_offset={"seconds": -12600}),
            {"x": "2026-03-05T00:00:00.000000-03:30"},
        ),
        (Money(currency_code="EUR", units=-2, nanos=-500_000_000), {"x.amount": -2.5, "x.currency": "EUR"}),
        (LatLng(latitude=1.5), {"x.latitude": 1.5, "x.longitude": 0}),
    ],
)
def test_googles_common_types_are_read(server, decoder, value, columns):
    kind, content = value.DESCRIPTOR, value.SerializeToString()
    file = FileDescriptorProto(syntax="proto3", dependency=[kind.file.name])
    field = {"name": "x", "number": 1, "type": "TYPE_MESSAGE", "type_name": f".{kind.full_name}"}
    file.message_type.add(name="Sale", field=[field])
    framed(server, base64.b64encode(file.SerializeToString()).decode(), [], schemaType="PROTOBUF")
    assert table_of(decoder, messages([b"\0\0\0\0\7\0\x0a" + bytes([len(content)]) + content])) == [columns]


def test_without_a_registry_framed_json_is_read_and_avro_asks_for_one(client, sent):
    assert "--schema-registry" in through(Decoder(), sent).failing
    assert through(Decoder(), written(JSONSerializer('{"title": "R"}', client), RECORDS)).rejects == []
