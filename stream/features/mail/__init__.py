"""From the bytes of a mail to the evidence that the phishing model weighs."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stream.batch import Fault
from stream.extras import needs_extra
from stream.features.files import encode_files
from stream.features.words import STEM, words
from stream.model import Encoded

with needs_extra("text"):
    from stream.features.mail.cues import CUES, find_cues
    from stream.features.mail.hosts import link_host
    from stream.features.mail.parsing import parse_mail

if TYPE_CHECKING:
    import pyarrow as pa

MAX_TERMS = 160  # distinct words kept, from the start: the rest is mostly quotation and small print
MAX_HOSTS = 20  # links whose hosts count as words
_CUE_INDEX = {name: index for index, name in enumerate(CUES)}


class Evidence(NamedTuple):
    terms: NDArray[np.uint32]  # the hash of each word's stem
    words: list[bytes]
    cues: NDArray[np.float32]  # the strength of each of `CUES`
    details: dict[int, str]  # what each cue that was found has to say


class MailEncoder:
    passed: tuple[str, ...] = ("name",)

    def encode(self, table: pa.Table) -> Encoded:
        return encode_files(table, "mail", lambda data, _: examine(data))


def examine(data: bytes) -> Evidence | Fault:
    try:
        mail = parse_mail(data)
    except ValueError as error:
        return Fault("not_mail", str(error))
    spoken = words(" ".join((mail.subject, *mail.attachments, mail.text)))
    stems = {word[:STEM]: word for word in spoken}
    if not (stems or mail.links or mail.sender):
        return Fault("empty_mail", "it has no sender, subject, text, link or attachment")
    cues, details = np.zeros(len(CUES), np.float32), {}
    for name, strength, detail in find_cues(mail, spoken, stems):
        index = _CUE_INDEX[name]
        if strength > cues[index]:
            cues[index], details[index] = strength, detail
    hosts = [found[0].name.encode() for link in mail.links[:MAX_HOSTS] if (found := link_host(link.target))]
    terms = dict(zip(hosts, hosts, strict=True)) | stems
    count = min(len(terms), MAX_TERMS)
    return Evidence(
        np.fromiter(map(crc32, terms), np.uint32, count), [*terms.values()][:count], cues, details
    )
