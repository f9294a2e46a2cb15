"""Numbers for texts that recur, such as labels and predicted classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from idestream_core.arrays import Ints
from idestream_core.data.columnar import Column, to_numpy, whole

OTHERS = "(others)"


def distinct(column: Column) -> tuple[list[Any], NDArray[np.int32]]:
    """The different values, None among them, and the index of each cell's."""
    encoded = pc.dictionary_encode(whole(column), null_encoding="encode")
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices)


class Vocabulary:
    """Numbers the first `capacity` different texts from 0. Later ones get `capacity`, and nulls -1."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.texts: list[str] = []
        self._codes: dict[str | None, int] = {None: -1}

    def encode(self, column: Column) -> Ints:
        texts, index = distinct(column)
        return self.codes(texts).take(index)

    def codes(self, texts: Iterable[str | None]) -> Ints:
        codes = []
        for text in texts:
            if text is not None and len(self.texts) < self.capacity and text not in self._codes:
                self._codes[text] = len(self.texts)
                self.texts.append(text)
            codes.append(self._codes.get(text, self.capacity))
        return np.array(codes, np.int64)

    def text(self, code: int) -> str:
        return self.texts[code] if code < len(self.texts) else OTHERS
