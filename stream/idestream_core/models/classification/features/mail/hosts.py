"""What a host name gives away, by its spelling alone."""

import re
from functools import lru_cache

from msgspec import Struct
from publicsuffixlist import PublicSuffixList

from idestream_core.models.classification.features.mail.lexicon import BRAND_OWNERS, BRANDS, SITES
from idestream_core.models.classification.features.words import letters

LONG_BRAND = 6  # letters; shorter names, such as "ups", occur inside innocent words
ADDRESS = re.compile(r"\w(?:@|%40)[\w-]+\.\w")

_REGISTRIES = PublicSuffixList(only_icann=True)
_REGISTRIES_AND_HOSTERS = PublicSuffixList()
_NUMERIC = re.compile(r"(?:(?:0x[0-9a-f]++|\d++)\.?){1,4}|\[.*")


class Host(Struct, frozen=True, gc=False):
    name: str
    site: str  # the part that somebody registered
    owner: str  # the site without its ending, so that example.com and example.de are one
    numeric: bool
    free: bool  # anyone can put up a page there
    cheap: bool
    neutral: bool  # a mailing service or a social network
    imitates: str | None  # a brand, or "another script"


def _skeleton(text: str) -> bytes:
    spelled = letters(text.replace("0", "o").replace("1", "i").replace("3", "e").replace("5", "s"))
    return spelled.replace(b"l", b"i").replace(b"rn", b"m").replace(b"vv", b"w")


_BRAND_OF: dict[bytes, str] = {_skeleton(brand): brand for brand in BRANDS}
_LONG_BRANDS = re.compile(
    b"|".join(
        shape
        for shape, brand in _BRAND_OF.items()
        if len(shape) >= LONG_BRAND and brand not in SITES["everyday_brands"]
    )
)


def brand_in(text: str) -> str | None:
    """The first brand that a name spells, even with 0 for o or I for l.

    >>> brand_in("PayPaI Service"), brand_in("Wells Fargo"), brand_in("Meetups")
    ('paypal', 'wellsfargo', None)
    """
    pieces = _skeleton(text).split()
    if found := _LONG_BRANDS.search(b"".join(pieces)):
        return _BRAND_OF[found[0]]
    return next(filter(None, map(_BRAND_OF.get, pieces)), None)


@lru_cache(maxsize=2**14)
def host(name: str) -> Host:
    if _NUMERIC.fullmatch(name):
        return Host(name, name, name, numeric=True, free=False, cheap=False, neutral=False, imitates=None)
    site = _REGISTRIES.privatesuffix(name) or name
    owner = site.partition(".")[0]
    cheap = site.rpartition(".")[2] in SITES["cheap_endings"]
    hosted = (_REGISTRIES_AND_HOSTERS.privatesuffix(name) or name) != site
    free = hosted or not SITES["free_hosting"].isdisjoint((name, site))
    neutral = site in SITES["social"] or (owner in SITES["mailers"] and not cheap)
    imitates = None
    if "xn--" in name or not name.isascii():
        imitates = "another script" if _mixes_scripts(name) else None
    elif cheap or not (neutral or owner in BRAND_OWNERS):
        imitates = brand_in(name.removesuffix(site) if free else name)
    return Host(name, site, owner, numeric=False, free=free, cheap=cheap, neutral=neutral, imitates=imitates)


def _mixes_scripts(name: str) -> bool:
    """Whether an international name passes for a Latin one: by accents, or by Greek or Cyrillic letters."""
    try:
        shown = name.encode("idna").decode("idna")
    except UnicodeError:
        return True
    return bool((re.search("[\u0370-\u052f]", shown) and re.search("[a-z]", shown)) or brand_in(shown))


def address_host(address: str) -> Host:
    return host(address.rpartition("@")[2])
