"""Kafka Connect's JSON, in which a schema beside the payload says how decimals and times are encoded."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache, partial
from operator import index
from typing import Any

import msgspec

Convert = Callable[[Any], Any]

_DEEPEST = 16  # a payload that is deeper is rejected anyway
_EPOCH = datetime(1970, 1, 1)
_DAY, _MOMENT, _TIME_OF_DAY = "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%fZ", "%H:%M:%S.%f"
_TIMES = {  # logical type -> nanoseconds in its unit, and how it is written
    "org.apache.kafka.connect.data.Date": (86_400 * 10**9, _DAY),
    "org.apache.kafka.connect.data.Time": (10**6, _TIME_OF_DAY),
    "org.apache.kafka.connect.data.Timestamp": (10**6, _MOMENT),
    "io.debezium.time.Date": (86_400 * 10**9, _DAY),
    "io.debezium.time.Time": (10**6, _TIME_OF_DAY),
    "io.debezium.time.MicroTime": (10**3, _TIME_OF_DAY),
    "io.debezium.time.NanoTime": (1, _TIME_OF_DAY),
    "io.debezium.time.Timestamp": (10**6, _MOMENT),
    "io.debezium.time.MicroTimestamp": (10**3, _MOMENT),
    "io.debezium.time.NanoTimestamp": (1, _MOMENT),
}


def with_schema_applied(record: dict[str, Any]) -> dict[str, Any]:
    """Connect's message with plain values, and only the name of its schema. Other records stay as they are.

    >>> day = {"field": "day", "type": "int32", "name": "org.apache.kafka.connect.data.Date"}
    >>> with_schema_applied({"schema": {"type": "struct", "fields": [day]}, "payload": {"day": 20000}})
    {'schema': {'name': None}, 'payload': {'day': '2024-10-04'}}
    """
    match record:
        case {"schema": {"type": "struct", "fields": [dict(), *_]} as schema, "payload": payload}:
            convert = _payload_converter(msgspec.json.encode(schema, enc_hook=str))
            plain = _tried(convert, payload) if convert else payload
            return record | {"schema": {"name": schema.get("name")}, "payload": plain}
    return record


@lru_cache(maxsize=64)
def _payload_converter(schema: bytes) -> Convert | None:
    return _converter(msgspec.json.decode(schema), 0)


def _converter(schema: object, depth: int) -> Convert | None:
    """None if values of this schema are plain already."""
    match schema if depth <= _DEEPEST else None:
        case {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}}:
            return lambda text: _decimal(text, scale)
        case {"name": "io.debezium.data.VariableScaleDecimal"}:
            return lambda parts: _decimal(parts["value"], parts["scale"])
        case {"name": "io.debezium.data.Json"}:  # a JSON column, or a MongoDB document
            return msgspec.json.decode
        case {"name": str(name)} if name in _TIMES:
            return partial(_time, *_TIMES[name])
        case {"type": "struct", "fields": list(fields)}:
            named = (field for field in fields if isinstance(field, dict) and "field" in field)
            found = {str(field["field"]): each for field in named if (each := _converter(field, depth + 1))}
            return partial(_struct, found) if found else None
        case {"type": "array", "items": inner} if item := _converter(inner, depth + 1):
            return lambda items: [_tried(item, each) for each in items] if type(items) is list else items
        case {"type": "map", "values": inner} if value := _converter(inner, depth + 1):
            return lambda entries: {key: _tried(value, each) for key, each in entries.items()}
    return None


def _tried(convert: Convert, value: object) -> object:
    """What is not encoded as its schema says stays as it is: a null, or a decimal that came as a number."""
    try:
        return None if value is None else convert(value)
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError):
        return value


def _struct(converters: dict[str, Convert], fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {name: _tried(each, fields[name]) for name, each in converters.items() if name in fields}


def _decimal(text: str, scale: str | int) -> float | int:
    unscaled = int.from_bytes(b64decode(text, validate=True), signed=True)
    return float(f"{unscaled}e{-int(scale)}") if int(scale) else unscaled


def _time(nanoseconds: int, form: str, count: int) -> str:
    return (_EPOCH + timedelta(microseconds=index(count) * nanoseconds // 1000)).strftime(form)
