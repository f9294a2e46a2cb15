import math

import numpy as np
import pyarrow as pa
import pytest

from idestream_producers.readers import content, lines
from idestream_producers.readers.plain_lines import parse_plain
from tests.producers.reading import rows

TYPES = {"x": pa.float64(), "n": pa.int64(), "kind": pa.string()}
ODD = [b"", b"-", b".", b"1.", b".5", b"-0", b"+1", b"007", b"1e3", b" 1", b"NA", b"1.2.3", b"9" * 25, b"1-"]
ODD += [b'"2"', b'"', b"\xff", "é".encode(), b"1,2", b"1;2", b"\n", b"\0", b"0.1234567890123456789"]


def number(random):
    digits = "".join(random.choice(list("0123456789"), random.integers(1, 16)))
    point = random.integers(1, len(digits) + 1)
    return f"{random.choice(['', '-'])}{digits[:point]}.{digits[point:]}".rstrip(".")


def test_each_number_is_the_nearest_float():
    random = np.random.default_rng(0)
    written = ["-0.0", *(number(random) for _ in range(3_000))]
    text = "".join(f"{cell},{cell.replace('.', '')},é{cell}\n" for cell in written).encode()
    table = parse_plain(text, len(written), TYPES, ",.")
    assert table.to_pylist() == [
        {"x": float(cell), "n": int(cell.replace(".", "")), "kind": f"é{cell}"} for cell in written
    ]
    assert math.copysign(1, table["x"][0].as_py()) == -1


@pytest.mark.parametrize(("delimiter", "mark"), [(b",", b"."), (b";", b",")])
@pytest.mark.parametrize("column", range(3))
def test_a_file_reads_the_same_with_and_without_the_shortcut(tmp_path, monkeypatch, delimiter, mark, column):
    plain = [b"-12.25", b"7", b"idle"]
    cells = [[b"x", b"n", b"kind"], *[plain] * 250]
    for odd in ODD:
        cells += [[*plain[:column], odd, *plain[column + 1 :]], *[plain] * 20]
    path = tmp_path / "t.csv"
    path.write_bytes(b"".join(delimiter.join(line).replace(b".", mark) + b"\n" for line in cells))
    monkeypatch.setattr(content, "BLOCK_BYTES", 64)
    expected = rows(path)
    monkeypatch.setattr(lines, "LARGE_BLOCK", 0)
    assert rows(path) == expected
