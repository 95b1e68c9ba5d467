"""Files that a release wrote must open whole in every later one. Add fixtures; never edit them."""

import json
import tomllib

import pytest

from steps.workflows import WORKFLOWS
from tests.support import FIXTURES
from zinstall.control.documents import load_answers
from zinstall.engine.events import EventReader
from zinstall.engine.state import read_as
from zinstall.model.backup import Replicas
from zinstall.model.journal import STEPS, Journal, Private
from zinstall.model.machine import Machine
from zinstall.model.recovery import RecoveryJournal
from zinstall.model.speed import Measurements

FORMAT_1 = FIXTURES / "format-1"
# journal.json was recorded in a guest, and the other records of runs on the pretend computer.
KINDS = {
    **dict.fromkeys(sorted(path.name for path in FORMAT_1.glob("*journal.json")), Journal),
    "private.json": Private,
    "disks.json": Replicas,
    "recovery.json": RecoveryJournal,
    "bench.json": Measurements,
    "machine.json": Machine,
}


def assert_holds(loaded, written):
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(loaded[key], value)
    elif isinstance(written, list):
        for pair in zip(loaded, written, strict=True):
            assert_holds(*pair)
    else:
        assert loaded == written


@pytest.mark.parametrize("name", KINDS)
def test_stored_files(name):
    loaded = read_as(KINDS[name], FORMAT_1 / name)
    assert_holds(loaded.model_dump(), json.loads((FORMAT_1 / name).read_text()))


def test_a_log():
    path = FORMAT_1 / "events.jsonl"
    loaded = [event.model_dump() for event in EventReader(path).whole_log(False)]
    assert_holds(loaded, [json.loads(line) for line in path.read_text().splitlines()])


def test_the_workflows_have_the_steps_that_their_journals_list():
    nodes = {name: tuple(node.name for node in w.nodes) for name, w in WORKFLOWS.items()}
    assert nodes == STEPS


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.toml")), ids=lambda path: path.name)
def test_saved_answers(path):
    assert_holds(load_answers(str(path)).model_dump(), tomllib.loads(path.read_text()))
