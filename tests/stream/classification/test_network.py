"""The tests that need the real network."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import ExifTags, Image

from idestream_core.errors import UserError
from idestream_producers.readers.documents import read_documents
from tests.needs import need_data
from tests.samples import saved

pytestmark = pytest.mark.images

NETWORK = "timm/resnet18.a1_in1k"


def embed(network, *pictures):
    from idestream_core.models.classification.features.pictures import PictureEncoder

    encoded = PictureEncoder(network).encode(pa.table({"image": list(pictures)}))
    return np.array([picture.embedding for picture in encoded.values])


@pytest.fixture(scope="module")
def flowers():
    return need_data("images/flowers.tar.gz", "see docs/images.md")


@pytest.fixture(scope="module")
def photos(flowers):
    return next(read_documents(flowers)).table["image"].to_pylist()[:2]


def test_flowers_are_told_apart_at_least_as_well_as_by_any_base_learner(cli, flowers, tmp_path):
    out = tmp_path / "out.jsonl"
    assert cli("run", flowers, "--model", "images", "--shuffle", 1, "--out", out).code == 0
    second_half = [json.loads(line) for line in out.read_text().splitlines()[500:]]
    stack, *members = (
        np.mean([row[column] == row["label"] for row in second_half])
        for column in ("prediction", "kmeans", "bayes", "boost")
    )
    assert len(second_half) == 500
    assert stack >= max(0.85, *members)


def test_a_network_in_a_folder_embeds_like_the_one_by_name(photos):
    from idestream_core.models.classification.features.pictures.network import network_folder

    assert np.array_equal(embed(str(network_folder(NETWORK)), *photos), embed(NETWORK, *photos))


def test_a_turned_or_cmyk_copy_embeds_like_its_original(photos):
    photo, exif = Image.open(io.BytesIO(photos[0])), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    turned = saved(photo.rotate(90, expand=True), exif=exif)
    original, *copies, other = embed(
        NETWORK, photos[0], turned, saved(photo.convert("CMYK"), "JPEG", quality=98), photos[1]
    )
    assert min(copy @ original for copy in copies) > 0.99 > other @ original


def test_a_folder_with_only_pickled_weights_is_refused(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        embed(str(tmp_path))


def test_a_folder_with_another_kind_of_network_is_refused(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(UserError, match="is not a timm network"):
        embed(str(tmp_path))
