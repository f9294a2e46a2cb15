"""The models that the settings ask for."""

from __future__ import annotations

import msgspec

from idestream_core.errors import SettingError
from idestream_core.models.base import Model, Setup
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.models.registry import model_class
from idestream_core.pipeline.model_set import ModelSet
from idestream_core.settings import Settings

PER_DEVICE = {"ide": {"window": 256}}  # defaults under --by, to save memory


class Blueprint:
    def __init__(self, settings: Settings) -> None:
        self.classes = [model_class(name) for name in settings.models]
        _check(settings, self.classes)
        defaults = PER_DEVICE if settings.by else {}
        self.parameters = [
            cls.check_parameters(defaults.get(cls.name, {}) | settings.parameters.get(cls.name, {}))
            for cls in self.classes
        ]
        self.setup = Setup(
            settings.features, settings.seed, settings.scale == "auto", false_alarms=settings.false_alarms
        )
        self.clusters = self.classes[0].kind == "numbers"
        # A device gets its models at this record.
        self.first_records = min(WARM_UP, settings.learn_first or WARM_UP) if self.clusters else 1
        # With every parameter spelt out, these mean the same in a release that has other defaults.
        spelt = msgspec.json.decode(msgspec.json.encode(self.parameters))
        self.settings = msgspec.structs.replace(
            settings, parameters=dict(zip(settings.models, spelt, strict=True))
        )

    def build(self, setup: Setup) -> ModelSet:
        return ModelSet(self.classes, self.parameters, setup, self.settings.by is not None)

    def keep_unchanged(self, models: ModelSet, earlier: ModelSet, made_by: Blueprint) -> None:
        """A model that the new settings do not touch goes on exactly as it would have."""
        known = {model.name: model for model in earlier.models}
        for model in models.models:
            old = known.get(model.name)
            is_alike = made_by.settings.parameters.get(model.name) == self.settings.parameters[model.name]
            if old and is_alike and old.setup._replace(false_alarms=model.setup.false_alarms) == model.setup:
                model.set_state(old.get_state())


def _check(settings: Settings, classes: list[type[Model]]) -> None:
    if not classes or len(set(classes)) < len(classes):
        raise SettingError("--model: name at least one model, and each only once")
    if len({cls.kind for cls in classes}) > 1:
        kinds = ", ".join(f"{cls.name} takes {cls.kind}" for cls in classes)
        raise SettingError(f"--model: the models of one run must take the same kind of input, but {kinds}")
    for name in settings.parameters:
        if name not in settings.models:
            raise SettingError(
                f"--set: {name!r} is not among this run's models ({', '.join(settings.models)})"
            )
    if settings.max_devices < 1:
        raise SettingError("--max-devices must be at least 1")
    if settings.learn_first is not None and settings.learn_first < 1:
        raise SettingError("--learn-first must be at least 1")
