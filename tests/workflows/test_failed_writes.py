"""A write that does not fit leaves what was there before, and nothing else."""

import contextlib
import os
import resource
import stat

import pytest

from tests.support.machines import answers_for
from tests.unit.test_formats import FORMAT_1
from zinstall.control.bug_report.bundle import write_bundle
from zinstall.control.documents import save_answers
from zinstall.engine.events import EventReader, EventWriter
from zinstall.engine.state import read_as
from zinstall.model.errors import BadInput
from zinstall.model.event import Event
from zinstall.model.journal import Journal
from zinstall.system.tree import Tree


@contextlib.contextmanager
def room_for(size):
    """The kernel then cuts a write short and fails the next, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_bundle({"log.txt": "a line"}, path),
        lambda path: save_answers(answers_for(), path),
    ],
)
def test_a_named_file_that_does_not_fit_leaves_its_name_free(tmp_path, write):
    with pytest.raises(BadInput, match="Cannot write"), room_for(20):
        write(str(tmp_path / "file"))
    assert os.listdir(tmp_path) == []
    write(str(tmp_path / "file"))
    content = (tmp_path / "file").read_bytes()
    with pytest.raises(BadInput, match="exists already"):
        write(str(tmp_path / "file"))
    assert (tmp_path / "file").read_bytes() == content


def test_a_systems_file_is_never_left_half_written(tmp_path):
    (tmp_path / "fstab").write_text("as it was")
    for name in ("fstab", "sheet"):
        with pytest.raises(OSError, match=f"too large: '{tmp_path}/{name}'"), room_for(20):
            Tree(tmp_path).write(f"/{name}", "x" * 100)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"fstab": "as it was"}


def test_a_systems_file_keeps_its_owner_mode_and_attributes(tmp_path):
    (path := tmp_path / "crypttab").write_text("old")
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(0o2750)
    with contextlib.suppress(OSError):
        os.setxattr(path, "user.note", b"kept")
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    Tree(tmp_path).write("/crypttab", "new")
    found = path.stat()
    assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (*owner, 0o2750)
    assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == attributes
    assert path.read_text() == "new"


def test_a_run_that_cannot_be_recorded_leaves_the_last_one_in_force(control):
    last, new = (read_as(Journal, FORMAT_1 / f"{n}journal.json") for n in ("", "attach-"))
    state = control.state
    state.save(last)
    state.events_path.write_text("its log")
    with pytest.raises(OSError, match=r"journal\.json"), room_for(100):
        state.begin(new)
    assert (state.load(), state.events_path.read_text()) == (last, "its log")
    state.begin(new)
    assert (state.load(), read_as(Journal, state.folder / "previous-journal.json")) == (new, last)
    assert not state.events_path.exists()


def test_the_log_holds_whole_lines_and_counts_those_that_it_lacks(tmp_path):
    with contextlib.closing(EventWriter(path := tmp_path / "log")) as log:
        log.emit(Event(kind="note", text="before"))
        size = path.stat().st_size
        with room_for(size + 10):
            for _ in range(3):
                log.emit(Event(kind="note", text="lost"))
        assert path.stat().st_size == size
        log.emit(Event(kind="note", text="after"))
    assert [event.text for event in EventReader(path).whole_log(False)] == [
        "before",
        "The log lacks 3 events here, which could not be written.",
        "after",
    ]


def test_a_line_that_a_power_cut_tore_is_no_news_to_the_next_run(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text('{"kind": "command", "te')
    follower = EventReader.from_now(path)
    with contextlib.closing(EventWriter(path)) as events:
        events.emit(Event(kind="begin"))
    assert [event.kind for event in follower.new_events()] == ["begin"]
    assert [event.kind for event in EventReader(path).whole_log(False)] == ["warning", "begin"]
