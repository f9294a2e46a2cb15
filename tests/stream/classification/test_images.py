import numpy as np
import pytest
from PIL import ExifTags, Image

from idestream_core.errors import UserError
from idestream_core.models.classification.features.pictures import decoding
from idestream_core.models.classification.features.pictures.decoding import decode
from tests.samples import sample_table, saved
from tests.stream.classification.using import accuracy, answers, pipeline_of, process

# Smooth, so that it survives JPEG, and different under every turn and flip.
RAMP = Image.fromarray(np.dstack([*np.mgrid[0:256:8, 0:240:5], np.full((32, 48), 90)]).astype(np.uint8))
GREY = RAMP.convert("L")


def images(**parameters):
    return pipeline_of("images", network="thumbnail", **parameters)


def noise(seed):
    return saved(Image.fromarray(np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)))


def with_orientation(picture, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return saved(picture, "JPEG", exif=exif, quality=95)


@pytest.mark.parametrize(
    ("data", "due"),
    [
        pytest.param(with_orientation(RAMP.rotate(90, expand=True), 6), RAMP, id="turned"),
        pytest.param(
            with_orientation(RAMP.transpose(Image.Transpose.FLIP_LEFT_RIGHT), 2), RAMP, id="mirrored"
        ),
        pytest.param(saved(RAMP.convert("CMYK"), "JPEG", quality=95), RAMP, id="cmyk"),
        pytest.param(saved(RAMP.convert("RGBA")), RAMP, id="opaque"),
        pytest.param(saved(RAMP.quantize(), "GIF"), RAMP, id="palette"),
        pytest.param(saved(GREY), GREY.convert("RGB"), id="grey"),
        pytest.param(saved(Image.fromarray(np.asarray(GREY, np.uint16) * 257)), GREY, id="16 bits"),
        pytest.param(saved(Image.new("LA", (9, 9))), Image.new("RGB", (9, 9), "white"), id="clear"),
        pytest.param(saved(Image.new("L", (1, 50_000), 7)), Image.new("L", (9, 9), 7), id="thin"),
    ],
)
def test_a_picture_is_read_as_a_person_sees_it(data, due):
    assert np.abs(decode(data, 16).astype(int) - decode(saved(due), 16)).mean() < 3


def test_damaged_and_oversized_pictures_are_rejects_that_name_their_file(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 2000)
    pictures = [
        saved(RAMP, "JPEG")[:-100],
        b"text",
        saved(RAMP, "EPS"),
        saved(RAMP.resize((50, 50))),
        saved(RAMP),
    ]
    result = process(images(), image=pictures, name=list("abcde"))
    assert [reject.fault.reason for reject in result.rejects] == ["not_image"] * 3 + ["too_large"]
    assert result.rejects[0].fault.detail.startswith("a: ")
    assert result.outputs["name"].to_pylist() == ["e"]


def test_the_stack_and_each_learner_tell_classes_apart():
    first, *rows = answers(images(), sample_table("image", 90))
    assert (first["prediction"], first["confidence"]) == (None, 0)
    for column in ("prediction", "kmeans", "bayes", "boost"):
        assert all(row[column] == row["label"] for row in rows[45:])


def test_no_class_is_forgotten_when_they_come_one_after_another():
    pipeline = images(memory=32)
    process(pipeline, sample_table("image", 300).sort_by("label"))
    assert accuracy(answers(pipeline, sample_table("image", 30, seed=1), learn=False)) == 1


def test_a_copy_matches_its_original_highly_and_others_match_nothing():
    pictures = [*map(noise, range(20)), noise(7)]
    first, *others, copy = answers(images(), image=pictures, name=[f"{n}.png" for n in range(21)])
    assert (first["nearest"], first["band"]) == (None, None)
    assert {row["band"] for row in others[5:]} == {"low"}
    assert (copy["nearest"], copy["similarity"], copy["band"]) == ("7.png", 1, "high")
    assert copy["also_near"].count("low)") == 2


def test_a_picture_without_a_name_is_matched_by_its_row():
    assert answers(images(), image=[noise(0), noise(1), noise(1)])[-1]["nearest"] == "row 1"


def test_more_labels_than_the_limit_are_refused_and_not_answered_wrongly():
    with pytest.raises(UserError, match=r"more than 2 different labels.*images\.max_classes"):
        answers(images(max_classes=2), image=[*map(noise, range(5))], label=list("abcdc"))
