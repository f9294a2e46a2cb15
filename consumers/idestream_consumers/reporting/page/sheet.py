"""What one sheet of the page holds: a model on a partition, or on one of its devices."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

import numpy as np

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.regimes import regimes
from idestream_consumers.reporting.history.rolling import rolling_figures
from idestream_consumers.reporting.page import charts
from idestream_consumers.reporting.page.axis import Axis

if TYPE_CHECKING:
    from collections.abc import Iterator

    from idestream_consumers.reporting.history.changes import Change
    from idestream_consumers.reporting.history.model import Outlier
    from idestream_consumers.reporting.history.records import Records
    from idestream_consumers.reporting.history.regimes import Regime
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_consumers.reporting.page.charts import Chart
    from idestream_consumers.reporting.page.scatter import Scatter

LEAST_POINTS = 100  # of a feature, however many features and sheets a report has


class Key(NamedTuple):
    """Names a sheet."""

    partition: int
    model: str
    device: str | None = None

    def __str__(self) -> str:
        return f"{self.model}.{self.partition}" + (
            "" if self.device is None else f"/{quote(self.device, '')}"
        )


class Asked(NamedTuple):
    """The live page asks only for what its user looks at."""

    opened: frozenset[str] = frozenset()  # the ids of folded parts
    feature: int | None = None


class Tile(NamedTuple):
    title: str
    value: str
    troubling: bool = False


class Sheet:
    """Without `asked` it is complete, with about `room` values of features. Make and use it while reading."""

    def __init__(self, monitor: Monitor, key: Key, scatter: Scatter, asked: Asked | None, room: int) -> None:
        self.key, self.live = key, asked is not None
        self.partition = partition = monitor.partitions[key.partition]
        self.model = model = partition.models[key.model]
        self.is_fleet = partition.by_device and key.device is None
        self._monitor, self._asked, self._room = monitor, asked, room
        self._device = None if self.is_fleet else partition.devices.slot(key.device)
        self.regimes = regimes(partition, model, self._device)
        self.changes = partition.changes.ranked(key.device)
        self.whole = key.device is None  # not one device's
        self.scatter = scatter.chart(partition, model) if self.whole else None
        self.grid = charts.grid(partition, model) if self.whole else None
        self.pace = charts.pace(monitor, self.live) if self.whole and partition.takes_records else None
        self._line = model.timeline.stretches() if self.whole else None

    def is_open(self, part: str) -> bool:
        return self._asked is None or part in self._asked.opened

    @property
    def leading_change(self) -> Change | None:
        """The latest that is open, or else the latest."""
        return max(self.changes, key=lambda change: (not change.ended, change.number), default=None)

    def troubled(self, keys: list[Key]) -> list[Key]:
        """This model's sheets of the other partitions in which a change is open."""
        others = (key for key in keys if self.whole and key.model == self.key.model and key != self.key)
        return [key for key in others if self._monitor.partitions[key.partition].changes.states()["open"]]

    @property
    def present(self) -> Regime | None:
        """The cluster that has most of the latest records."""
        return max(
            (each for each in self.regimes if each.share_now), key=lambda r: r.share_now or 0, default=None
        )

    @property
    def outliers(self) -> list[Outlier]:
        return [each for each in reversed(self.model.outliers) if self.key.device in (None, each.device)]

    def evidence(self, change: Change) -> list[Chart]:
        return charts.evidence(self.partition, self.model, change)

    @cached_property
    def stream(self) -> Chart | None:
        """The charts along the stream."""
        if self._line:
            axis = charts.stream_axis(self.partition, self._line)
        elif self._sample:
            axis = Axis.along(self._sample.rows, self._sample.times, self.partition.clock.style)
        else:
            return None
        banded = [] if self.model.is_map else self.regimes
        return charts.frame(axis, self.changes) | {
            "line": self._line
            and charts.timeline(self.model, self._line, axis, banded, self.partition.clock.usual),
            "features": self._features(axis),
        }

    @cached_property
    def feature(self) -> int:
        """The one that is drawn: as asked, or else the one that leads the most important change."""
        names, singles = self.partition.columns.features, self.partition.columns.singles()
        if self._asked and self._asked.feature in singles:
            return self._asked.feature
        led = (each.name for change in self.changes for each in change.drift.features or [])
        return next((names.index(name) for name in led if name in names), singles[0])

    def tiles(self, rate: float) -> Iterator[Tile]:
        partition, model = self.partition, self.model
        if partition.takes_records:
            yield Tile("Records", f"{partition.records:,}")
            if self.live:
                yield Tile("Records a second", f"{rate:,.0f}")
            yield Tile("Rejected", f"{partition.rejects.total():,}", troubling=bool(partition.rejects))
        if self.key.partition in self._monitor.lag:
            yield Tile("Messages waiting", f"{self._monitor.lag[self.key.partition]:,}")
        if self.is_fleet:
            yield Tile("Devices", f"{len(partition.devices.slots.of):,}")
        elif not model.scorecard:
            yield Tile("Nodes" if model.is_map else "Live clusters", f"{len(model.snapshot.clusters):,}")
        if partition.takes_records:
            yield Tile("Changes", f"{partition.changes.count:,}")
        rolling, card = rolling_figures(partition, model.name), model.scorecard
        shares = {
            "Right in this run": card.right / card.scored if card and card.scored else None,
            "Recent outliers": rolling.get("outlier_ratio"),
            "Recent purity": rolling.get("purity"),
            "Recent confidence": rolling.get("confidence"),
        }
        yield from (Tile(title, words.percent(share)) for title, share in shares.items() if share is not None)

    @cached_property
    def _sample(self) -> Records | None:
        sample = None if self.is_fleet else self.partition.sample(self._device)
        return sample if sample and len(sample.rows) else None

    def _features(self, axis: Axis) -> Chart | None:
        sample, places = self._sample, self.partition.columns.singles()
        if not sample or not places:
            return None
        if self.live:
            places = [self.feature]
        elif (most := max(self._room // len(places), LEAST_POINTS)) < len(sample.rows):
            sample = sample.take(np.linspace(0, len(sample.rows) - 1, most).astype(np.int64))
        column, x = list(self.partition.models).index(self.model.name), axis.place(sample.rows, sample.times)
        return {
            "dots": charts.dots(self.model, column, sample, x, coloured=not self.model.is_map),
            "series": charts.features(self.partition, sample, places),
            "first": self.feature,
        }
