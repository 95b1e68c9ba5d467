"""The wizard on a converted system, adding a disk to its pools."""

import asyncio

import pytest

from tests.support.machines import GIB, RUN_ID, debian, disk, mount, part, plan_for, pools_of
from tests.support.piloting import StubBackend, run_status, wizard
from tests.workflows.test_conversion import SECRET
from zinstall.model.event import Event
from zinstall.model.journal import PASSPHRASE, NodeRecord, Private, Question
from zinstall.model.machine import Zfs
from zinstall.planner.attach import plan_attach

OLD_DISK = debian().disks[0]


def converted(*others, encryption="none"):
    """A system that was moved from /dev/sda to /dev/sdb, and runs from there."""
    job = plan_for(debian(), pool={"encryption": encryption}).job
    layout = job.layout
    target = layout.disks[0]
    parts = [
        part(f"/dev/sdb{p.number}", "zfs_member", partition_uuid=p.guid) for p in target.partitions
    ]
    machine = debian().but(
        disks=(disk("/dev/sdb", *parts), *others),
        mounts=(mount("/", layout.environment.root, "zfs"),),
        fstab=(),
        zfs=Zfs(loaded=True, imported=pools_of(layout, "/dev/sdb")),
    )
    return StubBackend(machine, run_status(job, private=Private(leftovers=())))


@pytest.mark.parametrize("encryption", ["none", "native"])
async def test_the_old_disk_becomes_a_mirror(encryption):
    backend = converted(OLD_DISK, encryption=encryption)
    async with wizard(backend) as user:
        await user.sees("This system runs on ZFS", "> Attach a disk")
        for absent in ("Convert", "Sync", "Abort", "Stop", "Look only"):
            assert absent not in user.screen
        await user.press("enter")
        await user.sees("from before the conversion", "part of the imported pool")
        await user.picks("/dev/sda")
        await user.sees("Everything on /dev/sda will be erased", "no going back", "mirrors of 2")
        await user.press("f3")
        await user.scrolls_to("$ zpool attach")
        await user.press("escape")
        await user.types("erase sdb")
        await user.sees("Nothing is erased until")
        assert backend.plan is None
        await user.types("erase sda")
        await user.sees("The disk is attached", "resilvered")
        await user.press("escape")
        await user.sees("> Attach a disk")
        assert "Abort" not in user.screen
    assert [d.device for d in backend.plan.job.disks] == ["/dev/sda"]
    assert backend.requests[0].passphrase is None


async def test_luks_asks_once_for_the_present_passphrase_and_again_if_it_is_wrong():
    backend = converted(disk("/dev/sdc"), encryption="luks")
    question = Question(key=PASSPHRASE, text="")
    backend.endings = [Event(kind="end", outcome="refused", text="No luck.", question=question)]
    async with wizard(backend) as user:
        await user.accepts("> Attach a disk", "> /dev/sdc")
        await user.sees("the passphrase that it has now")
        await user.types("not the right one")
        await user.sees("To be installed")
        await user.types("erase sdc")
        await user.sees("No luck.")
        await user.types(SECRET)
        await user.sees("The disk is attached")
    given = [request.passphrase.get_secret_value() for request in backend.requests]
    assert given == ["not the right one", SECRET]


async def test_a_small_disk_is_refused_and_windows_needs_consent():
    windows = disk("/dev/sdd", part("/dev/sdd1", "ntfs"))
    backend = converted(disk("/dev/sdc", size=50 * GIB), windows)
    async with wizard(backend) as user:
        await user.accepts("> Attach a disk", "> /dev/sdc")
        await user.sees("is too small")
        await user.picks("/dev/sdd")
        await user.sees("holds Windows")
        await user.types("yes")
        await user.press("escape")
        await user.accepts("> /dev/sdd")
        await user.types("yes")
        await user.types("erase sdd")
        await user.sees("The disk is attached")


async def test_without_another_disk_it_says_so():
    async with wizard(converted()) as user:
        await user.accepts("> Attach a disk")
        await user.sees("No disk can be attached")


async def test_a_running_attachment_is_watched(monkeypatch):
    async def endless():
        yield Event(kind="note", text="Still at it.")
        await asyncio.sleep(60)

    backend = converted(disk("/dev/sdc"))
    present = backend.record
    journal = run_status(plan_attach(backend.machine, present, "/dev/sdc", RUN_ID).job).journal
    title = "Update the boot configuration"
    nodes = [NodeRecord(name=name, title=title, state="done", seconds=65) for name in "ab"]
    backend.last_run = backend.last_run.but(journal=journal.but(nodes=nodes), running=True)
    monkeypatch.setattr(backend, "follow", endless)
    async with wizard(backend) as user:
        await user.sees("Attaching a disk", "Still at it.")
        assert user.screen.count("1 min 05 s") == 2


async def test_an_unfinished_attachment_is_resumed_or_aborted():
    backend = converted(disk("/dev/sdc"), encryption="luks")
    present = backend.record
    job = plan_attach(backend.machine, present, "/dev/sdc", RUN_ID[:-1] + "2").job
    backend.last_run = run_status(job, "failed")
    backend.endings = [Event(kind="end", outcome="failed", text="No luck.")]
    async with wizard(backend) as user:
        await user.sees("Attaching unnamed disk, serial SDC, 100 GiB is unfinished")
        assert "Attach a disk" not in user.screen
        await user.picks("Resume the attachment")
        await user.sees("The pool is encrypted")
        await user.types(SECRET)
        await user.sees("No luck.", "The pools hold all that they did")
        await user.picks("Abort the attachment")
        await user.picks("Abort, and wipe")
        await user.sees("Everything on the new disk is lost", "serial SDC")
        assert "SDB" not in user.screen
