"""The manual's reference pages name everything that the product has, so that nothing new goes unlisted."""

import dataclasses
import inspect
import re
from pathlib import Path
from typing import get_args

import pytest
from river import base

import idestream
from idestream.cli import COMMANDS, cli
from idestream.estimators.birch import LeafSummaries
from idestream.estimators.som import NodeLabel
from idestream_consumers.kafka.notices import reject_messages
from idestream_consumers.reporting.answers import CHANGE_KEYS, CLUSTER_KEYS
from idestream_consumers.sinks.results import reject_table
from idestream_core.data.batch import Fault
from idestream_core.models.events import Aspect, Event, EventType, FeatureChange
from idestream_core.models.registry import MODELS, model_class
from idestream_core.models.snapshot import ClusterView, Snapshot
from idestream_core.pipeline.result import Reject

ROOT = Path(__file__).parents[1]
MODEL_PAGES = {"ide": "ide-stream", "birch": "models", "som": "models", "consensus": "models"}


def section(page, heading=None):
    """The text under a heading, up to the next of the same level or above."""
    text = (ROOT / f"docs/{page}.md").read_text()
    if heading is None:
        return text
    level, rest = re.search(rf"^(#+) {heading}\n(.*)", text, re.MULTILINE | re.DOTALL).groups()
    return re.split(rf"^#{{1,{len(level)}}} ", rest, flags=re.MULTILINE)[0]


def named(text):
    """The first word of each code span."""
    return set(re.findall(r"`([\w-]+)[^`\n]*`", text))


def listed(text):
    """The same, in the first column of the tables."""
    return named("\n".join(re.findall(r"^\|(.*?)(?<!\\)\|", text, re.MULTILINE)))


def test_the_commands_and_options_are_those_listed():
    options = [option for name in COMMANDS for option in cli.get_command(None, name).params]
    spellings = {spelling for option in options for spelling in [*option.opts, *option.secondary_opts]}
    assert set(COMMANDS) <= listed(section("commands"))
    assert listed(section("commands", "Options")) == spellings - {"source"}


@pytest.mark.parametrize("name", MODELS)
def test_each_models_parameters_and_outputs_are_listed(name):
    model = model_class(name)
    assert set(model.parameter_type.__struct_fields__) <= named(section(MODEL_PAGES.get(name, name)))
    assert set(model.outputs) <= listed(section("outputs", "Assignments"))


def test_the_types_and_fields_of_events_are_those_listed():
    never_written = {"snapshot", "code"}
    fields = {*Event.__struct_fields__, *FeatureChange.__struct_fields__} - never_written
    assert listed(section("outputs", "Events")) == {*get_args(EventType), *fields}
    assert set(get_args(Aspect)) <= listed(section("drift", "What can change"))


def test_the_fields_of_changes_and_clusters_are_those_listed():
    assert listed(section("outputs", "Changes")) == set(CHANGE_KEYS)
    assert listed(section("outputs", "Clusters")) == set(CLUSTER_KEYS)


def test_the_fields_and_reasons_of_rejects_are_listed():
    sources = (path for folder in ("producers", "stream") for path in (ROOT / folder).rglob("*.py"))
    reasons = {reason for path in sources for reason in re.findall(r'Fault\(\s*"(\w+)"', path.read_text())}
    assert "ragged" in reasons
    assert reasons | set(reject_table([]).column_names) <= listed(section("outputs", "Rejects"))


def test_the_fields_of_a_workers_rejects_are_listed():
    [(_, message, _)] = reject_messages([Reject(0, 0, 0, Fault("", "", b""))], {"partition": 0}, True)
    assert set(re.findall(r'"(\w+)":', message.decode())) <= listed(section("outputs"))


def test_every_public_python_name_is_listed():
    classes = (idestream.IDEStream, idestream.Birch, idestream.SOM, idestream.Consensus, idestream.Analysis)
    members = {name for cls in classes for name in dir(cls) if not name.startswith("_")}
    parameters = {
        name for model in MODEL_PAGES for name in model_class(model).parameter_type.__struct_fields__
    }
    arguments = {name for cls in classes[:-1] for name in inspect.signature(cls).parameters}
    own = (members | arguments) - parameters - set(dir(base.Clusterer)) - {"model_type"}
    fields = {field.name for cls in (Snapshot, ClusterView) for field in dataclasses.fields(cls)}
    assert {*idestream.__all__, *own, *fields} <= listed(section("python"))
    assert {*LeafSummaries._fields, *NodeLabel._fields} <= named(section("python"))
