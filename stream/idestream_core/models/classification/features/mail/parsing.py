"""A mail as its reader would see it. Nothing is fetched or rendered.

Of the headers, only From, Reply-To and Subject are read. Plain text and HTML come out in the same form.
"""

import codecs
import email.errors
import re
from contextlib import suppress

import fast_mail_parser
from msgspec import Struct
from selectolax.lexbor import LexborHTMLParser

from idestream_core.models.classification.features.files import with_line_feeds
from idestream_core.models.classification.features.mail.markup import MAX_TARGET, simplified

# The parsers take quadratic time on some crafted input, so they are given no more than honest mail needs.
MAX_HEADERS = 2**16  # bytes; several times those of a much-forwarded, signed mail
MAX_CONTENT = 2**21  # bytes of a text attachment, or of a mail that needs repair
MAX_TEXT = 50_000  # characters: a lure that comes later would not be read by its victim either
MAX_LINKS = 200
MAX_ATTACHMENTS = 20  # whose content is read; the names of all are
MAX_FIELD = 300  # characters of a subject, name or link text
CAPTION = 40  # characters before a written-out address that serve as its text

_URL = re.compile(rf"(https?://[^\s<>\"')\]]{{1,{MAX_TARGET}}})")
_MISLABELLED_HTML = re.compile("<(?i:html|body|a href)")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_HEADERS = re.compile(rb"(?:[\w-]++:.*+\n(?:[ \t].*+\n)*+)++")
# Decoding the others, such as routes and signatures, would take three quarters of the parser's time.
_READ_HEADERS = re.compile(rb"\n(?i:from:|reply-to:|subject:|content-).*+(?:\n[ \t].*+)*+")
_UNSEEN = '[style*="display:none" i], [style*="display: none" i]'


class Link(Struct, frozen=True, gc=False):
    text: str
    target: str


class Mail(Struct, frozen=True, gc=False):
    sender_name: str
    sender: str
    reply_to: str
    subject: str
    text: str
    links: list[Link]
    attachments: list[str]


def parse_mail(data: bytes) -> Mail:
    """Raises ValueError if nothing can be made of it."""
    if b"\0" in data[:16]:
        raise ValueError("it is binary data, not a mail as sent or saved to an .eml file")
    data = with_line_feeds(data.removeprefix(codecs.BOM_UTF8))
    if len(data) > MAX_HEADERS and not _BLANK_LINE.search(data, 0, MAX_HEADERS):
        raise ValueError(f"its headers are longer than {MAX_HEADERS // 1024} KB")
    if headers := _HEADERS.match(data):
        read = b"".join(_READ_HEADERS.findall(b"\n" + headers[0]))
        data = b"MIME-Version: 1.0%b\n%b" % (read, data[headers.end() :])  # one header at the least
    with suppress(fast_mail_parser.ParseError):
        mail = fast_mail_parser.parse_email(data, mode="lazy")
        if mail.text_html or mail.text_plain or mail.attachments:
            return _read(mail)
    try:
        return _read(fast_mail_parser.parse_email(_repaired(data), mode="lazy"))
    except (fast_mail_parser.ParseError, email.errors.MessageError, RecursionError) as error:
        raise ValueError("its MIME structure cannot be read") from error


def _repaired(data: bytes) -> bytes:
    """Undo broken encodings and boundaries with the standard library, which is slow but forgiving."""
    message = email.message_from_bytes(data[:MAX_CONTENT])
    for part in message.walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            del part["Content-Transfer-Encoding"]
            if part.get_content_maintype() == "multipart":  # with no parts
                del part["Content-Type"]
            part.set_payload(content)
    return message.as_bytes()


def _read(mail: fast_mail_parser.PyLazyMail) -> Mail:
    # Where there is HTML, the plain part is never shown, and so can be filled with innocent text.
    parts = [_from_html("".join(mail.text_html))] if mail.text_html else []
    if not any(text.strip() or links for text, links in parts):
        plain = "\n".join(mail.text_plain)
        if _MISLABELLED_HTML.search(plain, 0, 1000):  # whose transfer encoding is then undeclared too
            parts = [_from_html(plain.replace("=3D", "="))]
        else:
            parts = [_from_plain(plain)]
    attachments = mail.attachments
    for attachment in attachments[:MAX_ATTACHMENTS]:
        is_page = attachment.mimetype == "text/html" or attachment.filename.lower().endswith(("htm", "html"))
        if is_page or attachment.mimetype in ("text/plain", "message/rfc822"):
            with suppress(fast_mail_parser.DecodeError):
                content = attachment.content[:MAX_CONTENT].decode(errors="replace")
                parts.append(_from_html(content) if is_page else _from_plain(content))
    name, address = _sender(mail)
    return Mail(
        sender_name=name[:MAX_FIELD],
        sender=address[-MAX_FIELD:].lower(),
        reply_to=mail.reply_to[0].address[-MAX_FIELD:].lower() if mail.reply_to else "",
        subject=mail.subject[:MAX_FIELD],
        text="\n".join(text for text, _ in parts)[:MAX_TEXT],
        links=[link for _, links in parts for link in links][:MAX_LINKS],
        attachments=[attachment.filename[-MAX_FIELD:] for attachment in attachments if attachment.filename],
    )


def _sender(mail: fast_mail_parser.PyLazyMail) -> tuple[str, str]:
    """The name and the address, also from a header that is malformed to get past filters."""
    if mail.from_ and "@" in mail.from_.address:
        return mail.from_.display_name or "", mail.from_.address
    header = next((values[0] for name, values in mail.headers.items() if name.lower() == "from"), "")
    name, bracket, address = header.rpartition("<")
    return (name, address.strip("> ")) if bracket else (header, "")


def _from_plain(text: str) -> tuple[str, list[Link]]:
    pieces = _URL.split(text[:MAX_TEXT])
    prose, targets = pieces[::2], pieces[1::2]
    captions = [before.rstrip("<( \r\n")[-CAPTION:].rpartition("\n")[2].lstrip() for before in prose[:-1]]
    return " ".join(prose), list(map(Link, captions, targets))


def _from_html(markup: str) -> tuple[str, list[Link]]:
    page = LexborHTMLParser(simplified(markup))
    page.strip_tags(["script", "style", "title"])
    if "display:none" in markup or "display: none" in markup:
        for node in reversed(page.css(_UNSEEN)):  # children first
            node.decompose()
    links = []
    for node in page.css("a[href], area[href], form[action]")[:MAX_LINKS]:
        target = node.attrs.get("action" if node.tag == "form" else "href") or ""
        links.append(Link(node.text(separator=" ").strip()[:MAX_FIELD], target.strip()[:MAX_TARGET]))
    text = page.body.text(separator="\n") if page.body else ""
    text, written = _from_plain(text if len(text) < MAX_TEXT else " ".join(text.split()))
    captions = {link.text for link in links}
    return text, links + [link for link in written if link.target not in captions]
