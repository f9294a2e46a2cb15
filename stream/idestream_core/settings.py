"""What a user decides about a pipeline. Saved state is only continued under equal settings."""

from typing import Any, Literal

import msgspec

FALSE_ALARMS = 1.0  # `drift` events to expect in a million records of a stream that does not change


class Settings(msgspec.Struct, frozen=True):
    models: tuple[str, ...] = ("ide",)
    parameters: dict[str, dict[str, Any]] = {}  # by model; values may still be text
    seed: int = 0
    scale: Literal["auto", "none"] = "auto"
    label: str | None = None  # None: a column called "label", if there is one
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # columns copied to the outputs
    time: tuple[str, ...] = ()  # one column, or a date and a time column
    time_format: str | None = None
    by: str | None = None  # a column or "@key": one set of models for each value
    max_devices: int = 10_000
    false_alarms: float = FALSE_ALARMS
