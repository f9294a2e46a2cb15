"""Cues in where a mail's links lead, compared with what they show and with who sent them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

from msgspec import Struct

from idestream_core.models.classification.features.mail.cues import OUTRIGHT_LIES, Found
from idestream_core.models.classification.features.mail.hosts import ADDRESS, Host, brand_in, host
from idestream_core.models.classification.features.mail.lexicon import BRAND_OWNERS, BRANDS, SITES, THEMES
from idestream_core.models.classification.features.mail.parsing import Link, Mail
from idestream_core.models.classification.features.words import STEM, words

FEW_LINKS = 3  # among more, one odd link counts for less: a lure has one aim, a newsletter many
TRACKED_LINKS = 6  # a lure has at most a few: the bait, and some small print
MANY_LINKS = 24  # distinct targets at which a mail counts fully as a publication
PUBLICATION_DISCOUNT = 0.5  # the share of a mild cue that many links explain: adverts, counters, headlines
LONGEST_HOST = 253  # characters, by the DNS

_ACTIONS = THEMES["act"] | THEMES["account"] | {b"sign", b"log"}
_AUTHORITY = re.compile(r"https?:[/\\]*([^/\\?#]+)", re.IGNORECASE)
_SHOWN_HOST = re.compile(r"(https?://|www\.)?((?:[a-z0-9-]+\.)+[a-z]{2,})(?:[/:?]\S*)?", re.IGNORECASE)
_FORWARD = re.compile(r"=https?(?::|%3a)|/amp/", re.IGNORECASE)
_SYSTEM_FOLDER = re.compile(r"/(?:wp-(?:admin|includes|content/(?:plugins|themes))|\.\w[\w-]*)/")


class WebLink(Struct, frozen=True, gc=False):
    target: str
    place: Host
    oddities: tuple[tuple[str, str], ...]  # cues and their details, which count if it leads away


def web_links(mail: Mail) -> list[WebLink]:
    return list(filter(None, map(inspect, dict.fromkeys(mail.links))))


@lru_cache(maxsize=2**12)
def inspect(link: Link) -> WebLink | None:
    # Browsers drop tabs and line ends, which forgers use to break up a name.
    target = link.target if link.target.isprintable() else "".join(link.target.split())
    if not (match := _AUTHORITY.match(target)):
        return None
    name, _, port = unquote(match[1]).rpartition("@")[2].lower().partition(":")
    place = host(name.strip(". ")[-LONGEST_HOST:])
    hidden = "@" in match[1] or "%" in match[1] or port not in ("", "80", "443")
    return WebLink(target, place, tuple(_oddities(Link(link.text, target), place, hidden)))


def breadth(links: list[WebLink]) -> float:
    """From 0 for a mail with one or two targets to 1 for a publication."""
    count = len({link.target for link in links})
    return min(1, math.log(count / 2, MANY_LINKS / 2)) if count > 2 else 0


def link_cues(mail: Mail, links: list[WebLink], sender: Host, is_known: bool) -> Iterator[Found]:
    """`is_known` says that the sender goes by the domain's name; else that may be as new as the lure."""
    family = () if sender.owner in SITES["free_mail"] else BRANDS.get(sender.owner, {sender.owner})
    targets = {link.target: link.place for link in links}
    tracker = _tracker(list(targets.values()))
    odd: dict[str, dict[str, str]] = defaultdict(dict)  # by cue and target
    home, away = [], []
    for link in links:
        place = link.place
        if place.owner in family and not place.free:
            home.append(place)
        elif not place.neutral and place != tracker:
            away.append(place)
            for cue, detail in link.oddities:
                odd[cue][link.target] = detail
    many, counted_links = breadth(links), len(targets)
    is_brand = sender.owner in BRAND_OWNERS
    if is_brand:  # forgers hide their one link among copies of a brand's own
        counted_links = sum(place.owner not in BRAND_OWNERS for place in targets.values())
    for cue, details in odd.items():
        strength = min(1, FEW_LINKS * len(details) / max(counted_links, 1))
        discount = 0 if cue in OUTRIGHT_LIES else PUBLICATION_DISCOUNT * many
        yield cue, strength * (1 - discount), next(iter(details.values()))
    if away and mail.sender and (not home or (is_brand and len(targets) <= FEW_LINKS)):
        yield (
            "links_away",
            min(1, FEW_LINKS / len({place.site for place in away})) / (1 + len(home)),
            away[0].site,
        )
    if home and not odd and len(home) > len(away) and (is_known or many):
        is_true = is_brand and not (sender.cheap or away or mail.attachments)
        yield "true_brand" if is_true else "links_home", 1, sender.site
    if many:
        yield "many_links", many, str(len(targets))
    brand = brand_in(mail.subject) if len(targets) <= FEW_LINKS else None
    if brand and BRANDS[brand].isdisjoint(place.owner for place in (sender, *away)):
        yield "borrowed_brand", 1, brand


def _tracker(places: list[Host]) -> Host | None:
    """The host of a click counter that no list knows: most of a mail's many links go through it."""
    if len(places) < TRACKED_LINKS:
        return None
    place, count = Counter(places).most_common(1)[0]
    suspect = place.numeric or place.free or place.cheap or place.imitates
    return place if count >= max(TRACKED_LINKS, len(places) / 2) and not suspect else None


def _oddities(link: Link, place: Host, hidden: bool) -> Iterator[tuple[str, str]]:
    if shown := _SHOWN_HOST.fullmatch(link.text):
        claimed = host(shown[2].lower())
        if claimed.owner != place.owner and (shown[1] or claimed.owner in BRANDS):
            yield "disguised_link", f"{claimed.name} but leads to {place.name}"
    elif not _ACTIONS.isdisjoint([word[:STEM] for word in words(link.text)]):
        yield "action_away", place.name
    if place.numeric:
        yield "numeric_link", place.name
    if hidden:
        yield "hidden_link", place.name
    if place.imitates:
        yield "look_alike", f"{place.name} imitates {place.imitates}"
    if place.free or "/ipfs/" in link.target:
        yield "free_hosting", place.name
    if place.cheap:
        yield "cheap_domain", place.site
    if place.site in SITES["shorteners"] or _FORWARD.search(link.target):
        yield "redirect", place.name
    if _SYSTEM_FOLDER.search(link.target):
        yield "planted_page", place.name
    if ("@" in link.target or "%40" in link.target) and ADDRESS.search(link.target):
        yield "address_in_link", place.name
