"""Mount options and quotas are carried over, or dropped by consent."""

import errno
import shutil
import struct
import subprocess

import pytest

from steps.convert.restrictions import copy_projects
from tests.support.fakes.computer import write_files
from tests.support.machines import (
    codes,
    commands_of,
    debian,
    found,
    levels,
    mount,
    part,
    plan_for,
    rescued,
)
from zinstall.control.runs import new_journal
from zinstall.model.machine import ContainerStore
from zinstall.model.quotas import Limit, Quotas
from zinstall.planner.source.mount_options import restrictions
from zinstall.probe.quotas import probe_quotas
from zinstall.system import quotas
from zinstall.system.installation import Installation
from zinstall.system.threads import Stop

CONSENT = {"mount_options": "continue"}
LIMITS = (
    Limit(kind="user", owner=1000, size=2048, files=9),
    Limit(kind="project", owner=7, size=1),
)


def with_mounts(*lines, live=None, **changes):
    """Each line is a mount point and its options in fstab."""
    rows = [(f"/dev/sda{n}", *line.split()) for n, line in enumerate(lines, 3)]
    return debian(
        own=[part(device, "ext4") for device, *_ in rows],
        mounts=[mount(place, device, options=live or ("rw",)) for device, place, _ in rows],
        fstab="".join(f"{device} {place} ext4 {options}\n" for device, place, options in rows),
        **changes,
    )


def properties(plan, place):
    """With what the dataset inherits from those above it."""
    name, merged = plan.layout.mounted_datasets[place], {}
    for dataset in plan.layout.datasets:
        merged |= dataset.properties if f"{name}/".startswith(f"{dataset.name}/") else {}
    return {key: value for key, value in merged.items() if key != "canmount"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("defaults", {}),
        ("ro", {"readonly": "on"}),
        ("ro,rw", {}),
        ("sync,noatime", {"sync": "always", "atime": "off"}),
        ("user,exec", {"setuid": "off", "devices": "off"}),
    ],
)
def test_options_become_properties(options, expected):
    plan = plan_for(with_mounts(f"/home {options}"))
    assert (properties(plan, "/home"), properties(plan, "/root")) == (expected, {})
    assert codes(plan, "blocker") == []


def test_a_mount_that_is_read_only_now_stays_so_unless_the_rescue_made_it_so():
    machine = with_mounts("/home defaults", live=("ro",))
    assert properties(plan_for(machine), "/home") == {"readonly": "on"}
    assert properties(plan_for(rescued(machine), source={"root": "/dev/sda2"}), "/home") == {}


def test_a_mount_inside_a_read_only_one_stays_writable():
    plan = plan_for(with_mounts("/srv ro,noexec", "/srv/a/inbox defaults"))
    assert properties(plan, "/srv/a/inbox") == {"readonly": "off", "exec": "on"}


def test_what_would_stop_the_copy_is_set_after_it_and_lifted_in_reverse():
    limited = {"/home": Quotas(read=("user", "project"), limits=LIMITS)}
    plan = plan_for(with_mounts("/home ro,sync,usrquota,prjquota", quotas=limited))
    assert "zfs create -u rpool/home" in commands_of(plan, "datasets")
    assert commands_of(plan, "boot")[-3:] == [
        "zfs set userquota@1000=2048 userobjquota@1000=9 projectquota@7=1 rpool/home",
        "zfs set readonly=on rpool/home",
        "zfs set sync=always rpool/home",
    ]
    assert list(map(str, restrictions(plan.job, plan.selection, lifted=True))) == [
        "zfs set sync=standard rpool/home",
        "zfs set readonly=off rpool/home",
        "zfs set userquota@1000=none userobjquota@1000=none projectquota@7=none rpool/home",
    ]
    assert codes(plan, "blocker") == []


@pytest.mark.parametrize(
    ("line", "limits", "drop", "lost"),
    [
        ("/usr ro", None, [], "ro"),
        ("/var nodev", None, [], "nodev"),
        ("/home noexec", None, ["/home"], "noexec"),
        ("/home nosymfollow", None, [], "nosymfollow"),
        ("/home usrjquota=aquota.user", None, [], "user quotas, whose limits cannot be read"),
        ("/home usrquota", Quotas(read=("user",), limits=LIMITS), ["/home"], "its quotas"),
        ("/home defaults", Quotas(others=("a default",)), [], "a default"),
    ],
)
def test_what_cannot_be_carried_over_takes_consent_on_record(line, limits, drop, lost):
    place = line.split()[0]
    machine = with_mounts(line, quotas={place: limits} if limits else {})
    [(level, text)] = found(plan_for(machine, datasets={"drop": drop}), "mount-options")
    assert (level, f"{place} ({lost})" in text) == ("blocker", True)
    plan = plan_for(machine, datasets={"drop": drop}, source=CONSENT)
    assert levels(plan, "mount-options") == ["warning"]
    journal = new_journal(plan, plan.layout.disks[0].partition("efi").guid)
    assert journal.private.selection.dropped_options == {place: (lost,)}


def test_the_consent_to_hide_a_container_store_is_on_record():
    store = ContainerStore(engine="Docker", path="/var/lib/docker", driver="btrfs")
    plan = plan_for(debian(container_stores=(store,)), source={"containers": "continue"})
    assert plan.selection.hidden_stores == ("/var/lib/docker",)


async def test_no_pass_writes_under_a_restriction(computer, control):
    write_files(computer.root, {"etc/fstab": "UUID=old-root / ext4 sync 0 1\n"})
    await control.convert()
    pool, during = computer.pools["rpool"], set()
    assert pool.properties["sync"] == "always"
    write_files(computer.source, {"home/owner/new": "a new chapter"})
    computer.on_command = lambda words: (
        during.add(pool.properties["sync"]) if words[0] in ("rsync", "update-grub") else None
    )
    assert (await control.go_on(sync_again=True)).outcome == "done"
    assert (during, pool.properties["sync"]) == ({"standard"}, "always")


def kernel_with(monkeypatch, users):
    """quotactl, with the structures of linux/quota.h and linux/dqblk_xfs.h."""

    def ask(request, kind, device, owner=0):
        if request == 0x5805:
            return struct.pack("bH", 1, 0x1 | 0x2 | 0x4)  # groups are only counted
        if isinstance(users, OSError):
            raise users
        for number, (hard, soft, files) in sorted(users.items()):
            if number >= owner:
                return struct.pack("8Q2I", hard, soft, 5, files, 0, 5, 0, 0, 0, number)
        raise OSError(errno.ENOENT, "no more")

    monkeypatch.setattr(quotas, "_ask", ask)


def test_the_enforced_limits_are_read(computer, monkeypatch):
    kernel_with(monkeypatch, {0: (0, 0, 0), 5: (0, 0, 0), 1000: (2, 1, 9), 1001: (0, 1, 0)})
    limits = (LIMITS[0], Limit(kind="user", owner=1001, size=1024))
    assert probe_quotas(Installation(computer.host)) == {"/": Quotas(read=("user",), limits=limits)}


def test_limits_that_cannot_be_read_are_not_taken_for_none(computer, monkeypatch):
    kernel_with(monkeypatch, OSError(errno.ENOSYS, "an old format"))
    [read] = probe_quotas(Installation(computer.host)).values()
    assert read == Quotas(others=("user quotas, whose limits cannot be read",))


@pytest.mark.skipif(not shutil.which("mkfs.xfs"), reason="needs xfsprogs")
def test_project_numbers_are_copied_and_no_link_is_followed(scratch, mounts):
    subprocess.run(["mkfs.xfs", "-q", "-d", f"file,name={scratch}/image,size=300m"], check=True)
    top = mounts.mount(scratch / "xfs", "-o", "loop", scratch / "image")
    write_files(top, {f"{side}/{n}": "" for side in ("old", "new") for n in ("a/file", "other")})
    for side in ("old", "new"):
        (top / side / "a/link").symlink_to("../other")
    subprocess.run(["chattr", "-p", "7", "+P", top / "old/a"], check=True)
    subprocess.run(["chattr", "-p", "7", top / "old/a/file"], check=True)
    copy_projects(f"{top}/old", f"{top}/new", Stop())
    copied = [quotas.project_of(f"{top}/new/{name}") for name in ("a", "a/file", "other")]
    assert copied == [(7, True), (7, False), (0, False)]
