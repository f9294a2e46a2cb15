"""Places in arrays for keys that never end, such as devices and cluster ids."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

    from idestream_core.arrays import Floats, Ints

Key = TypeVar("Key")
SPARE = 8  # one slot in so many is freed at once, since that takes a sort


class Given(NamedTuple):
    slots: Ints  # of each key
    new: Ints  # index of each key that had none
    freed: Ints  # slots taken from other keys; the owner must clear them before it fills the new ones


class Slots(Generic[Key]):
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.of: dict[Key, int] = {}
        self.keys: list[Key] = []  # by slot; that of a free slot is out of date
        self.dropped = 0
        self._free: list[int] = []

    def give(self, keys: Sequence[Key], worth: Callable[[], Floats]) -> Given:
        """Slots for these distinct keys. When room runs out, other keys of the least `worth` make way.

        The worthiest never do, so very many keys at once exceed the capacity until the next call.
        """
        slots = np.array([self.of.get(key, -1) for key in keys], np.int64)
        new, freed = np.flatnonzero(slots < 0), slots[:0]
        if (excess := len(self.of) + len(new) - self.capacity) > 0:
            others = np.setdiff1d(np.array(list(self.of.values()), np.int64), slots)
            spare = self.capacity // SPARE
            count = min(excess + spare, max(len(others) - spare, 0))
            freed = others[np.argsort(worth()[others], kind="stable")[:count]]
            self.free(freed)
        for at in new.tolist():
            slot = self._free.pop() if self._free else len(self.keys)
            self.keys[slot : slot + 1] = [keys[at]]
            slots[at] = self.of[keys[at]] = slot
        return Given(slots, new, freed)

    def free(self, slots: Ints) -> None:
        for slot in slots.tolist():
            del self.of[self.keys[slot]]
            self._free.append(slot)
        self.dropped += len(slots)


def padded(array: NDArray[Any], size: int, axis: int = 0) -> NDArray[Any]:
    """The array with zeros added, so that it has at least this size along the axis."""
    if array.shape[axis] >= size:
        return array
    shape = list(array.shape)
    shape[axis] = size - shape[axis]
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis)
