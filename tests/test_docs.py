"""The manual against the product. pytest also runs the examples that begin with >>>."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from idestream.cli import COMMANDS, cli
from idestream_core.data.batch import Batch
from idestream_core.models.registry import MODELS
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.pipeline.saving import load, save
from idestream_core.settings import Settings
from tests.stream.subjects import table_for

ROOT = Path(__file__).parents[1]
every_page = pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@every_page
def test_links_lead_to_files_and_headings_that_exist(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@every_page
def test_commands_are_shown_with_options_that_they_have(page):
    text = page.read_text().replace("\\\n", "")
    for name, rest in re.findall(rf"\bidestream ({'|'.join(COMMANDS)})\b([^`|\n]*)", text):
        options = cli.get_command(None, name).params
        known = {spelling for option in options for spelling in [*option.opts, *option.secondary_opts]}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known | {"--help"}


def test_the_example_of_a_new_model_runs_and_continues_from_saved_state(monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    monkeypatch.setitem(sys.modules, "leader", module := ModuleType("leader"))
    monkeypatch.setitem(MODELS, "leader", "leader:Leader")
    exec(code, vars(module))

    table = table_for("ide")
    first, second = (Pipeline(Settings(("leader",))) for _ in range(2))
    first.process(Batch.of(table[:500]))
    load(second, save(first))
    outputs = second.process(Batch.of(table[500:1000])).outputs
    assert outputs == first.process(Batch.of(table[500:1000])).outputs
    assert len(outputs["cluster"].unique()) > 1
