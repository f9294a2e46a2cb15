import gzip
import io
import mailbox
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idestream_core.errors import UserError
from idestream_producers.readers import documents, members
from idestream_producers.readers.documents import holds_documents, read_documents

MAIL = b"From: ann@example.org\nSubject: hello\n\nHello.\n"
MBOX = b"From ann Mon Jan  1 00:00:00 2024\n" + MAIL + b"\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def rows(path):
    assert holds_documents(path)
    return [row for batch in read_documents(path) for row in batch.table.to_pylist()]


@pytest.mark.parametrize("container", ["", "all.zip", "all.tar.gz"])
@pytest.mark.parametrize(
    ("files", "labels"),
    [
        ({"cats/1.jpg": b"x", "dogs/old/2.PNG": b"x", "LICENSE.txt": b"x"}, ["cats", "dogs"]),
        ({"pets/cats/1.jpg": b"x", "pets/dogs/2.jpg": b"x", "pets/dogs/._2.jpg": b"x"}, ["cats", "dogs"]),
        ({"1.jpg": b"x", "2.jpg": b"x", "Thumbs.db": b"x"}, [None, None]),
        ({"ham.mbox": MBOX * 2, "phishing.mbox.gz": gzip.compress(MBOX)}, ["ham", "ham", "phishing"]),
        ({"ham/00001.7c53": MAIL, "phishing/2024.mbox": MBOX}, ["ham", "phishing"]),
        ({"cur/17.host:2,S": MAIL, "new/18.host": MAIL}, [None, None]),
        ({"ham/cur/17.host": MAIL, "phishing/new/18.host": MAIL}, ["ham", "phishing"]),
        ({"Inbox": MBOX, "Inbox.msf": b"index", "Spam": MBOX}, ["Inbox", "Spam"]),
    ],
)
def test_labels_come_from_sub_folders_and_mboxes(tmp_path, container, files, labels):
    path = pack(tmp_path / container, files) if container else write(tmp_path, files)
    assert [row.get("label") for row in rows(path)] == labels


def test_a_lone_sub_folder_is_a_label_but_an_archives_top_folder_is_not(tmp_path):
    files = {"phishing/1.eml": MAIL}
    assert rows(write(tmp_path / "new", files))[0]["label"] == "phishing"
    assert "label" not in rows(pack(tmp_path / "new.zip", files))[0]


@pytest.mark.parametrize(
    ("name", "content", "names"),
    [("a.eml", MAIL, ["a.eml"]), ("ham.mbox", MBOX * 2, ["ham.mbox#1", "ham.mbox#2"])],
)
def test_a_single_file_is_unlabelled_and_names_its_messages(tmp_path, name, content, names):
    assert rows(write(tmp_path, {name: content}) / name) == [{"name": each, "mail": MAIL} for each in names]


@pytest.mark.parametrize(
    "files",
    [
        {"day1.csv": b"a,b\n1,2\n", "plot.png": b"x"},
        {"export.txt": b"Title: readings\nFrom sensor,to\n1,2\n"},
    ],
)
def test_tables_are_not_taken_for_documents(tmp_path, files):
    assert not holds_documents(write(tmp_path, files))


@given(
    st.lists(st.lists(st.sampled_from(["From here", "", "a: b", "x" * 50])), min_size=1), st.integers(1, 99)
)
def test_an_mbox_splits_as_it_was_written_wherever_a_read_ends(tmp_path, monkeypatch, bodies, read_size):
    monkeypatch.setattr(documents, "BATCH_BYTES", read_size)
    path = tmp_path / "in.mbox"
    path.write_bytes(b"")
    written = [MAIL + "".join(f"{line}\n" for line in body).encode() for body in bodies]
    box = mailbox.mbox(path)
    for message in written:
        box.add(message)
    box.close()
    assert [row["mail"].rstrip() for row in rows(path)] == [message.rstrip() for message in written]


def test_an_mbox_with_bare_carriage_returns_loses_no_message(tmp_path):
    path = write(tmp_path, {"in.mbox": (MBOX * 2).replace(b"\n", b"\r")}) / "in.mbox"
    assert [row["mail"] for row in rows(path)] == [MAIL] * 2


def test_an_mbox_saved_on_windows_loses_no_message(tmp_path):
    content = b"\xef\xbb\xbf" + (MBOX * 2).replace(b"\n", b"\r\n")
    found = rows(write(tmp_path, {"Inbox": content}) / "Inbox")
    assert [row["mail"].rstrip() for row in found] == [MAIL.replace(b"\n", b"\r\n").rstrip()] * 2


@pytest.mark.parametrize("name", ["in.mbox", "in"])
def test_an_oversized_message_is_a_fault_and_the_next_is_read(tmp_path, monkeypatch, name):
    monkeypatch.setattr(documents, "MAX_BYTES", 1000)
    monkeypatch.setattr(documents, "BATCH_BYTES", 500)
    large = b"x" * 9000 + b"\n"
    write(tmp_path, {"in.mbox": MBOX + large + MBOX, "in/1.eml": MAIL + large, "in/2.eml": MAIL})
    [batch] = read_documents(tmp_path / name)
    assert {index: fault.reason for index, fault in batch.faults.items()} == {0: "too_large"}
    assert batch.table["mail"].to_pylist() == [None, MAIL]


def test_a_damaged_file_in_a_folder_is_a_fault_and_the_next_is_read(tmp_path):
    [batch] = read_documents(write(tmp_path, {"1.eml.gz": gzip.compress(MAIL)[:-9], "2.eml": MAIL}))
    assert batch.faults[0].reason == "unreadable"
    assert batch.table["mail"].to_pylist() == [None, MAIL]


@pytest.mark.parametrize("name", ["bomb.zip", "bomb.tar.gz"])
def test_an_archive_that_unpacks_to_far_too_much_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(members, "SMALL_BYTES", 1000)
    with pytest.raises(UserError, match="times its size"):
        rows(pack(tmp_path / name, {"1.jpg": bytes(10**6)}))


def test_a_cut_off_archive_is_an_error(tmp_path):
    path = pack(tmp_path / "all.tar.gz", {f"{n}.jpg": bytes(range(n % 256)) * n for n in range(200)})
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(UserError, match="damaged or cut off"):
        list(read_documents(path))


def test_nothing_is_extracted(tmp_path):
    path = pack(tmp_path / "all.tar.gz", {"../out.jpg": b"x", "/in.jpg": b"x"})
    assert [row["name"] for row in rows(path)] == ["in.jpg"]
    assert list(tmp_path.iterdir()) == [path]
