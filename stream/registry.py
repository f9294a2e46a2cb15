"""The models by name. Each is imported only when it is asked for."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from stream.errors import SettingError

if TYPE_CHECKING:
    from stream.model import Model

MODELS = {
    "ide": "stream.clustering.ide:IDEModel",
    "birch": "stream.clustering.birch.model:BirchModel",
    "som": "stream.clustering.som.model:SOMModel",
    "consensus": "stream.clustering.consensus.model:ConsensusModel",
    "phishing": "stream.classification.phishing:Phishing",
    "sentiment": "stream.classification.sentiment:Sentiment",
    "images": "stream.classification.images:Images",
}


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise SettingError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    found: type[Model] = resolve_name(MODELS[name])
    return found
