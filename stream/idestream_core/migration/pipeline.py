"""Format 1 of a pipeline's checkpoint: its settings, its columns and its devices."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from idestream_core.columns.choice import Choice
from idestream_core.columns.first_kind import OPEN_RECORDS, FirstKind
from idestream_core.columns.review import ColumnReview
from idestream_core.columns.roles import COUNTER
from idestream_core.columns.rules import OTHER_KIND, Rules
from idestream_core.columns.sampler import Sampler
from idestream_core.columns.schema import SchemaWatch
from idestream_core.columns.stage import ColumnState
from idestream_core.data.state import State, dumps, loads
from idestream_core.migration.model_set import upgrade_parameters, upgrade_set
from idestream_core.migration.old_model import OldModel
from idestream_core.models.base import Setup
from idestream_core.settings import Settings

_DEVICE = {
    **dict.fromkeys(["admitted", "learnt", "review_at", "sampled"], 0),
    **{"longest_gap": 1, "is_silent": False, "holds_at": None, "sample": np.zeros(0, np.uint8)},
}


def upgrade_parts(parts: Mapping[str, bytes]) -> dict[str, bytes]:
    main = loads(parts["main"])
    options, fleet = main["settings"], main["fleet"]
    setup = Setup(tuple(fleet.pop("features")), options["--seed"], options["--scale"] == "auto")
    parameters = {name: _parameters(options, name) for name in options["--model"].split(",")}
    settings = _settings(options, parameters)
    columns = _columns(json.loads(main["columns"]), settings)

    def upgrade_member(member: State) -> State:
        states = zip(parameters, member.pop("models"), strict=True)
        models = upgrade_set([OldModel(name, each, parameters[name], setup) for name, each in states])
        return member | _DEVICE | {"subset": [setup.features, []]} | models

    main |= {
        "settings": msgspec.to_builtins(settings),
        "columns": msgspec.json.encode(columns).decode(),
        "device_rejects": {},
    }
    main["passing"]["found"], fleet["feature_ids"] = None, []
    if "members" in fleet:  # else it was made with --by, and each device has a part
        fleet["members"] = list(map(upgrade_member, fleet["members"]))
    devices = {name: dumps(upgrade_member(loads(data))) for name, data in parts.items() if name != "main"}
    return {"main": dumps(main), **devices}


def _parameters(options: dict[str, Any], model: str) -> dict[str, Any]:
    prefix = f"--set {model}."
    return {key.removeprefix(prefix): value for key, value in options.items() if key.startswith(prefix)}


def _settings(options: dict[str, Any], parameters: dict[str, dict[str, Any]]) -> Settings:
    """Its models learnt from numbers alone, and go on so unless the user asks for categories."""
    return Settings(
        models=tuple(parameters),
        parameters={name: upgrade_parameters(name, old) for name, old in parameters.items()},
        seed=options["--seed"],
        scale=options["--scale"],
        features=tuple(filter(None, options["--features"].split(","))),
        ignore=tuple(filter(None, options["--ignore"].split(","))),
        by=options["--by"] or None,
        categories=False,
    )


def _columns(old: dict[str, Any], settings: Settings) -> ColumnState:
    rules = Rules.of(settings)
    rules.reserved |= {name: why for name, why in old["skipped"].items() if why != "--ignore"}
    state = ColumnState(rules, watch=msgspec.convert(old["watch"], SchemaWatch))
    if (choice := old["choice"]) is None:
        for _, _, cells, _ in old["sampler"]["records"]:
            cells |= {name: "" for name, value in cells.items() if value is None}  # None stood for any text
        state.sampler, state.order = msgspec.convert(old["sampler"], Sampler), old["order"]
        return state
    features, left_out = choice["features"], choice["left_out"]
    reviews = {name: ColumnReview(why) for name, why in left_out.items() if why in (COUNTER, OTHER_KIND)}
    state.sampler, state.choice = None, Choice(tuple(features), left_out=left_out, reviews=reviews)
    state.first_kind = FirstKind(
        features,
        [*features, *(name for name, why in left_out.items() if why != OTHER_KIND)],
        is_constant=choice["constant"],
        may_be_heartbeat=choice["constant"] or len(features) == 1,
        is_mixed=choice["mixed"],
        records=min(old["used"], OPEN_RECORDS),
    )
    return state
