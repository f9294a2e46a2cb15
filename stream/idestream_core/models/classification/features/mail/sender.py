"""Cues in who a mail says that it is from, and in its subject."""

import re
from collections.abc import Iterator
from functools import lru_cache

from idestream_core.models.classification.features.mail.cues import Found
from idestream_core.models.classification.features.mail.hosts import (
    ADDRESS,
    Host,
    address_host,
    brand_in,
    host,
)
from idestream_core.models.classification.features.mail.lexicon import BRANDS, SITES, THEMES
from idestream_core.models.classification.features.mail.parsing import Mail
from idestream_core.models.classification.features.words import STEM, words

OTHER_SCRIPT = 0.5  # how unrelated a name counts that the address could not have spelt

_DOMAIN = re.compile(r"\b(?:[a-z0-9-]+\.)+[a-z]{2,}\b")
_MIXED_LETTERS = re.compile(
    "[a-zA-Z][\u0370-\u052f\u200b-\u200d\u2060\ufeff]+[a-zA-Z]|[\U0001d400-\U0001d7ff]"
)


def sender_cues(mail: Mail, sender: Host) -> Iterator[Found]:
    yield from name_cues(mail.sender_name, mail.sender)
    if sender.imitates:
        yield "look_alike", 1, f"{sender.name} imitates {sender.imitates}"
    if sender.cheap or sender.free:
        yield "cheap_domain", 1, sender.name
    reply = address_host(mail.reply_to)
    if mail.sender and mail.reply_to != mail.sender and reply.owner in SITES["free_mail"]:
        yield "reply_elsewhere", 1, reply.site
    if "@" in mail.subject and ADDRESS.search(mail.subject):
        yield "address_in_subject", 1, ""
    shown = f"{mail.sender_name} {mail.subject}"
    if not shown.isascii() and _MIXED_LETTERS.search(shown):
        yield "mixed_letters", 1, ""


@lru_cache(maxsize=2**12)
def name_cues(name: str, address: str) -> tuple[Found, ...]:
    sender, parts = address_host(address), [part.decode() for part in words(name)]
    offices = [part for part in parts if part.encode()[:STEM] in THEMES["office"]]
    own = [part for part in parts if len(part) > 2 and part not in offices]
    initials = "".join(part[0] for part in parts)
    found: list[Found] = [("office", 1, offices[0])] if offices else []
    if address:
        found += _false_claim(name, own, sender)
    if any(part in sender.name for part in own) or (len(initials) > 1 and sender.owner.startswith(initials)):
        found += [] if sender.imitates or sender.cheap else [("own_name", 1, sender.site)]
    elif address and parts and not any(part in address for part in own):
        found.append(("unrelated_name", 1 if name.isascii() else OTHER_SCRIPT, sender.site))
    return tuple(found)


def _false_claim(name: str, own_words: list[str], sender: Host) -> Iterator[Found]:
    if brand := brand_in(name):
        is_brand = sender.owner in BRANDS[brand] and sender.owner not in SITES["free_mail"]
        is_namesake = brand in sender.owner and len(own_words) > 1 and not sender.imitates
        if not is_brand and not is_namesake:
            yield "false_brand", 1, f"{brand} but writes from {sender.site}"
    elif (shown := _DOMAIN.findall(name.lower())) and host(shown[-1]).owner not in sender.name:
        yield "false_domain", 1, f"{shown[-1]} but the address is at {sender.site}"
