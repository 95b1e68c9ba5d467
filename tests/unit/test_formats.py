"""Files that a release wrote must open whole in every later one. Add fixtures; never edit them."""

import json
import tomllib
from typing import Literal

import pytest

from steps.common.system_record import described_by
from tests.support import FIXTURES
from zinstall.control.documents import load_answers
from zinstall.engine.events import EventReader
from zinstall.engine.formats import FORMATS, Format, decode, encode
from zinstall.engine.state import State, read_as
from zinstall.model.answers import ANSWERS_VERSION, Answers
from zinstall.model.backup import Replicas
from zinstall.model.base import Frozen
from zinstall.model.errors import Failure
from zinstall.model.journal import Journal, Private
from zinstall.model.layout import BootEnvironment
from zinstall.model.machine import Machine
from zinstall.model.recovery import RecoveryJournal
from zinstall.model.speed import Measurements
from zinstall.model.system_record import SystemRecord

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

LAYOUT_KEYS = """
    os_name firmware boot_id source_uuid disks boot_pool root_pool datasets copied_mounts retired
    loaders packages run topology luks may_decrypt swap arc_max initramfs signed_folder
    removable_by_default retired_arrays staying_names source_stack uncopied rescue attachment
    replica_of upkeep has_handover_menu
""".split()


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


@pytest.mark.parametrize("kind", [kind for kind in FORMATS if "version" in kind.model_fields])
def test_each_version_has_its_migrations(kind):
    current = ANSWERS_VERSION if kind is Answers else kind.model_fields["version"].default
    assert FORMATS[kind].version == current


class Note(Frozen):
    version: Literal[3] = 3
    lines: tuple[str, ...]


@pytest.fixture
def with_notes(monkeypatch):
    migrations = (lambda old: {"text": old["word"]}, lambda old: {"lines": old["text"].split()})
    monkeypatch.setitem(FORMATS, Note, Format("note", lambda _: iter(()), "", migrations))


@pytest.mark.parametrize(
    "stored", [{"version": 1, "word": "a"}, {"version": 2, "text": "a"}, Note(lines=("a",))]
)
def test_every_earlier_version_is_migrated(with_notes, stored):
    assert decode(Note, json.dumps(dict(stored))) == Note(lines=("a",))


@pytest.mark.parametrize(
    ("stored", "cause"),
    [({"version": 1}, "what version 1 must"), ({"version": 4}, "newer zinstall")],
)
def test_what_cannot_be_migrated_is_called_what_it_is(with_notes, stored, cause):
    with pytest.raises(ValueError, match=cause):
        decode(Note, json.dumps(stored))


@pytest.mark.parametrize("change", [{"run_id": "none"}, {"nodes": ()}, {"pool_guids": {}}])
def test_a_journal_that_would_not_open_replaces_none(computer, change):
    state, journal = State(computer.host), read_as(Journal, FORMAT_1 / "journal.json")
    state.save(journal)
    with pytest.raises(Failure, match="The journal is not saved"):
        state.save(journal.but(**change))
    assert state.load() == journal


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.toml")), ids=lambda path: path.name)
def test_saved_answers(path):
    assert_holds(load_answers(str(path)).model_dump(), tomllib.loads(path.read_text()))


def test_a_restored_root_may_be_named_for_a_time_of_day():
    journal = read_as(Journal, FORMAT_1 / "journal.json")
    restored = BootEnvironment("rpool/ROOT/debian-12:00:00", "bpool/BOOT/debian")
    record = described_by(journal).but(layout=journal.layout.with_environment(restored))
    assert decode(SystemRecord, encode(record).decode()).layout.environment == restored


@pytest.mark.parametrize("name", ["journal.json", "backup-journal.json"])
def test_every_kind_of_job_is_stored_as_one_table(name):
    stored = json.loads(encode(read_as(Journal, FORMAT_1 / name)))
    assert sorted(stored["layout"]) == sorted(LAYOUT_KEYS)
