"""Checkpoints written earlier must load. `python -m tests.stream.test_saved_checkpoints` writes them anew."""

import lzma
from pathlib import Path

import pytest

from idestream_core.data.batch import Batch
from idestream_core.data.state import dumps, loads
from idestream_core.models.registry import MODELS
from idestream_core.pipeline.pipeline import Pipeline, load, save
from tests.stream.subjects import settings_for, table_for

FOLDER = Path(__file__).parent / "checkpoints"


def halves(name):
    table = table_for(name)
    half = table.num_rows * 3 // 5
    return Batch.of(table[:half]), Batch.of(table[half : half + 200])


def models_in(saved):
    return dumps(loads(loads(saved)["parts"][0].tobytes())["fleet"])


@pytest.mark.parametrize("name", MODELS)
def test_a_checkpoint_on_disk_loads_whole_and_goes_on_where_it_stopped(name):
    saved = lzma.decompress((FOLDER / f"{name}.xz").read_bytes())
    learnt, rest = halves(name)
    pipeline = Pipeline(settings_for(name))
    load(pipeline, saved)
    assert models_in(save(pipeline)) == models_in(saved)

    outputs = pipeline.process(rest).outputs.to_pydict()
    assert outputs["row"][0] == learnt.size
    answers = outputs.get("cluster") or outputs["prediction"]
    assert {-1, None}.isdisjoint(answers)
    assert len(set(answers)) > 1


if __name__ == "__main__":
    for model in MODELS:
        trained = Pipeline(settings_for(model))
        trained.process(halves(model)[0])
        size = (FOLDER / f"{model}.xz").write_bytes(lzma.compress(save(trained)))
        print(f"{model}: {size:,} bytes")
