"""Signs of deceit, and of honesty, that hold whatever the decade or the brand.

Each compares what a mail claims with what it does, or measures the pressure in its opening words.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from stream.features.mail.hosts import Host, address_host, brand_in, host, link_host
from stream.features.mail.lexicon import BRAND_OWNERS, BRANDS, SITES, THEMES
from stream.features.mail.parsing import Link, Mail
from stream.features.words import STEM, words

OPENING = 120  # words: a lure comes at once, while a long honest mail touches every theme somewhere
FEW_LINKS = 3  # among more, one odd link counts for less: a lure has one aim, a newsletter many
TRACKED_LINKS = 6  # a lure has at most a few: the bait, and some small print
MANY_LINKS = 24  # distinct targets at which a mail counts fully as a publication
SHORT, LONG = 150, 600  # words between which a mail goes from a note to an article
FULL_THEME = 3  # distinct words at which a theme counts fully
WITHOUT_HOOK = 0.5  # what bait counts when sender, links and attachments are all in order, as in a real bill
BARE_NOTE = 40  # words: too few to be more than a cover for an attachment


class Cue(NamedTuple):
    weight: float  # before any learning, in units of the SVM's margin; positive for phishing
    reason: str


CUES = {
    "disguised_link": Cue(1.3, "a link shows {}"),
    "numeric_link": Cue(1.2, "a link leads to the bare address {}"),
    "hidden_link": Cue(0.8, "a link obscures its host {}"),
    "look_alike": Cue(1.2, "the host {}"),
    "free_hosting": Cue(1.0, "a link leads to free hosting at {}"),
    "redirect": Cue(0.8, "a link is forwarded through {}"),
    "planted_page": Cue(0.8, "a link leads into the system folders of {}"),
    "cheap_domain": Cue(0.7, "{} is a throwaway kind of domain"),
    "address_in_link": Cue(0.7, "a link hands a mail address to {}"),
    "links_away": Cue(0.7, "no link leads to the sender; one leads to {}"),
    "action_away": Cue(0.7, "the reader is asked to act at {}, which is not the sender"),
    "false_brand": Cue(1.4, "the sender poses as {}"),
    "borrowed_brand": Cue(0.4, "the subject names {}, which has no part in the mail"),
    "false_domain": Cue(0.8, "the sender's name shows {}"),
    "unrelated_name": Cue(0.5, "the sender's name has nothing to do with {}"),
    "reply_elsewhere": Cue(0.9, "replies go to a free mailbox at {}"),
    "address_in_subject": Cue(0.7, "the subject holds a mail address"),
    "mixed_letters": Cue(0.8, "the subject or sender is written with look-alike letters"),
    "risky_attachment": Cue(1.4, "the attachment {} can run code or show a login page"),
    "bare_attachment": Cue(0.4, "there is little but the attachment {}"),
    "call_back": Cue(0.9, "a free mailbox asks for a phone call about a payment"),
    "lure_in_subject": Cue(0.5, "the subject itself is bait: {}"),
    "office": Cue(0.4, "the sender has an official-sounding name: {}"),
    "account": Cue(0.7, "it is about an account: {}"),
    "act": Cue(0.6, "it asks the reader to act: {}"),
    "threat": Cue(0.9, "it threatens a loss: {}"),
    "urgency": Cue(0.5, "it presses for haste: {}"),
    "payment": Cue(0.6, "it is about a payment: {}"),
    "parcel": Cue(0.5, "it is about a parcel: {}"),
    "document": Cue(0.5, "it offers a document: {}"),
    "prize": Cue(0.9, "it promises a prize: {}"),
    "fortune": Cue(0.9, "it promises money: {}"),
    "stranger": Cue(0.5, "it addresses a stranger: {}"),
    "talk": Cue(-0.8, "it reads like people talking: {}"),
    "publication": Cue(-0.8, "it reads like a publication: {}"),
    "links_home": Cue(-0.5, "its links stay with the sender {}"),
    "true_brand": Cue(-2.0, "sender and links all belong to {}"),
    "own_name": Cue(-0.4, "the sender's name matches the address at {}"),
    "many_links": Cue(-1.7, "it has {} different links"),
    "long_text": Cue(-0.6, "it is a long text"),
}
_LURES = [theme for theme in THEMES if CUES[theme].weight > 0 and theme != "office"]
_BAITS = {*_LURES, "lure_in_subject"}
_HARMLESS = {"office", "bare_attachment"}
_SUBJECT_BAIT = THEMES["account"] | THEMES["act"] | THEMES["threat"] | THEMES["prize"] | THEMES["payment"]
_NEUTRAL = SITES["mailers"] | SITES["social"]
_ACTIONS = THEMES["act"] | THEMES["account"] | {b"sign", b"log"}

_SHOWN_HOST = re.compile(r"(https?://|www\.)?((?:[a-z0-9-]+\.)+[a-z]{2,})(?:[/:?]\S*)?", re.IGNORECASE)
_DOMAIN = re.compile(r"\b(?:[a-z0-9-]+\.)+[a-z]{2,}\b")
_ADDRESS = re.compile(r"\w(?:@|%40)[\w-]+\.\w")
_FORWARD = re.compile(r"=https?(?::|%3a)|/amp/", re.IGNORECASE)
_SYSTEM_FOLDER = re.compile(r"/(?:wp-(?:admin|includes|content/(?:plugins|themes))|\.\w[\w-]*)/")
_PHONE = re.compile(r"\d{3}\W{1,3}\d{3}\W{1,3}\d{4}")
_MIXED_LETTERS = re.compile(
    "[a-zA-Z][\u0370-\u052f\u200b-\u200d\u2060\ufeff]+[a-zA-Z]|[\U0001d400-\U0001d7ff]"
)

Found = tuple[str, float, str]  # a cue, its strength from 0 to 1, and what fills its reason


def find_cues(mail: Mail, spoken: list[bytes], stems: dict[bytes, bytes]) -> list[Found]:
    """`spoken` holds the words of the subject and the text, and `stems` a word for each of their stems."""
    sender = address_host(mail.sender)
    found = [*_sender_cues(mail, sender), *_link_cues(mail, sender), *_attachment_cues(mail, len(spoken))]
    has_hook = any(CUES[cue].weight > 0 and cue not in _HARMLESS for cue, _, _ in found)
    for cue, strength, detail in _wording_cues(mail, sender, spoken, stems):
        found.append((cue, strength if has_hook or cue not in _BAITS else strength * WITHOUT_HOOK, detail))
    return found


@lru_cache(maxsize=2**12)
def _name_cues(name: str, address: str) -> list[Found]:
    found: list[Found] = []
    sender, parts = address_host(address), words(name)
    free_mail = sender.owner in SITES["free_mail"]
    if not address:  # nothing to compare the name with
        return [("false_brand", 1, brand)] if (brand := brand_in(name)) else []
    if (brand := brand_in(b" ".join(parts).decode()) or brand_in(name)) and (
        free_mail or sender.owner not in BRANDS[brand]
    ):
        found.append(("false_brand", 1, f"{brand} but writes from {sender.site}"))
    elif (shown := _DOMAIN.findall(name.lower())) and host(shown[-1]).owner not in sender.name:
        found.append(("false_domain", 1, f"{shown[-1]} but the address is at {sender.site}"))
    if offices := [part.decode() for part in parts if part[:STEM] in THEMES["office"]]:
        found.append(("office", 1, offices[0]))
    own = [part.decode() for part in parts if len(part) > 2 and part[:STEM] not in THEMES["office"]]
    initials = "".join(part.decode()[0] for part in parts)
    if any(part in sender.name for part in own) or (len(initials) > 1 and sender.owner.startswith(initials)):
        found += [] if sender.imitates or sender.cheap else [("own_name", 1, sender.site)]
    elif name.isascii() and parts and not any(part in address for part in own):
        found.append(("unrelated_name", 1, sender.site))
    return found


def _sender_cues(mail: Mail, sender: Host) -> Iterator[Found]:
    yield from _name_cues(mail.sender_name, mail.sender)
    if sender.imitates:
        yield "look_alike", 1, f"{sender.name} imitates {sender.imitates}"
    if sender.cheap or sender.free:
        yield "cheap_domain", 1, sender.name
    reply = address_host(mail.reply_to)
    if mail.sender and mail.reply_to != mail.sender and reply.owner in SITES["free_mail"]:
        yield "reply_elsewhere", 1, reply.site
    if _ADDRESS.search(mail.subject):
        yield "address_in_subject", 1, ""
    if _MIXED_LETTERS.search(f"{mail.sender_name} {mail.subject}"):
        yield "mixed_letters", 1, ""


def _link_cues(mail: Mail, sender: Host) -> Iterator[Found]:
    family = BRANDS.get(sender.owner, {sender.owner}) - SITES["free_mail"]
    links = [(link, *parsed) for link in dict.fromkeys(mail.links) if (parsed := link_host(link.target))]
    targets = {link.target: place for link, place, _ in links}
    tracker = _tracker(list(targets.values()))
    odd: dict[str, dict[str, str]] = defaultdict(dict)  # by cue and target
    home, away = [], []
    for link, place, hidden in links:
        if place.owner in family and not place.free:
            home.append(place)
        elif place.owner not in _NEUTRAL and place != tracker:
            away.append(place)
            for cue, detail in _odd_link(link, place, hidden):
                odd[cue][link.target] = detail
    for cue, details in odd.items():
        # Forgers surround their one link with copies of a brand's own, so those do not dilute it.
        crowd = len(targets) - (len(home) if sender.owner in BRAND_OWNERS else 0)
        yield cue, min(1, FEW_LINKS * len(details) / max(crowd, 1)), next(iter(details.values()))
    if away and not home and mail.sender:
        yield "links_away", min(1, FEW_LINKS / len({place.site for place in away})), away[0].site
    if home and not odd and len(home) > len(away):
        is_brand = sender.owner in BRAND_OWNERS and not sender.cheap and not away
        yield "true_brand" if is_brand else "links_home", 1, sender.site
    if len(targets) > 2:
        yield "many_links", min(1, math.log(len(targets) / 2, MANY_LINKS / 2)), str(len(targets))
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


def _odd_link(link: Link, place: Host, hidden: bool) -> Iterator[tuple[str, str]]:
    """What is wrong with a link that leads away from the sender."""
    if shown := _SHOWN_HOST.fullmatch(link.text):
        claimed = host(shown[2].lower())
        if claimed.owner != place.owner and (shown[1] or claimed.owner in BRANDS):
            yield "disguised_link", f"{claimed.name} but leads to {place.name}"
    elif not _ACTIONS.isdisjoint(word[:STEM] for word in words(link.text)):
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
    if ("@" in link.target or "%40" in link.target) and _ADDRESS.search(link.target):
        yield "address_in_link", place.name


def _attachment_cues(mail: Mail, word_count: int) -> Iterator[Found]:
    for name in mail.attachments:
        if name.lower().rstrip(". ").rpartition(".")[2] in SITES["risky_files"]:
            yield "risky_attachment", 1, name
    if mail.attachments and word_count < BARE_NOTE:
        yield "bare_attachment", 1, mail.attachments[0]


def _wording_cues(
    mail: Mail, sender: Host, spoken: list[bytes], stems: dict[bytes, bytes]
) -> Iterator[Found]:
    opening = {word[:STEM] for word in spoken[:OPENING]} if len(spoken) > OPENING else set(stems)
    whole = set(stems)
    for theme in (*_LURES, "talk", "publication"):
        if hits := THEMES[theme] & (opening if theme in _LURES else whole):
            shown = sorted(hits)[:FULL_THEME]
            yield (
                theme,
                math.sqrt(len(shown) / FULL_THEME),
                b", ".join(map(stems.__getitem__, shown)).decode(),
            )
    if bait := [word for word in words(mail.subject) if word[:STEM] in _SUBJECT_BAIT]:
        yield "lure_in_subject", 1, bait[0].decode()
    if len(spoken) > SHORT:
        yield "long_text", min(1, math.log(len(spoken) / SHORT, LONG / SHORT)), ""
    if sender.owner in SITES["free_mail"] and THEMES["payment"] & opening and _PHONE.search(mail.text):
        yield "call_back", 1, ""
