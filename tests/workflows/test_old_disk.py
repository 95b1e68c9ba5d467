"""The record of what stays on the old disk, and the consents that an erase takes."""

import json
from unittest.mock import AsyncMock, Mock

import pytest

from steps.common.system_record import described_by
from steps.convert.leftovers import record_leftovers
from steps.recover.takeover import _record_of
from tests.support import FIXTURES
from tests.support.fakes.computer import write_files
from tests.support.machines import (
    ATTACH_ID,
    GIB,
    codes,
    debian,
    disk,
    found,
    mount,
    part,
    plan_for,
    treatments,
)
from tests.support.piloting import known_from, run_status, wizard
from tests.wizard.test_attach import OLD_DISK, converted
from tests.workflows.test_conversion import THESIS, fail, unreadable
from zinstall.engine.state import read_as
from zinstall.model.backup import Replicas
from zinstall.model.errors import Refused
from zinstall.model.journal import Journal, Private
from zinstall.model.leftovers import Leftover
from zinstall.model.machine import BtrfsSubvolume
from zinstall.model.smart import SmartReport
from zinstall.planner.attach import plan_attach
from zinstall.planner.backup.plan import plan_backup
from zinstall.planner.boot.boot_modes import UNCOMMITTED
from zinstall.planner.source.leftovers import left_on_old_disks, uncopied_storage
from zinstall.planner.source.volumes import source_views
from zinstall.planner.storage.erasing import FAILING, OTHER_SYSTEM, UNCOPIED, consents_used, guarded
from zinstall.planner.text.wording import next_steps
from zinstall.system import lvm
from zinstall.system.host import Host
from zinstall.system.runner import Runner
from zinstall.system.tree import Tree

PHOTOS = Leftover(kind="filesystem", names=("/mnt/photos",), uuids=("uuid-sda2",))
DYING = disk(
    "/dev/sdc", smart=SmartReport(health="failing", health_notes=("self-assessment failed",))
)
COMMANDS = ("convert", "attach", "backup")


def erasing(command, target, private=None, consents=(), awaits_commit=False):
    backend = converted(target)
    machine, system = backend.machine, backend.record
    if command == "convert":
        other = debian().but(disks=(disk("/dev/vda", part("/dev/vda1", "ext4")), target), fstab=())
        plan = plan_for(other.but(mounts=(mount("/", "/dev/vda1"),)), target.path)
    elif command == "attach":
        plan = plan_attach(machine, system, target.path, ATTACH_ID, install=True)
    else:
        plan = plan_backup(machine, system, (), target.path, ATTACH_ID, install=True)
    last = run_status(backend.last_run.journal.job, private=private or Private(leftovers=()))
    return guarded(plan, known_from(last, awaits_commit), consents)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_failing_target_is_a_blocker_with_one_way_past(command):
    assert codes(erasing(command, DYING, consents=(UNCOPIED, OTHER_SYSTEM)), "blocker") == [FAILING]
    agreed = erasing(command, DYING, consents=(FAILING,))
    assert (codes(agreed, "blocker"), consents_used(agreed.findings)) == ([], (FAILING,))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_consent_to_erase_another_system_is_recorded(command):
    windows = disk("/dev/sdc", part("/dev/sdc1", "ntfs"))
    assert codes(erasing(command, windows, consents=(FAILING,)), "blocker") == [OTHER_SYSTEM]
    agreed = erasing(command, windows, consents=(OTHER_SYSTEM,))
    assert (codes(agreed, "blocker"), consents_used(agreed.findings)) == ([], (OTHER_SYSTEM,))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_erase_lists_what_only_that_disk_has(command):
    private = Private(leftovers=(PHOTOS,), accepted=("/srv/bad",), left_behind=("/srv/db",))
    refused = erasing(command, OLD_DISK, private, (OTHER_SYSTEM, FAILING))
    ((level, words),) = found(refused, UNCOPIED)
    assert level == "blocker"
    assert all(name in words for name in ("/mnt/photos", "/srv/bad", "/srv/db"))
    agreed = erasing(command, OLD_DISK, private, (UNCOPIED,))
    assert (codes(agreed, "blocker"), consents_used(agreed.findings)) == ([], (UNCOPIED,))
    assert found(erasing(command, disk("/dev/sdc"), private), UNCOPIED) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_only_the_old_disk_waits_for_the_commit(command):
    every = (UNCOPIED, OTHER_SYSTEM, FAILING)
    assert codes(erasing(command, OLD_DISK, None, every, True), "blocker") == ["uncommitted"]
    assert codes(erasing(command, disk("/dev/sdc"), None, every, True), "blocker") == []


def test_the_released_consent_still_covers_volumes():
    private = Private(leftovers=(PHOTOS.but(kind="volume"),))
    assert codes(erasing("attach", OLD_DISK, private), "blocker") == [UNCOPIED]
    assert codes(erasing("attach", OLD_DISK, private, (OTHER_SYSTEM,)), "blocker") == []


def recorded(machine, **tables):
    plan = plan_for(machine, **tables)
    return {(x.kind, *x.names) for x in uncopied_storage(machine, plan.job.origin, plan.selection)}


def test_what_is_mounted_by_hand_from_the_systems_disk_is_copied_or_on_record():
    machine = debian(
        disk("/dev/sdb"),
        disk("/dev/sdc", part("/dev/sdc1", "ext4")),
        own=[part("/dev/sda3", "ext4"), part("/dev/sda4", "exfat"), part("/dev/sda5", size=GIB)],
        mounts=[
            mount("/mnt/photos", "/dev/sda3"),
            mount("/media/share", "/dev/sda4", "exfat"),
            mount("/media/stick", "/dev/sdc1"),
        ],
    )
    chosen = treatments(plan_for(machine))
    assert (chosen["/mnt/photos"], chosen["/media/stick"]) == ("copy", "skip")
    always = {"/media/share (exfat 20.0 GiB)", "/dev/sda5 (unknown 1.0 GiB)"}
    assert {name for _, name in recorded(machine)} == always
    skipped = recorded(machine, source={"mounts": {"/mnt/photos": "skip"}})
    assert {name for _, name in skipped} == {*always, "/mnt/photos (ext4 20.0 GiB)"}


def test_subvolumes_and_snapshots_that_stay_are_on_record():
    root = mount("/", "/dev/sda2", "btrfs", subtree="/@", options=("subvol=/@",))
    subvolumes = (
        BtrfsSubvolume(number="/dev/sda2", path="/@", is_snapshot=False),
        BtrfsSubvolume(number="/dev/sda2", path="/@archive", is_snapshot=False),
        BtrfsSubvolume(number="/dev/sda2", path="/@/.snapshots/1", is_snapshot=True),
    )
    machine = debian(subvolumes=subvolumes).but(mounts=(root, *debian().mounts[1:]))
    assert recorded(machine) == {("subvolume", "/@archive"), ("snapshot", "/.snapshots/1")}


async def test_files_that_a_copied_mount_hides_are_on_record(scratch, monkeypatch):
    monkeypatch.setattr("steps.convert.leftovers.probe_subvolumes", AsyncMock(return_value=()))
    machine = debian(own=[part("/dev/sda3", "ext4")], mounts=[mount("/home", "/dev/sda3")])
    plan = plan_for(machine)
    last = run_status(plan.job, private=Private(selection=plan.selection))
    run = AsyncMock(machine=machine, origin=plan.job.origin, journal=last.journal)
    run.private, run.host = last.journal.private, Host(Runner(), scratch)
    write_files(
        run.host.path(source_views(plan.job.origin)["/"]), {"home/old/diary": "", "etc/x": ""}
    )
    await record_leftovers(run)
    assert run.update.call_args.kwargs["private"].leftovers == (
        Leftover(kind="hidden", names=("/home/old/diary",), uuids=("uuid-sda2",)),
    )


async def test_volumes_that_are_not_active_are_on_record(scratch, monkeypatch):
    volumes = {"template": "Vri---tz-k", "[lvol0_pmspare]": "ewi-------", "swap": "-wi-ao----"}
    group = lvm.Group("vg", ("/dev/sda3",), tuple(lvm.Volume(*each) for each in volumes.items()))
    monkeypatch.setattr("steps.convert.leftovers.probe_subvolumes", AsyncMock(return_value=()))
    monkeypatch.setattr(lvm, "groups", AsyncMock(return_value=[group]))
    machine = debian(own=[part(f"/dev/sda{number}", "LVM2_member") for number in (3, 4)])
    plan = plan_for(machine)
    last = run_status(plan.job, private=Private(selection=plan.selection))
    run = AsyncMock(machine=machine, origin=plan.job.origin, journal=last.journal)
    run.private, run.host = last.journal.private, Host(Runner(), scratch)
    await record_leftovers(run)
    assert run.update.call_args.kwargs["private"].leftovers == (
        Leftover(kind="volume", names=("vg/template",), uuids=("uuid-sda3",)),
        Leftover(kind="volume", names=("/dev/sda4",), uuids=("uuid-sda4",)),
    )


def test_the_final_report_names_what_is_on_record():
    private = Private(leftovers=(PHOTOS,), left_behind=("/srv/db",))
    status = run_status(plan_for(debian()).job, private=private)
    assert next_steps(status)[-1].endswith("no copy of /mnt/photos, /srv/db.")


def test_a_journal_without_the_record_is_pieced_together():
    stored = json.loads((FIXTURES / "format-1/journal.json").read_text())
    journal = Journal.model_validate(stored)
    assert journal.private.leftovers is None
    volume = journal.but(
        job=journal.job.but(origin=journal.origin.but(uncopied=("/dev/mapper/vg-guest",)))
    )
    assert ("volume", ("/dev/mapper/vg-guest",)) in [
        (each.kind, each.names) for each in left_on_old_disks(volume)
    ]
    assert [each.kind for each in left_on_old_disks(journal.public())] == ["unknown"]


@pytest.mark.parametrize("kept_in", ["journal.json", "system.json", None])
def test_a_backup_that_takes_over_keeps_the_record(scratch, kept_in):
    last = read_as(Journal, FIXTURES / "format-1/journal.json")
    last = last.but(private=Private(leftovers=(PHOTOS,)))
    (replica,) = read_as(Replicas, FIXTURES / "format-1/disks.json").disks
    replica = replica.but(job=replica.job.but(origin=last.origin))
    if kept_in:
        stored = last if kept_in == "journal.json" else described_by(last)
        write_files(scratch, {f"var/lib/zinstall/{kept_in}": stored.model_dump_json()})
    recovered = Mock(tree=Tree(scratch), environment=replica.layout.environment)
    recovered.journal.mounted = ()
    record = _record_of(recovered, replica)
    assert record.pool_guids == replica.pool_guids
    assert [each.kind for each in record.leftovers] == ["filesystem" if kept_in else "unknown"]


async def test_the_record_outlives_an_attachment_and_holds_at_the_start_of_a_run(computer, control):
    write_files(computer.source, {"srv/skipped": "only here"})
    fail(computer, *unreadable(computer), times=9)
    await control.convert(source={"exclude": ["/srv/skipped"]})
    computer.on_command = lambda words: None
    assert (await control.go_on(answer="accept")).outcome == "done"
    computer.boot_converted()
    computer.add_disk("/dev/vdd")
    assert (await control.attach("/dev/vdd")).outcome == "done"
    old_root = json.loads(computer.listing())["blockdevices"][0]["children"][0]
    computer.add_disk("/dev/vde", children=[old_root | {"name": "/dev/vde1", "maj:min": "254:65"}])
    computer.host.path(UNCOMMITTED[0]).unlink()
    with pytest.raises(Refused, match="zinstall commit"):
        await control.attach("/dev/vde")
    computer.host.path(UNCOMMITTED[1]).unlink()
    with pytest.raises(Refused, match="any work done in the old system"):
        await control.attach("/dev/vde")
    with pytest.raises(Refused, match=f"/srv/skipped.*/{THESIS}.*--erase-uncopied"):
        await control.attach("/dev/vde")


async def test_the_wizard_asks_about_each_by_itself():
    backend = converted(OLD_DISK.but(smart=DYING.smart))
    backend.last_run = run_status(
        backend.last_run.journal.job, private=Private(leftovers=(PHOTOS,))
    )
    async with wizard(backend) as user:
        await user.accepts("> Attach a disk")
        await user.picks("/dev/sda")
        await user.accepts("SMART calls /dev/sda failing")
        await user.sees("Type yes, or press Esc")
        await user.types("yes")
        await user.accepts("filesystems that were not copied: /mnt/photos")
        await user.sees("Type yes, or press Esc")
        await user.types("yes")
        await user.sees("Everything on /dev/sda will be erased")
        await user.types("erase sda")
        await user.sees("The disk is attached")
    assert consents_used(backend.plan.findings) == (FAILING, UNCOPIED)


async def test_the_wizard_does_not_offer_the_old_disk_before_the_commit():
    backend = converted(OLD_DISK)
    backend.awaits_commit = True
    async with wizard(backend) as user:
        await user.picks("Attach a disk")
        await user.picks("/dev/sda")
        await user.sees("Commit to the new system first")
