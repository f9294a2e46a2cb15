"""The word and site lists of `lexicon.toml`."""

import tomllib
from importlib.resources import files

from idestream_core.models.classification.features.words import STEM, words

_LISTS = tomllib.loads(files(__package__).joinpath("lexicon.toml").read_text(encoding="utf-8"))


def _stems(text: str) -> frozenset[bytes]:
    return frozenset(word[:STEM] for word in words(text))


CALENDAR = _stems(_LISTS["calendar"])
THEMES = {theme: _stems(text) for theme, text in _LISTS["themes"].items()}
SITES = {kind: frozenset(text.split()) for kind, text in _LISTS["sites"].items()}
# Each brand, with the names under which its domains are registered.
BRANDS = {
    brand: frozenset([brand, *filter(None, others.split(","))])
    for brand, _, others in (entry.partition(":") for entry in sorted(SITES["brands"]))
}
BRAND_OWNERS = frozenset().union(*BRANDS.values())
