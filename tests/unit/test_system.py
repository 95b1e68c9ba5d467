import asyncio
import json
import os
import subprocess

import psutil
import pytest

from tests.support.fakes.computer import write_files
from tests.support.machines import debian
from tests.support.samples.fstab import FSTABS
from tests.support.samples.lsblk import LISTINGS, OWN_LISTINGS
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.tables import fstab_entries
from zinstall.planner.storage.disks import obstacles
from zinstall.system.block import parse_lsblk
from zinstall.system.files import write_atomically
from zinstall.system.kernels import installed_kernels
from zinstall.system.mounts import parse_mountinfo
from zinstall.system.runner import CommandFailed, Runner
from zinstall.system.tree import Tree


async def test_arguments_and_output_are_bytes_that_stay_as_they_are():
    words = ["$(true) *", "", "caf\u00e9 \udcff", "--x=1"]
    assert (await Runner().run(command("printf", "%s|", *words))).out == "|".join(words) + "|"


async def test_a_command_is_logged_and_its_input_is_not():
    events = []
    with pytest.raises(CommandFailed, match="status 3"):
        await Runner(events.append).run(
            command("sh", "-c", "wc -c; echo oh >&2; exit 3"), stdin=b"tangerine"
        )
    assert sorted((event.kind, event.text) for event in events[1:-1]) == [
        ("output", "9"),
        ("output", "oh"),
    ]
    assert (events[0].argv[0], events[-1].status, events[-1].seconds > 0) == ("sh", 3, True)
    assert "tangerine" not in repr(events)


async def test_a_missing_program_is_named():
    with pytest.raises(Failure, match="no-such-program is not installed"):
        await Runner().run(command("no-such-program"))


async def test_a_timeout_ends_the_whole_process_group(tmp_path):
    with pytest.raises(Failure, match="no answer"):
        await Runner().run(
            command("sh", "-c", 'sleep 60 & echo $! >"$0"; wait', tmp_path / "pid"), timeout=0.5
        )
    await asyncio.sleep(0.1)
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_links_resolve_inside_a_tree(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/absolute").symlink_to("/srv/x")
    (tmp_path / "etc/climbing").symlink_to("../../../../srv/x")
    (tmp_path / "etc/loop").symlink_to("loop")
    tree = Tree(tmp_path)
    assert tree.path("/etc/absolute") == tree.path("/etc/climbing") == tmp_path / "srv/x"
    with pytest.raises(Failure, match="loop"):
        tree.path("/etc/loop")


def test_kernels_are_ordered_by_number(tmp_path):
    for version in ("6.12.9-amd64", "6.12.10+deb13-amd64", "6.1.0-37-amd64"):
        write_files(
            tmp_path,
            {f"boot/vmlinuz-{version}": "", f"lib/modules/{version}/modules.dep": "a.ko: zfs.ko\n"},
        )
    write_files(
        tmp_path, {"lib/modules/6.12.9-amd64/modules.dep": "updates/dkms/zfs.ko.xz: spl.ko\n"}
    )
    found = [(kernel.version, kernel.has_zfs) for kernel in installed_kernels(Tree(tmp_path))]
    assert found == [
        ("6.1.0-37-amd64", False),
        ("6.12.9-amd64", True),
        ("6.12.10+deb13-amd64", False),
    ]


def test_mount_tables_are_unescaped_and_hold_no_credentials():
    (found,) = parse_mountinfo(
        "9 1 0:5 /a\\040b /m\\012n rw shared:1 - cifs //s/x rw,username=owner\n"
    )
    assert (found.subtree, found.target, found.options) == ("/a b", "/m\nn", ("rw", "rw"))


@pytest.mark.parametrize("text", FSTABS.values(), ids=FSTABS)
def test_fstab_is_read_as_mount_reads_it(text, tmp_path):
    (path := tmp_path / "fstab").write_text(text)
    listing = subprocess.run(
        ["findmnt", "-J", "--tab-file", path], capture_output=True, check=True
    ).stdout
    expected = [
        (row["source"], os.path.normpath(row["target"]), row["fstype"])
        for row in json.loads(listing)["filesystems"]
    ]
    assert [(e.source, e.target, e.filesystem) for e in fstab_entries(text)] == expected


@pytest.mark.parametrize("listing", OWN_LISTINGS.values(), ids=OWN_LISTINGS)
def test_the_one_free_disk_is_offered(listing):
    machine = debian(mounts=(), disks=parse_lsblk(listing))
    assert [disk.path for disk in machine.disks if not obstacles(machine, disk)] == ["/dev/sdz"]


@pytest.mark.parametrize("listing", LISTINGS.values(), ids=LISTINGS)
def test_no_disk_that_is_in_use_is_offered(listing):
    disks = parse_lsblk(listing)
    assert disks
    for disk in disks:
        if any(
            device.mountpoints or device.kind not in ("disk", "part", "loop")
            for device in disk.tree()
        ):
            assert obstacles(debian(mounts=(), disks=disks), disk)


def test_a_replaced_file_is_flushed_under_its_new_name(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda fd: flushed.append(os.readlink(f"/proc/self/fd/{fd}")))
    write_atomically(tmp_path / "journal", b"new")
    assert flushed == [f"{tmp_path}/.journal.new", f"{tmp_path}/journal", str(tmp_path)]
