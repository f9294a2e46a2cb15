import base64
import socket
from email.message import EmailMessage
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import written_mail as written
from benchmarks.written_mail import compose, written_mail
from idestream_core.models.classification.features.mail import CUES, MailEncoder
from idestream_core.models.classification.features.mail.markup import LONG_MARKUP, simplified
from idestream_core.models.classification.features.mail.parsing import Link, parse_mail
from idestream_core.models.classification.phishing import Phishing
from idestream_producers.readers.documents import read_documents
from tests.needs import need_data
from tests.stream.classification.using import accuracy, answers, pipeline_of, process

LURE = """From: "PayPal" <help@mailer.example>
Subject: Your account is locked

Verify it at [https://www.paypal.com](http://203.0.113.5/login)"""


def evidence(data):
    return MailEncoder().encode(pa.table({"mail": [data]})).values[0]


def cues_of(text):
    return {name for name, strength in zip(CUES, evidence(compose(text)).cues, strict=True) if strength}


@pytest.fixture(scope="module")
def corpus():
    return pa.concat_tables(
        batch.table for batch in read_documents(need_data("mail", "see docs/phishing.md"))
    )


def shuffled(table):
    return table.take(np.random.default_rng(1).permutation(len(table)))


def test_a_shuffle_of_the_corpus_is_predicted_almost_without_error(corpus):
    rows = answers(pipeline_of("phishing"), shuffled(corpus))
    assert accuracy(rows) >= 0.993
    for label in ("ham", "phishing"):
        assert accuracy([row for row in rows if row["label"] == label]) >= 0.98


@pytest.mark.parametrize("order", [shuffled, lambda table: table], ids=["shuffled", "sorted"])
def test_training_on_old_mail_carries_over_to_recent_lures_and_newsletters(corpus, order):
    pipeline = pipeline_of("phishing")
    process(pipeline, order(corpus))
    for label, least in (("phishing", 0.85), ("ham", 0.95)):
        mails = written_mail(f"tuning_{label}")
        assert accuracy(answers(pipeline, learn=False, mail=mails, label=[label] * len(mails))) >= least


@pytest.mark.parametrize(
    ("truth", "labels"),
    [
        ("phishing", ["Junk", "november-spam", "notified_phish", "casino_spam", "isPhishing", "1.0", " 1 "]),
        (
            "ham",
            ["nospam", "is_not_spam", "isNotSpam", "non-phishing", "not a scam", "0", "-1", "11", "Inbox"],
        ),
        (None, [None, " ", "?", "Unknown", "n/a", "unlabelled"]),
    ],
)
def test_a_label_teaches_the_class_that_it_means(truth, labels):
    assert {label: Phishing.truth(label) for label in labels} == dict.fromkeys(labels, truth)


def test_the_log_says_once_what_a_label_teaches_unless_it_names_the_class(caplog):
    caplog.set_level("INFO")
    pipeline, labels = pipeline_of("phishing"), ["ham", "Betrug", "Quarantine", "unsorted"]
    for _ in range(2):
        answers(pipeline, mail=[compose(LURE)] * 4, label=labels)
    assert caplog.messages == [
        "The label 'Betrug' teaches ham.",
        "The label 'Quarantine' teaches phishing.",
        "The label 'unsorted' teaches nothing.",
    ]


def test_a_risky_attachment_is_seen_behind_many_harmless_ones():
    mail = EmailMessage()
    mail["Subject"] = "Photos"
    for name in [*(f"{number}.png" for number in range(50)), "last.exe"]:
        mail.add_attachment(b"x", "application", "octet-stream", filename=name)
    assert "last.exe" in answers(pipeline_of("phishing"), mail=[mail.as_bytes()])[0]["reasons"]


def test_a_verdict_gives_its_reasons():
    [row] = answers(pipeline_of("phishing"), mail=[compose(LURE)])
    assert row["prediction"] == "phishing"
    assert row["reasons"].split("; ")[:3] == [
        "the sender poses as paypal but writes from mailer.example",
        "a link shows www.paypal.com but leads to 203.0.113.5",
        "a link leads to the bare address 203.0.113.5",
    ]


def test_a_reported_campaign_is_caught_though_it_shows_no_deceit():
    pipeline = pipeline_of("phishing")
    mail = compose("From: ann@example.org\nSubject: otters\n\nSeven otters paddle around our granite harbour")
    rows = answers(pipeline, mail=[mail] * 8, label=["phishing"] * 8)
    assert (rows[0]["prediction"], rows[-1]["prediction"]) == ("ham", "phishing")
    assert rows[-1]["reasons"].startswith("it is much like earlier phishing")


@pytest.mark.parametrize(
    ("cue", "deceit", "honest"),
    [
        ("disguised_link", "[www.bank.example](http://x.example)", "[www.x.example](http://go.x.example)"),
        ("disguised_link", "[www.a.example](http://b.example)", "[www.a.example](http://a.list-manage.com)"),
        ("numeric_link", "http://0xCB007105/", "http://203.example/"),
        ("hidden_link", "http://bank.example@x.example/", "http://x.example/@bank"),
        ("look_alike", "http://paypa1.com/", "http://paypal.co.uk/"),
        ("look_alike", "http://apple.com.x.example/", "http://pineapple.example/"),
        ("look_alike", "http://xn--pple-43d.com/", "http://xn--mnchen-3ya.de/"),
        ("free_hosting", "https://x.pages.dev/", "https://x.dev/"),
        ("redirect", "https://x.example/?to=https://y.example", "https://x.example/?to=y"),
        ("address_in_link", "https://x.example/#me@y.example", "https://shop.example/u?me@y.example"),
        ("action_away", "[Sign in](https://x.example)", "[Sign in](https://login.shop.example)"),
    ],
)
def test_a_deceitful_link_is_told_from_an_honest_one(cue, deceit, honest):
    assert cue in cues_of(f"From: news@shop.example\n\n{deceit}")
    assert cue not in cues_of(f"From: news@shop.example\n\n{honest}")


@pytest.mark.parametrize(
    ("cue", "deceit", "honest"),
    [
        ("false_brand", "From: Micr0soft <a@x.example>", "From: Microsoft <a@office.com>"),
        ("false_brand", "From: Outlook <a@outlook.com>", "From: Market Outlook <a@marketoutlook.example>"),
        ("false_domain", 'From: "y.example" <a@x.example>', 'From: "x.example" <a@mail.x.example>'),
        (
            "reply_elsewhere",
            "From: a@x.example\nReply-To: a@gmail.com",
            "From: a@gmail.com\nReply-To: a@gmail.com",
        ),
        ("risky_attachment", "Attach: bill.pdf.HTML", "Attach: bill.html.pdf"),
        ("mixed_letters", "Subject: Pa\u0443ment", "Subject: \u041e\u043f\u043b\u0430\u0442\u0430 PDF"),
        ("threat", "Subject: Sus\u200bpénded", "Subject: Surprised"),
    ],
)
def test_a_deceitful_header_is_told_from_an_honest_one(cue, deceit, honest):
    assert cue in cues_of(f"{deceit}\n\nHello")
    assert cue not in cues_of(f"{honest}\n\nHello")


def same_evidence(one, other):
    return np.array_equal(one.terms, other.terms) and np.array_equal(one.cues, other.cues)


def test_dates_and_mailbox_headers_are_no_evidence():
    headers = b"Status: RO\nDate: 3 Dec 2004 00:36 -0100\nReceived: by x\nTo: b@y.example\nList-Id: z\n"
    assert same_evidence(evidence(headers + compose(LURE)), evidence(compose(LURE)))
    assert same_evidence(evidence(compose(f"{LURE}\nFri, 3 Dec 2004")), evidence(compose(LURE)))


def test_html_is_no_evidence():
    texts = Path(written.__file__).with_name("tuning_ham.txt").read_text(encoding="utf-8").split("%%\n")
    for text in (written.LINK.sub(r"\2", text) for text in texts):
        assert same_evidence(evidence(compose(text)), evidence(compose(text, as_html=False)))


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Type: multipart/mixed; boundary=a\n\nverify now",
        b"Content-Type: multipart/mixed; boundary=a\n\n--a\nContent-Type: text/plain\n\nverify now",
        b"Content-Type: text/plain; charset=unheard-of\n\n\xe9 verify now",
        b"Content-Type: text/plain; charset=utf-8\n\n\xff verify now",
        b"Content-Transfer-Encoding: base64\n\n" + base64.b64encode(b"verify now").rstrip(b"="),
        b"Content-Type: text/html\n\n<p style='display:none'>pad</p><script>pad</script><b>verify now",
        b"Content-Type: text/html\nContent-Disposition: attachment; filename=a.html\n\n<p>verify now",
        b"\n<html><body>verify now",
        b"no blank line comes first\nPlease: verify now\n\n",
    ],
)
def test_the_text_is_found_in_broken_mime_wrong_charsets_and_attachments(rest):
    mail = parse_mail(b"\xef\xbb\xbfFrom: Ann, <ann@example.org>\n" + rest)
    assert mail.sender == "ann@example.org"
    assert mail.text.split()[-2:] == ["verify", "now"]
    assert "pad" not in mail.text


PIECES = [
    b"\n",
    b"\n\n",
    b"--a",
    b"\xff",
    b"=?utf-8?b?",
    b"?=",
    b"<",
    b">",
    b"@",
    b"http://",
    b"<a href=",
    b".",
]
PIECES += [b"From: ", b"Subject: ", b"Content-Type: ", b"multipart/mixed; boundary=a", b"message/rfc822"]
PIECES += [b"text/html", b"\nContent-Transfer-Encoding: base64", b"xn--", b"%ff", b"{0}", b"&#xD800;", b"\r"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=40))
def test_any_bytes_get_a_verdict_or_a_reject(pieces):
    result = process(pipeline_of("phishing", memory=1), mail=[b"".join(pieces)], label=["ham"])
    assert len(result.outputs) + len(result.rejects) == 1


def test_what_is_no_mail_is_rejected_with_its_reason():
    nested = b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(2000))
    mails = [base64.b64encode(data).decode() for data in (b"\0\1", b"\n\n", nested)] + ["no base64!", None]
    result = process(pipeline_of("phishing"), mail=mails)
    reasons = ["not_mail", "empty_mail", "not_mail", "not_base64", "no_mail"]
    assert [reject.fault.reason for reject in result.rejects] == reasons


def test_endless_headers_are_refused():
    with pytest.raises(ValueError, match="headers are longer than 64 KB"):
        parse_mail(b"From: " + b"a," * 100_000 + b"\n\nHello")


def test_neither_a_large_inline_picture_nor_unclosed_tags_hide_a_link():
    picture = b'<img src="data:image/png;base64,' + b"A" * 10**6 + b'">'
    unclosed = b"<p>" + b"".join(b"<b id=%d>" % number for number in range(1000)) + b"<p>x" * 1000
    mail = parse_mail(b"Content-Type: text/html\n\n" + picture + unclosed + b'<a href="http://x.example">')
    assert [link.target for link in mail.links] == ["http://x.example"]


@pytest.mark.parametrize("form", [" a{}", "/a{}", " a{}='>'", " a{}<b"])
def test_a_tag_with_endless_attributes_keeps_only_those_that_are_read(form):
    attributes = "".join(map(form.format, range(9_000)))
    page = f"""<!-- <p x=" --><a{attributes} HREF = 'http://x.example/"x' href=y>Sign in</a>"""
    assert simplified(page) == """<!-- <p x=" --><a href="http://x.example/&quot;x">Sign in</a>"""
    assert parse_mail(f"Content-Type: text/html\n\n{page}".encode()).links == [
        Link("Sign in", 'http://x.example/"x')
    ]


def test_a_long_page_reads_as_a_short_one_does():
    page = (
        f"<html><head><title>pad</title><script>if (a<b) {{ {'pad; ' * 200} }}</script></head><body>"
        f"<p {'title=pad ' * 100} style='display:none'>pad</p><a href=http://x.example>verify</a> now"
    )
    short, long = (
        parse_mail(f"Content-Type: text/html\n\n{page}<!--{' ' * size}-->".encode())
        for size in (0, LONG_MARKUP)
    )
    assert short == long
    assert long.text.split() == ["verify", "now"]


def test_no_link_is_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        page = f'Content-Type: text/html\n\n<img src="{address}"><a href="{address}">here</a>'
        assert "127.0.0.1" in answers(pipeline_of("phishing"), mail=[page.encode()])[0]["reasons"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
