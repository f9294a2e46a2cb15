"""Format 1 of a pipeline's checkpoint: its settings, its columns and its devices."""

from collections.abc import Mapping
from typing import Any

from idestream_core.data.state import State, dumps, loads
from idestream_core.migration.model_set import upgrade_parameters, upgrade_set
from idestream_core.migration.old_model import OldModel
from idestream_core.models.base import Setup


def upgrade_parts(parts: Mapping[str, bytes]) -> dict[str, bytes]:
    main = loads(parts["main"])
    options, fleet = main["settings"], main["fleet"]
    setup = Setup(tuple(fleet["features"]), options["--seed"], options["--scale"] == "auto")
    parameters = {name: _pop_parameters(options, name) for name in options["--model"].split(",")}

    def upgrade_member(member: State) -> State:
        states = zip(parameters, member.pop("models"), strict=True)
        return member | upgrade_set([OldModel(name, each, parameters[name], setup) for name, each in states])

    for name, old in parameters.items():
        options |= {f"--set {name}.{key}": value for key, value in upgrade_parameters(name, old).items()}
    if "members" in fleet:  # else it was made with --by, and each device has a part
        fleet["members"] = list(map(upgrade_member, fleet["members"]))
    devices = {name: dumps(upgrade_member(loads(data))) for name, data in parts.items() if name != "main"}
    return {"main": dumps(main), **devices}


def _pop_parameters(options: dict[str, Any], model: str) -> dict[str, Any]:
    prefix = f"--set {model}."
    return {key.removeprefix(prefix): options.pop(key) for key in list(options) if key.startswith(prefix)}
