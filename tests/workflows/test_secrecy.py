"""File names are stored no more openly than their files."""

import os
import shutil

import pytest
from click.testing import CliRunner

from tests.support.fakes.computer import write_files
from tests.workflows.test_conversion import fail, unreadable
from zinstall.cli import cli
from zinstall.engine.launch import protect_names
from zinstall.planner.source.leftovers import left_on_old_disks
from zinstall.system.confined import mount_id
from zinstall.system.host import Host
from zinstall.system.secrecy import is_more_open

NAME = "letter to my lawyer"
PLAIN, LOCKED, IN_LVM, OTHER = "8:1", "253:0", "253:1", "253:2"


def files_that_name_it(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if NAME.encode() in path.read_bytes()]


def host_with(root, mounts):
    lines = (
        f"{mount_id(os.fsencode(path))} 0 {number} / {path} rw - {kind} none rw\n"
        for path, (number, kind) in mounts.items()
    )
    write_files(
        root,
        {
            "proc/self/mountinfo": "".join(lines),
            f"sys/dev/block/{PLAIN}/size": "1",
            f"sys/dev/block/{LOCKED}/dm/uuid": "CRYPT-LUKS2-one",
            f"sys/dev/block/{OTHER}/dm/uuid": "CRYPT-LUKS2-another",
            f"sys/dev/block/{IN_LVM}/dm/uuid": "LVM-volume",
        },
    )
    (root / f"sys/dev/block/{IN_LVM}/slaves").mkdir()
    (root / f"sys/dev/block/{IN_LVM}/slaves/dm-0").symlink_to(root / f"sys/dev/block/{LOCKED}")
    return Host(root=root)


@pytest.mark.parametrize(
    ("place", "home", "kind", "expected"),
    [
        (PLAIN, PLAIN, "xfs", False),
        (PLAIN, LOCKED, "xfs", True),
        (PLAIN, IN_LVM, "xfs", True),
        (LOCKED, IN_LVM, "xfs", False),
        (LOCKED, PLAIN, "xfs", False),
        (LOCKED, OTHER, "xfs", True),
        (LOCKED, "0:50", "ecryptfs", True),
        (PLAIN, "0:50", "fuse.gocryptfs", True),
    ],
)
async def test_a_place_needs_every_key_of_the_files(scratch, place, home, kind, expected):
    host = host_with(scratch, {"/proc": (place, "xfs"), "/sys": (home, kind)})
    assert await is_more_open(host, "/proc/not yet made", ["/sys"]) is expected


async def test_a_dataset_that_zfs_cannot_be_asked_about_may_be_encrypted(scratch):
    """As in a container, which has no zfs command."""
    host = host_with(scratch, {"/proc": (PLAIN, "xfs"), "/sys": ("0:50", "zfs")})
    assert await is_more_open(host, "/proc", ["/sys"])
    assert not await is_more_open(host, "/sys/cache", ["/sys"])


async def test_an_encrypted_homes_names_stay_off_the_old_root(computer, control, monkeypatch):
    async def is_more_open(*_):
        return True

    write_files(computer.source, {f"home/owner/{NAME}": "text"})
    await control.convert(until="copy")
    assert files_that_name_it(control.state.folder)
    monkeypatch.setattr("steps.convert.passes.is_more_open", is_more_open)
    assert (await control.go_on()).outcome == "done"
    assert files_that_name_it(control.state.folder) == []
    assert files_that_name_it(control.state.runtime / "inventories")


@pytest.mark.parametrize("answer", ["exclude", "accept"])
async def test_the_log_and_the_journal_keep_found_names_off_the_old_root(
    computer, control, monkeypatch, answer
):
    async def is_more_open(*_):
        return True

    for module in ("steps.convert.passes", "zinstall.engine.launch"):
        monkeypatch.setattr(f"{module}.is_more_open", is_more_open)
    state, path = control.state, f"/home/owner/{NAME}"
    write_files(computer.source, {path[1:]: "text"})
    choices = {"datasets": {"drop": ["/home"]}, "source": {"exclude": ["/home/owner/scratch"]}}
    await control.convert(until="prerequisites", **choices)
    await protect_names(state)
    fail(computer, *unreadable(computer, path[1:]))
    assert (await control.go_on()).question.paths == (path,)
    assert state.load().current.question.paths == (path,)
    assert (await control.go_on(answer=answer, until="copy")).outcome == "paused"
    assert files_that_name_it(state.folder) == []
    assert NAME in state.events_path.read_text()

    shutil.rmtree(state.runtime)
    computer.reboot()
    assert "/(name not kept)" in [n for x in left_on_old_disks(state.load()) for n in x.names]
    assert (await control.go_on()).outcome == "done"
    private = state.load().private
    assert (*private.selection.exclude, *private.accepted) == ("/home/owner/scratch", path)
    assert files_that_name_it(state.folder) == []
    assert NAME in computer.copy_of("var/lib/zinstall/journal.json").read_text()


def test_copy_keeps_an_encrypted_folders_names_out_of_the_cache(folders, monkeypatch):
    async def is_more_open(*_):
        return True

    cache, runtime = folders.scratch / "cache", folders.scratch / "runtime"
    environment = {"XDG_CACHE_HOME": str(cache), "XDG_RUNTIME_DIR": str(runtime)}
    words = ["copy", str(folders.source), str(folders.target)]
    (folders.source / NAME).write_text("text")
    assert CliRunner(env=environment).invoke(cli, words).exit_code == 0
    assert files_that_name_it(cache)
    monkeypatch.setattr("zinstall.cli.copy.is_more_open", is_more_open)
    assert CliRunner(env=environment).invoke(cli, words).exit_code == 0
    assert (files_that_name_it(cache), len(files_that_name_it(runtime))) == ([], 1)
