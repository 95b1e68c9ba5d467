"""Files that a release wrote must open whole in every later one. Add fixtures; never edit them."""

import json
import tomllib
from pathlib import Path

import pytest

from steps.convert import NODES
from zinstall.cli.documents import load_answers
from zinstall.engine.state import read_journal

FORMAT_1 = Path(__file__).parent / "fixtures/format-1"


def assert_holds(loaded, written):
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(loaded[key], value)
    elif isinstance(written, list):
        for pair in zip(loaded, written, strict=True):
            assert_holds(*pair)
    else:
        assert loaded == written


def test_a_journal_recorded_in_a_guest():
    journal = read_journal(FORMAT_1 / "journal.json")
    assert_holds(journal.model_dump(), json.loads((FORMAT_1 / "journal.json").read_text()))
    assert [record.name for record in journal.nodes] == [node.name for node in NODES]


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.toml")), ids=lambda path: path.name)
def test_saved_answers(path):
    assert_holds(load_answers(str(path)).model_dump(), tomllib.loads(path.read_text()))
