"""From the bytes of a mail to the evidence that the phishing model weighs."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from idestream_core.arrays import Singles
from idestream_core.data.batch import Fault
from idestream_core.extras import needs_extra
from idestream_core.models.base import Encoded
from idestream_core.models.classification.features.files import encode_files
from idestream_core.models.classification.features.mail.cues import CUE_INDEX, CUES, OUTRIGHT_LIES, Found
from idestream_core.models.classification.features.mail.lexicon import BRAND_OWNERS, SITES
from idestream_core.models.classification.features.mail.wording import (
    BITMAP,
    FULL_THEME,
    LEXICON,
    MAX_TERMS,
    read_words,
)
from idestream_core.models.classification.features.words import letters

with needs_extra("text"):
    from idestream_core.models.classification.features.mail.hosts import Host, address_host
    from idestream_core.models.classification.features.mail.links import (
        PUBLICATION_DISCOUNT,
        WebLink,
        breadth,
        link_cues,
        web_links,
    )
    from idestream_core.models.classification.features.mail.parsing import Mail, parse_mail
    from idestream_core.models.classification.features.mail.sender import sender_cues

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["CUES", "MAX_TERMS", "Evidence", "MailEncoder"]

MAX_HOSTS = 20  # links whose hosts count as terms
UNSUPPORTED_PRESSURE = 0.5  # the weight of pressing words if all else is in order, as in a real bill
PADDING = 0.3  # what honest wording counts beside an outright lie, where it is mostly copied in
CLEAR = 0.5  # the strength from which a cue is more than one odd link among many
BARE_NOTE = 40  # words: too few to be more than a cover for an attachment
LONGEST_WORD = 40  # bytes of it that a reason shows

_SIGNS_OF_DECEIT = {name for name, cue in CUES.items() if cue.weight > 0} - {"office"}
_HONEST_WORDING = [CUE_INDEX[cue] for cue in ("talk", "publication", "long_text")]
_REASONS = [cue.reason for cue in CUES.values()]
_PHONE = re.compile(r"\d{3}\W{1,3}\d{3}\W{1,3}\d{4}")


class Evidence(Struct, frozen=True, gc=False):
    terms: NDArray[np.uint32]  # hashes of the links' hosts, and then of the words' stems
    size: int  # how many of them are in use
    cues: Singles  # the strength of each of `CUES`
    # The rest is for putting a verdict into words.
    hosts: list[str]
    text: bytes
    starts: NDArray[np.int32]
    cue_starts: NDArray[np.int32]
    details: dict[int, str]

    def term(self, index: int) -> str:
        return self.hosts[index] if index < len(self.hosts) else self._word(self.starts.item(index))

    def reason(self, cue: int) -> str:
        if cue in self.details:
            return _REASONS[cue].format(self.details[cue])
        return _REASONS[cue].format(
            ", ".join([self._word(at - 1) for at in self.cue_starts[cue].tolist() if at])
        )

    def _word(self, start: int) -> str:
        return self.text[start : start + LONGEST_WORD].partition(b" ")[0].decode(errors="ignore")


class MailEncoder:
    passed: tuple[str, ...] = ("name",)

    def __init__(self) -> None:
        self._seen = np.zeros(BITMAP // 64, np.uint64)

    def encode(self, table: pa.Table) -> Encoded:
        """Each step takes all the mails before the next begins, so that its code stays in the cache."""
        encoded = encode_files(table, "mail", _parse)
        places = [place for place in range(table.num_rows) if place not in encoded.faults]
        mails = encoded.values[places].tolist()
        senders = [address_host(mail.sender) for mail in mails]
        links = list(map(web_links, mails))
        found = list(map(_find_cues, mails, senders, links))
        for place, evidence in zip(places, map(self._read, mails, senders, links, found), strict=True):
            encoded.values[place] = evidence
        return encoded

    def _read(self, mail: Mail, sender: Host, links: list[WebLink], found: list[Found]) -> Evidence:
        """Add what the mail's words say to the cues that were `found` around them."""
        clear = {cue for cue, strength, _ in found if strength >= CLEAR}
        pressure_weight = _pressure_weight(clear, links, sender)

        hosts = list({link.place.name: None for link in links[:MAX_HOSTS]})
        terms, starts = np.zeros(MAX_TERMS, np.uint32), np.zeros(MAX_TERMS, np.int32)
        for index, host in enumerate(hosts):
            terms[index] = crc32(host.encode())
        cues, cue_starts = np.zeros(len(CUES), np.float32), np.zeros((len(CUES), FULL_THEME), np.int32)
        subject = letters(mail.subject)
        text = b" ".join((subject, *map(letters, mail.attachments), letters(mail.text)))
        size, word_count = read_words(
            np.frombuffer(text, np.uint8),
            len(subject),
            pressure_weight,
            LEXICON,
            self._seen,
            terms,
            len(hosts),
            starts,
            cues,
            cue_starts,
        )

        if clear & OUTRIGHT_LIES:
            cues[_HONEST_WORDING] *= PADDING
        if mail.attachments and word_count < BARE_NOTE:
            found.append(("bare_attachment", 1, mail.attachments[0]))
        if sender.owner in SITES["free_mail"] and cues[CUE_INDEX["payment"]] and _PHONE.search(mail.text):
            found.append(("call_back", 1, ""))
        details = {}
        for cue, strength, detail in found:
            index = CUE_INDEX[cue]
            if index not in details or strength > cues[index]:
                cues[index], details[index] = strength, detail
        return Evidence(terms, size, cues, hosts, text, starts, cue_starts, details)


def _parse(data: bytes, name: str) -> Mail | Fault:
    try:
        mail = parse_mail(data)
    except ValueError as error:
        return Fault("not_mail", str(error))
    if not (mail.sender or mail.subject or mail.links or mail.attachments or mail.text.strip()):
        return Fault("empty_mail", "it has no sender, subject, text, link or attachment")
    return mail


def _find_cues(mail: Mail, sender: Host, links: list[WebLink]) -> list[Found]:
    found = list(sender_cues(mail, sender))
    is_known = not mail.sender_name or any(cue == "own_name" for cue, _, _ in found)
    found += link_cues(mail, links, sender, is_known)
    return found + [("risky_attachment", 1, name) for name in mail.attachments if _is_risky(name)]


def _pressure_weight(cues: set[str], links: list[WebLink], sender: Host) -> float:
    """How much words that press the reader, such as threats, count beside the other cues."""
    if cues & OUTRIGHT_LIES:
        return 1.0
    # A brand's address proves nothing, since that is the kind that gets forged.
    is_own_site = "own_name" in cues and sender.owner not in BRAND_OWNERS
    if _SIGNS_OF_DECEIT.isdisjoint(cues) or (
        is_own_site and any(link.place.owner == sender.owner for link in links)
    ):
        return UNSUPPORTED_PRESSURE
    return 1.0 - PUBLICATION_DISCOUNT * breadth(links)


def _is_risky(filename: str) -> bool:
    return filename.lower().rstrip(". ").rpartition(".")[2] in SITES["risky_files"]
