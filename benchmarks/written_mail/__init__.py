"""Recent-style mail that is model-written and model-labelled. None of it was ever sent.

The `tuning_*` files were used to set the cues' starting weights; the `held_out_*` files never were.
Whoever studies a held-out mistake must move that file's mails over and write new ones.
Each mail is some headers and a body with links as `[text](target)`. `Attach` names an empty attachment.
"""

import html
import re
from email.message import EmailMessage
from pathlib import Path

LINK = re.compile(r"\[([^]]+)\]\(([^)]+)\)")


def compose(written, as_html=True):
    head, _, body = written.partition("\n\n")
    headers = dict(line.split(": ", 1) for line in head.splitlines())
    attachment = headers.pop("Attach", None)
    mail = EmailMessage()
    for name, value in headers.items():
        mail[name] = value
    if as_html:
        lines = LINK.sub(r'<a href="\2">\1</a>', html.escape(body)).splitlines()
        rows = "".join(f"<tr><td>{line}</td></tr>" for line in lines)
        mail.set_content(f"<html><body><table>{rows}</table></body></html>", subtype="html")
    else:
        mail.set_content(LINK.sub(r"\1 <\2>", body))
    if attachment:
        mail.add_attachment(b"", "application", "octet-stream", filename=attachment)
    return mail.as_bytes()


def written_mail(name):
    text = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8")
    return [compose(written) for written in text.split("%%\n")]
