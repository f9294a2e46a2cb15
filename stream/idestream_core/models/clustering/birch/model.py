"""Incremental BIRCH: a CF-tree that fades, and clusters of its leaves with lasting ids."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import Meta

from idestream_core.arrays import Floats, Ints
from idestream_core.data.state import State
from idestream_core.models.base import Parameters, Setup
from idestream_core.models.clustering.base import Assignments
from idestream_core.models.clustering.birch.leaves import Leaves
from idestream_core.models.clustering.ide import loop
from idestream_core.models.clustering.ide.assigning import components_of
from idestream_core.models.clustering.ide.model import IDEModel, IDEParameters
from idestream_core.models.clustering.ide.window import Sample
from idestream_core.models.snapshot import Snapshot

WINDOW = 1024  # records kept for the searches between two reviews
MOST_CLUSTERS = 128  # live and dormant; the default leaves can show no more
FOR_EVER = 1e18


class BirchParameters(Parameters, frozen=True):
    """`max_leaves` bounds the tree. `n_clusters` fixes k, which the search otherwise finds.

    A record's weight halves every `half_life` records; 0 switches fading off. With `trim`, records far
    from every cluster do not shape any.
    """

    max_leaves: Annotated[int, Meta(ge=8, le=1_000_000)] = 1000
    n_clusters: Annotated[int, Meta(ge=1, le=256)] | None = None
    half_life: Annotated[float, Meta(ge=0, le=1e18)] = 2000.0
    trim: bool = True

    def __post_init__(self) -> None:
        if 0 < self.half_life < 500:
            raise ValueError("half_life is 0 (no fading) or at least 500 records")
        if (self.n_clusters or 1) > self.max_leaves // 2:
            raise ValueError("max_leaves must be at least twice n_clusters")


class BirchModel(IDEModel):
    """IDE-Stream's summaries, search and schedule. Its reviews look at the leaves in place of a window."""

    name = "birch"
    parameter_type: ClassVar[type[Parameters]] = BirchParameters

    def __init__(self, parameters: BirchParameters, setup: Setup) -> None:
        fade = parameters.half_life or FOR_EVER
        super().__init__(
            IDEParameters(fade=fade, max_clusters=MOST_CLUSTERS, n_clusters=parameters.n_clusters), setup
        )
        self.parameters = parameters
        if not parameters.trim:
            self.tuning = self.tuning._replace(trim=FOR_EVER, faint=FOR_EVER)
        self._leaves = Leaves(max(setup.numbers, 1), parameters.max_leaves, parameters.half_life, setup.scale)

    @property
    def window_size(self) -> int:
        """Leaves hold no categories, so with any the window serves the reviews too."""
        return super().window_size if self.setup.categories else WINDOW

    def _run(
        self, memory: loop.Memory, x: Floats, rows: Ints, start: int, learnt: int, stop: int, out: Assignments
    ) -> int:
        done = loop.run(memory, x, rows, start, learnt, stop, out)
        if start < learnt:
            self._insert(x, start, done or learnt)
        return done

    def _open(self) -> None:
        self._open_tree(self.opening)
        super()._open()

    def _open_tree(self, x: Floats) -> None:
        if self.setup.numbers:
            self._leaves.open(x[:, : self.setup.numbers].copy())

    def _insert(self, x: Floats, start: int, stop: int) -> None:
        if not self.setup.categories:
            self._leaves.insert(x, start, stop)
        elif self.setup.numbers:
            self._leaves.insert(x[start:stop, : self.setup.numbers].copy(), 0, stop - start)

    def _sample(self, memory: loop.Memory, due: int) -> Sample:
        sample = super()._sample(memory, due)
        if not due & loop.REVIEW or self.setup.categories or self._leaves.count("seen") <= WINDOW:
            return sample
        values = self._leaves.draw(super().window_size, self.rng)
        return Sample(
            values, *components_of(memory.mixture, values, self.tuning.misfit), np.empty(0, np.int64)
        )

    def leaves(self) -> tuple[Floats, Floats, Floats]:
        """The leaves' weights, and their means and variances in the user's units."""
        return self._leaves.summaries()

    def continue_from(self, earlier: Self) -> None:
        """A tree over other numbers, or with too many leaves, starts afresh."""
        super().continue_from(earlier)
        names = [model.setup.features[: model.setup.numbers] for model in (self, earlier)]
        if names[0] == names[1] and len(earlier._leaves) < self.parameters.max_leaves:
            self._leaves.set_state(earlier._leaves.get_state())
            self._leaves.configure(self.parameters.half_life, self.setup.scale)
        elif self.memory is not None:
            readings = self.memory.window.readings
            self._open_tree(readings[~np.isnan(readings).all(axis=1)])

    def snapshot(self) -> Snapshot:
        shared = super().snapshot()
        counters = shared.counters | {"rebuilds": float(self._leaves.count("rebuilds"))}
        return replace(shared, gauges=shared.gauges | {"leaves": float(len(self._leaves))}, counters=counters)

    def get_state(self) -> State:
        return super().get_state() | self._leaves.get_state()

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._leaves.set_state(state)
