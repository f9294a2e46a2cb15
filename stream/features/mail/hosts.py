"""What a host name gives away, by its spelling alone."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from publicsuffixlist import PublicSuffixList

from stream.features.mail.lexicon import BRAND_OWNERS, BRANDS, SITES
from stream.features.words import words

LONG_BRAND = 6  # letters; shorter names, such as "ups", occur inside innocent words

_REGISTRIES = PublicSuffixList(only_icann=True)
_REGISTRIES_AND_HOSTERS = PublicSuffixList()
_AUTHORITY = re.compile(r"https?:[/\\]*([^/\\?#]{1,1000})", re.IGNORECASE)
_NUMERIC = re.compile(r"(?:(?:0x[0-9a-f]+|\d+)\.?){1,4}|\[.*")
_LOOK_ALIKES = str.maketrans("01l35", "oiies")


class Host(NamedTuple):
    name: str
    site: str  # the part that somebody registered
    owner: str  # the site without its ending, so that example.com and example.de are one
    numeric: bool
    free: bool  # anyone can put up a page there
    cheap: bool
    imitates: str | None  # a brand, or "another script"


def _skeleton(text: str) -> str:
    return text.translate(_LOOK_ALIKES).replace("rn", "m").replace("vv", "w")


_BRAND_OF = {_skeleton(brand): brand for brand in BRANDS}
_LONG_BRANDS = re.compile("|".join(shape for shape in _BRAND_OF if len(shape) >= LONG_BRAND))


def brand_in(text: str) -> str | None:
    """The first brand that a name spells, even with 0 for o or I for l.

    >>> brand_in("PayPaI Service"), brand_in("Wells Fargo"), brand_in("Meetups")
    ('paypal', 'wellsfargo', None)
    """
    pieces = re.findall("[a-z0-9]+", _skeleton(text.lower()))
    if found := _LONG_BRANDS.search("".join(pieces)):
        return _BRAND_OF[found[0]]
    return next((_BRAND_OF[piece] for piece in pieces if piece in _BRAND_OF), None)


@lru_cache(maxsize=2**14)
def host(name: str) -> Host:
    if _NUMERIC.fullmatch(name):
        return Host(name, name, name, numeric=True, free=False, cheap=False, imitates=None)
    site = _REGISTRIES.privatesuffix(name) or name
    owner = site.partition(".")[0]
    cheap = site.rpartition(".")[2] in SITES["cheap_endings"]
    hosted = (_REGISTRIES_AND_HOSTERS.privatesuffix(name) or name) != site
    free = hosted or not SITES["free_hosting"].isdisjoint((name, site))
    imitates = None
    if "xn--" in name or not name.isascii():
        imitates = "another script" if _mixes_scripts(name) else None
    elif cheap or (owner not in BRAND_OWNERS and owner not in SITES["mailers"]):
        imitates = brand_in(name.removesuffix(site) if free else name)
    return Host(name, site, owner, numeric=False, free=free, cheap=cheap, imitates=imitates)


def _mixes_scripts(name: str) -> bool:
    """Whether an international name passes for a Latin one: by accents, or by Greek or Cyrillic letters."""
    try:
        shown = name.encode("idna").decode("idna")
    except UnicodeError:
        return True
    latin = b" ".join(words(shown)).decode()
    return bool((re.search("[\u0370-\u052f]", shown) and re.search("[a-z]", shown)) or brand_in(latin))


def link_host(target: str) -> tuple[Host, bool] | None:
    """Where a web link leads, and whether it hides that behind a user name, a port or escapes."""
    if not target.isprintable():  # browsers drop tabs and line ends, which forgers use to break up a name
        target = "".join(target.split())
    if not (match := _AUTHORITY.match(target)):
        return None
    name, _, port = unquote(match[1]).rpartition("@")[2].lower().partition(":")
    hidden = "@" in match[1] or "%" in match[1] or port not in ("", "80", "443")
    return host(name.strip(". ")), hidden


def address_host(address: str) -> Host:
    return host(address.rpartition("@")[2])
