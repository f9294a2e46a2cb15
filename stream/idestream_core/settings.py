"""What a user decides about a pipeline."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

FALSE_ALARMS = 1.0  # `drift` events to expect in a million records of a stream that does not change

# These describe the models and what they learnt from. The others describe one input, or one run.
_OF_THE_MODELS = ("models", "seed", "scale", "features", "ignore", "missing", "by")


class Settings(msgspec.Struct, frozen=True):
    models: tuple[str, ...] = ("ide",)
    parameters: dict[str, dict[str, Any]] = {}  # by model; values may still be text
    seed: int = 0
    scale: Literal["auto", "none"] = "auto"
    label: str | None = None  # None: a column called "label", if there is one
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # columns copied to the outputs
    time: tuple[str, ...] = ()  # one column, a date and a clock, or year, month, day and so on
    time_format: str | None = None
    by: str | None = None  # a column or "@key": one set of models for each value
    max_devices: int = 10_000
    false_alarms: float = FALSE_ALARMS
    categories: bool | None = None  # whether text and codes are features; None is yes, or as the state has it
    missing: tuple[str, ...] = ()  # placeholders for a missing value
    learn_first: int | None = None  # records that a stream's or device's models learn from before they hold

    def over(self, saved: Settings) -> Settings:
        """These settings, with those of saved models wherever these are the defaults.

        >>> Settings(seed=2).over(Settings(("som",), {"som": {"width": 4}})).parameters
        {'som': {'width': 4}}
        """
        unset = [name for name in _OF_THE_MODELS if getattr(self, name) == getattr(Settings(), name)]
        merged = msgspec.structs.replace(self, **{name: getattr(saved, name) for name in unset})
        kept = {name: values for name, values in saved.parameters.items() if name in merged.models}
        given = {name: kept.get(name, {}) | values for name, values in self.parameters.items()}
        return msgspec.structs.replace(merged, parameters=kept | given)
