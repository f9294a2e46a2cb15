"""Numbers for texts that recur, such as labels and predicted classes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.arrays import Ints
from idestream_core.data.columnar import from_texts, to_numpy, whole


class Vocabulary:
    """Numbers the first `capacity` different texts from 0. Later ones get `capacity`, and nulls -1."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.texts: list[str] = []

    def encode(self, column: pa.ChunkedArray) -> Ints:
        encoded = pc.dictionary_encode(whole(column), null_encoding="encode")
        distinct = encoded.dictionary
        if room := self.capacity - len(self.texts):
            new = distinct.filter(pc.invert(pc.is_in(distinct, from_texts(self.texts)))).drop_null()
            self.texts += new[:room].to_pylist()
        known = {text: code for code, text in enumerate(self.texts)} | {None: -1}
        codes = np.array([known.get(text, self.capacity) for text in distinct.to_pylist()], np.int64)
        return codes.take(to_numpy(encoded.indices))
