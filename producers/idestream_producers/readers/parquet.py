"""Parquet files, a row group at a time."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from idestream_core.data.batch import Batch
from idestream_core.data.records import flatten, with_readings
from idestream_producers.readers.content import BLOCK_BYTES, check_width
from idestream_producers.readers.header import distinct_names

CELL_BYTES = 8  # a number once decoded, however well it was packed


def read_parquet(file: IO[bytes], name: str) -> Iterator[Batch]:
    """A record's position is its number, from 1."""
    parquet = ParquetFile(file, buffer_size=BLOCK_BYTES >> 4, pre_buffer=False)
    check_width(parquet.metadata.num_columns, name)
    empty = pa.Table.from_batches([], parquet.schema_arrow)
    is_tidy = _tidied(empty).schema.names == empty.schema.names
    done = 0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        row_bytes = max(group.total_byte_size // max(group.num_rows, 1), CELL_BYTES * group.num_columns, 1)
        for part in parquet.iter_batches(max(1, BLOCK_BYTES // row_bytes), [index], use_threads=False):
            positions = np.arange(done + 1, done + 1 + part.num_rows)
            table = pa.Table.from_batches([part])
            yield from with_readings(
                Batch(part.num_rows, table if is_tidy else _tidied(table), positions=positions)
            )
            done += part.num_rows


def _tidied(table: pa.Table) -> pa.Table:
    # pandas stores an unnamed index under such a name, and does not show it as a column either.
    row_numbers = [name for name in table.schema.names if name.startswith("__index_level_")]
    table = flatten(table.drop_columns(row_numbers))
    return table.rename_columns(distinct_names(table.schema.names))
