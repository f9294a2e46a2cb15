import gzip
import hashlib
import zipfile
from dataclasses import replace

import pytest

from idestream_core.errors import UserError
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_producers.datasets.catalogue import DATA_SETS, download_folder
from idestream_producers.datasets.download import DownloadError, content_hashes
from idestream_producers.sources import SourceOptions, open_source
from tests.loopback import serving
from tests.needs import DATA, lacking

TABLE = b"".join(b",".join([b"%d" % (row + 1)] * 55) + b"\n" for row in range(3))


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """Nothing is on disk yet, and a small covertype is published on loopback."""
    monkeypatch.delenv("IDESTREAM_DATA", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "covtype.data.gz").write_bytes(gzip.compress(TABLE))
    with serving(tmp_path) as (address, asked):

        def published_as(*names):
            urls = tuple(f"{address}/{name}" for name in names)
            return replace(DATA_SETS["covertype"], urls=urls, sha256=hashlib.sha256(TABLE).hexdigest())

        published_as.address, published_as.asked = address, asked
        yield published_as


def labels(data_set):
    return [label for batch in data_set.open().batches() for label in batch.table["label"].to_pylist()]


def test_a_data_set_is_downloaded_once_with_a_progress_bar(publisher, capsys):
    data_set = publisher("covtype.data.gz")
    assert labels(data_set) == labels(data_set) == ["1", "2", "3"]
    assert publisher.asked == ["/covtype.data.gz"]
    assert "Downloading covtype.data.gz: 100%" in capsys.readouterr().err


def test_the_hash_is_of_the_content_however_it_is_packed(publisher, tmp_path):
    with zipfile.ZipFile(tmp_path / "covertype.zip", "w") as archive:
        archive.writestr("covtype.info", "About it")
        archive.write(tmp_path / "covtype.data.gz", "covtype.data.gz")
    assert labels(publisher("covertype.zip")) == ["1", "2", "3"]


@pytest.mark.parametrize("served", [gzip.compress(TABLE + b"1\n"), gzip.compress(TABLE)[:-9], b"<html>", b""])
def test_other_content_is_refused_and_not_kept(publisher, tmp_path, served):
    (tmp_path / "bad").write_bytes(served)
    with pytest.raises(DownloadError, match=r"Put covtype\.data\.gz in a folder.*IDESTREAM_DATA"):
        publisher("bad").open()
    assert not list(download_folder().iterdir())


def test_the_next_host_is_tried_when_one_fails(publisher):
    assert labels(publisher("gone", "covtype.data.gz")) == ["1", "2", "3"]


def test_a_mirror_replaces_the_publishers(publisher, monkeypatch):
    monkeypatch.setenv("IDESTREAM_MIRROR", publisher.address)
    assert labels(publisher("gone")) == ["1", "2", "3"]
    assert publisher.asked == ["/covtype.data.gz"]


def test_the_data_folder_comes_before_any_download(publisher, tmp_path, monkeypatch):
    monkeypatch.setenv("IDESTREAM_DATA", str(tmp_path))
    assert labels(publisher("covtype.data.gz")) == ["1", "2", "3"]
    assert publisher.asked == []


def test_another_table_under_a_data_sets_name_is_refused(publisher, tmp_path, monkeypatch):
    monkeypatch.setenv("IDESTREAM_DATA", str(tmp_path))
    (tmp_path / "covtype.data.gz").write_text("1,2\n")
    with pytest.raises(UserError, match="does not hold the data set covertype"):
        labels(publisher("gone"))


@pytest.fixture(params=DATA_SETS)
def real(request):
    data_set = DATA_SETS[request.param]
    if not DATA or not data_set.find():
        lacking(data_set.name, f"put {data_set.files[0]} in the folder IDESTREAM_DATA")
    return data_set


def test_the_catalogue_has_the_real_hash_and_size(real):
    assert real.sha256 in content_hashes(real.find())
    sizes = [(batch.size, len(batch.faults)) for batch in real.open().batches()]
    assert tuple(map(sum, zip(*sizes, strict=True))) == (real.records, 0)


def test_a_run_uses_every_listed_feature(real):
    source = open_source(real.name, SourceOptions(limit=200))
    pipeline = Pipeline(source.complete(Settings()))
    *_, result = (pipeline.process(batch) for batch in source.batches())
    assert len(result.features) == real.features
    assert ("time" if real.time else "label") in result.outputs.column_names
