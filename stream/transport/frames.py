"""Arrow IPC frames: many records in one message."""

from collections.abc import Iterator

import pyarrow as pa

from stream.batch import Fault
from stream.records import MAX_FIELDS, TOO_WIDE, RecordError, flatten

FRAME_RECORDS = 1000  # more would add latency and save little
FRAME_BYTES = 900_000  # under a broker's default limit of 1 MB for a message


def read_frame(data: bytes) -> pa.Table:
    try:
        table = pa.ipc.open_stream(data).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise RecordError(Fault("bad_frame", "the message is not a whole Arrow IPC stream")) from error
    table = flatten(table)
    if table.num_columns > MAX_FIELDS:
        raise RecordError(TOO_WIDE)
    return table


def write_frames(table: pa.Table, records: int = FRAME_RECORDS) -> Iterator[bytes]:
    """The table as frames that a broker accepts, unless a single record is too large."""
    for start in range(0, table.num_rows, records):
        part = table.slice(start, records)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, part.schema) as writer:
            writer.write_table(part)
        if sink.tell() > FRAME_BYTES and part.num_rows > 1:
            yield from write_frames(part, max(1, part.num_rows * FRAME_BYTES * 9 // (sink.tell() * 10)))
        else:
            yield sink.getvalue().to_pybytes()
