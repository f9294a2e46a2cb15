"""From the bytes of a picture to its embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.batch import Fault
from stream.extras import needs_extra
from stream.features.files import encode_files
from stream.model import Encoded

with needs_extra("images"):
    from stream.features.pictures.decoding import Pixels, decode

if TYPE_CHECKING:
    import pyarrow as pa

    from stream.features.pictures.network import Network


class Picture(NamedTuple):
    name: str
    embedding: NDArray[np.float32]  # of unit length


class Thumbnail:
    """The picture's own pixels at 8 by 8, for use with no network. It sees colour and layout only."""

    side = 8
    crop = 1.0

    def __call__(self, pixels: Pixels) -> NDArray[np.float32]:
        return pixels.ravel().astype(np.float32) - 127.5


class PictureEncoder:
    passed: tuple[str, ...] = ("name",)

    def __init__(self, network: str) -> None:
        self.embed = Thumbnail() if network == "thumbnail" else _network(network)

    def encode(self, table: pa.Table) -> Encoded:
        return encode_files(table, "image", self._read)

    def _read(self, data: bytes, name: str) -> Picture | Fault:
        pixels = decode(data, self.embed.side, self.embed.crop)
        if isinstance(pixels, Fault):
            return pixels
        raw = self.embed(pixels)
        evened = np.sign(raw) * np.sqrt(np.abs(raw))  # or a few strong activations drown the rest
        length = np.sqrt(np.square(evened).sum())
        if not 0 < length < np.inf:
            return Fault("no_embedding", "the network gave zeros or infinities for the picture")
        return Picture(name, evened / length)


def _network(name: str) -> Network:
    with needs_extra("images"):
        from stream.features.pictures.network import Network
    return Network(name)
