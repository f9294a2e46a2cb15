"""Signs that a run was set up for other data, or other saved state, than it gets."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence

import msgspec

from idestream_core.columns.stage import PATIENCE
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.names import find_column, fold, listed, require_column
from idestream_core.data.records import MAX_FIELDS
from idestream_core.errors import SettingError, StateError
from idestream_core.models.base import Parameters
from idestream_core.pipeline.passthrough import KEY
from idestream_core.settings import Settings

RECENT = 200  # records; a burst of poison messages is shorter
FAILING_SHARE = 0.95  # "nearly all"; a topic of mixed kinds stays below it


def binding_settings(settings: Settings, parameters: Sequence[Parameters]) -> dict[str, object]:
    """By option, those that shape what is learnt. Label, time and kept columns may change between runs."""
    binding: dict[str, object] = {
        "--model": ",".join(settings.models),
        "--seed": settings.seed,
        "--scale": settings.scale,
        "--features": ",".join(map(fold, settings.features)),
        "--ignore": ",".join(sorted(map(fold, settings.ignore))),
        "--by": fold(settings.by or ""),
    }
    for model, each in zip(settings.models, parameters, strict=True):
        values = msgspec.json.decode(msgspec.json.encode(each))
        binding |= {f"--set {model}.{name}": value for name, value in values.items()}
    return binding


def check_settings(saved: Mapping[str, object], binding: Mapping[str, object]) -> None:
    for option, value in binding.items():
        if saved.get(option) != value:
            then, now = ("unset" if each in ("", None) else each for each in (saved.get(option), value))
            raise StateError(f"the state was made with other settings: {option} was {then}, not {now}")


class NameCheck:
    """The columns that the options name must exist."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.seen: dict[str, None] = {}  # column names, in order
        self.checked = False
        self._records = 0
        self._saved: Sequence[str] | None = None  # the features of a state that was made on other input
        if settings.label and fold(settings.label) in map(fold, settings.features):
            raise SettingError(
                f"--features: {settings.label!r} is the label, which no model may take as input"
            )
        if both := [name for name in settings.features if find_column(settings.ignore, name)]:
            raise SettingError(f"--features and --ignore both name {listed(both)}")
        if len(settings.time) > 2:
            raise SettingError("--time takes one column, or a date and a time column")
        if settings.time_format and not settings.time:
            raise SettingError("--time-format needs --time, to name the column")

    def resume(self, checked: bool, saved: Sequence[str] | None) -> None:
        self.checked, self._saved = checked and saved is None, saved

    def due(self, columns_chosen: bool) -> bool:
        """Heartbeats lack the named columns, so the check waits for records that are surely none."""
        return not self.checked and (self._records >= PATIENCE or (columns_chosen and self._saved is None))

    def see(self, batch: Batch) -> None:
        self._records += batch.size
        if len(self.seen) < MAX_FIELDS:
            self.seen |= dict.fromkeys(batch.table.schema.names)
        if self._settings.by == KEY and batch.keys is None:
            raise SettingError(f"--by {KEY} needs the keys of a Kafka topic; for a file, name a column")

    def require(self, *, label: bool) -> None:
        settings = self._settings
        options = {
            "--features": settings.features,
            "--label": [settings.label] if label and settings.label else [],
            "--ignore": settings.ignore,
            "--keep": settings.keep,
            "--time": settings.time,
            "--by": [settings.by] if settings.by and settings.by != KEY else [],
        }
        for option, names in options.items():
            for name in names if self.seen else ():
                require_column(self.seen, name, option)
        # A sensor may be gone, but a model that lacks half its features was made for other data.
        lacking = [name for name in self._saved or () if find_column(self.seen, name) is None]
        if self.seen and lacking and 2 * len(lacking) >= len(self._saved or ()):
            raise StateError(f"the state was made with other features: this input has no {listed(lacking)}")
        self.checked = True


class RejectWatch:
    """Tells when nearly all recent records are rejects, wherever in a batch that came about."""

    def __init__(self) -> None:
        self.failing: str | None = None
        self._count = 0  # of the records that tell either way
        self._recent: deque[tuple[int, Fault]] = deque(maxlen=int(FAILING_SHARE * RECENT))

    def observe(
        self, size: int, faults: Mapping[int, Fault], excused: Collection[int], seen: Collection[str]
    ) -> None:
        self.failing = None
        skipped = 0
        for index in sorted(faults):
            if index in excused:
                skipped += 1
                continue
            self._recent.append((self._count + index - skipped, faults[index]))
            full = len(self._recent) == self._recent.maxlen
            if full and not self.failing and self._recent[-1][0] - self._recent[0][0] < RECENT:
                self.failing = self._explain(seen)
        self._count += size - skipped

    def _explain(self, seen: Collection[str]) -> str:
        [(reason, _)] = Counter(fault.reason for _, fault in self._recent).most_common(1)
        detail = next(fault.detail for _, fault in reversed(self._recent) if fault.reason == reason)
        fields = f"; its fields are {listed(seen)}" if seen and reason in ("no_features", "no_device") else ""
        count = f"{len(self._recent)} of the last {RECENT} records"
        return f"{count} were rejected, most as {reason} ({detail}{fields})"
