"""Fill numba's cache with all that a worker or a run of the clusterers needs."""

import pyarrow as pa

from idestream_consumers.precompile import precompile
from idestream_core.settings import Settings
from idestream_producers.readers.plain_lines import parse_plain

precompile(Settings(("ide", "birch", "som", "consensus")))
parse_plain(b"1,2\n", 1, {"a": pa.float64(), "b": pa.float64()}, ",.")
