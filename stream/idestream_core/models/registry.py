"""The models by name. Each is imported only when it is asked for."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from idestream_core.errors import SettingError

if TYPE_CHECKING:
    from idestream_core.models.base import Model

MODELS = {
    "ide": "idestream_core.models.clustering.ide.model:IDEModel",
    "birch": "idestream_core.models.clustering.birch.model:BirchModel",
    "som": "idestream_core.models.clustering.som.model:SOMModel",
    "consensus": "idestream_core.models.clustering.consensus.model:ConsensusModel",
    "phishing": "idestream_core.models.classification.phishing:Phishing",
    "sentiment": "idestream_core.models.classification.sentiment:Sentiment",
    "images": "idestream_core.models.classification.images:Images",
}


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise SettingError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    found: type[Model] = resolve_name(MODELS[name])
    return found
