import pytest

from tests.loopback import serving
from tests.needs import need_data


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """An empty folder, an empty cache, and a mirror that has nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with serving(tmp_path) as (address, _):
        monkeypatch.setenv("IDESTREAM_MIRROR", address)
        yield


def test_the_demo_plays_kdd99_on_three_models_and_leaves_a_report(cli, tmp_path):
    need_data("kddcup.data_10_percent.gz")
    code, out, err = cli("demo", "--seconds", 0.5, "--port", 0)
    assert code == 0
    assert "http://127.0.0.1:" in err
    assert all(word in out for word in ("kdd99", "ide", "birch", "som"))
    assert "kdd99" in (tmp_path / "idestream-demo.html").read_text()


@pytest.mark.slow
def test_with_no_data_and_no_network_it_says_so_and_plays_a_drifting_stream(cli, monkeypatch):
    monkeypatch.delenv("IDESTREAM_DATA", raising=False)
    code, _, err = cli("demo", "--seconds", 1, "--port", 0)
    first, *rest = err.splitlines()
    assert code == 0
    assert "generated drifting stream" in first
    assert any("drift" in line.lower() for line in rest)
