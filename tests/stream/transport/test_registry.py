"""Messages written by Confluent's own serializers."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.wrappers_pb2 import DoubleValue

from idestream_core.errors import SettingError, UserError
from idestream_core.transport.decoding import Decoder, UnsupportedFormat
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
    return Decoder(SchemaRegistry(server.url, LOGIN))


@pytest.fixture
def sent(client):
    return written(AvroSerializer(client, avro(a="double", b=["null", "double"])), RECORDS)


def written(serializer, records):
    sent = messages([None] * len(records))
    for message, record in zip(sent, records, strict=True):
        message.value = serializer(record, SerializationContext("t", MessageField.VALUE, message.headers))
    return sent


def through(decoder, sent, **settings):
    return run(sent, form=lambda part: [decoded.batch for decoded in decoder.decode(part)], **settings)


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
    sent[1::2] = written(newer, [record | {"note": "hi"} for record in RECORDS[1::2]])
    assert through(decoder, sent).outputs == run(RECORDS).outputs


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
    sent[1].value = sent[1].value[:-3]
    sent[2].value += b"\0"
    sent[3].value = b"\0\0\0\1\0junk"
    assert through(decoder, sent).rejects == [(1, "bad_avro"), (2, "bad_avro"), (3, "unknown_schema")]


def test_a_record_nested_without_end_is_a_reject(client, decoder):
    [first] = written(AvroSerializer(client, avro("Link", next=["null", "Link"])), [{"next": None}])
    chains = [first.value[:5] + b"\2" * depth + b"\0" for depth in (1990, 900_000)]
    assert through(decoder, messages(chains)).rejects == [(0, "too_deep"), (1, "too_large")]


def test_an_outage_rejects_nothing_and_the_same_messages_are_read_after_it(server, decoder, sent):
    server.down = True
    with pytest.raises(RegistryUnavailable, match="HTTP 503"):
        decoder.decode([*messages([b"{}"]), *sent])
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


def test_protobuf_is_refused_by_name(client, decoder):
    with pytest.raises(UnsupportedFormat, match="Protobuf is not read"):
        decoder.decode(written(ProtobufSerializer(DoubleValue, client), [DoubleValue(value=1)]))


def test_without_a_registry_framed_json_is_read_and_avro_asks_for_one(client, sent):
    assert "--schema-registry" in through(Decoder(), sent).failing
    assert through(Decoder(), written(JSONSerializer('{"title": "R"}', client), RECORDS)).rejects == []
