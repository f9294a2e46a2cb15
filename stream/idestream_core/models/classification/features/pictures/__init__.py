"""From the bytes of a picture to its embedding."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_core.arrays import Singles
from idestream_core.data.batch import Fault
from idestream_core.extras import needs_extra
from idestream_core.models.base import Encoded
from idestream_core.models.classification.features.files import encode_files

with needs_extra("images"):
    from idestream_core.models.classification.features.pictures.decoding import Pixels, decode

if TYPE_CHECKING:
    import pyarrow as pa

    from idestream_core.models.classification.features.pictures.network import Network

NETWORK_BATCH = 8  # pictures; enough to share the cost of reading the weights


class Picture(NamedTuple):
    name: str
    embedding: Singles  # of unit length


class Thumbnail:
    """The picture's own pixels at 8 by 8, for use with no network. It sees colour and layout only."""

    side = 8
    crop = 1.0

    def __call__(self, pictures: Pixels) -> Singles:
        return pictures.reshape(len(pictures), -1).astype(np.float32) - 127.5


class PictureEncoder:
    passed: tuple[str, ...] = ("name",)

    def __init__(self, network: str) -> None:
        self.embed = Thumbnail() if network == "thumbnail" else _network(network)

    def encode(self, table: pa.Table) -> Encoded:
        values = np.empty(table.num_rows, object)
        faults: dict[int, Fault] = {}
        for start in range(0, table.num_rows, NETWORK_BATCH):
            decoded = encode_files(table.slice(start, NETWORK_BATCH), "image", self._decode)
            faults |= {start + index: fault for index, fault in decoded.faults.items()}
            usable = {start + index: value for index, value in enumerate(decoded.values) if value}
            if not usable:
                continue
            names, pixels = zip(*usable.values(), strict=True)
            for index, name, raw in zip(usable, names, self.embed(np.array(pixels)), strict=True):
                evened = np.sign(raw) * np.sqrt(np.abs(raw))  # or a few strong activations drown the rest
                length = np.sqrt(np.square(evened).sum())
                if 0 < length < np.inf:
                    values[index] = Picture(name, evened / length)
                else:
                    faults[index] = Fault("no_embedding", "the network gave only zeros, or infinities")
        return Encoded(values, faults)

    def _decode(self, data: bytes, name: str) -> tuple[str, Pixels] | Fault:
        pixels = decode(data, self.embed.side, self.embed.crop)
        return pixels if isinstance(pixels, Fault) else (name, pixels)


def _network(name: str) -> Network:
    # PyTorch's GPU compiler is not used. If it is loaded, it prints pages about its own leaks at exit.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    with needs_extra("images"):
        from idestream_core.models.classification.features.pictures.network import Network
    return Network(name)
