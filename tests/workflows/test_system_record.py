"""What a converted system knows of itself, and the audit of its next boot."""

import json

import pytest

from steps.common.system_record import RECORD, described_by, keep_record
from steps.convert import journal_copies
from tests.support.fakes.computer import KERNEL, write_files
from tests.support.fakes.control import FakeControl
from tests.support.machines import RUN_ID, debian, plan_for
from tests.support.piloting import wizard
from tests.workflows.test_backup import DISK, converted
from zinstall.control.first_boot import FirstBootControl
from zinstall.control.health import check_health
from zinstall.engine.state import read_as
from zinstall.model.errors import Damaged, Refused
from zinstall.model.leftovers import Leftover
from zinstall.model.system_record import SystemRecord
from zinstall.planner.boot.boot_modes import UNCOMMITTED
from zinstall.planner.health.findings import health_findings
from zinstall.system.runner import Result

NEW = "/dev/vde"


async def on_zfs(computer):
    await converted(computer)
    return FakeControl(computer)


def stored(computer):
    return read_as(SystemRecord, computer.host.path(RECORD))


async def test_the_record_follows_the_conversion_and_each_attachment(computer):
    control = await on_zfs(computer)
    assert stored(computer) == described_by(control.state.load())
    computer.add_disk(NEW)
    assert (await control.attach(NEW)).outcome == "done"
    assert [disk.device for disk in stored(computer).layout.disks] == ["/dev/vdb", NEW]


async def test_a_system_without_a_journal_is_still_managed(computer):
    control = await on_zfs(computer)
    control.state.journal_path.unlink()
    first_boot = FirstBootControl(control)
    await first_boot.check_new_system()
    assert "first in the firmware" in await first_boot.make_default()
    async with wizard(control) as user:
        await user.sees("This system is on ZFS", "Attach a disk")
    computer.add_disk(NEW)
    assert (await control.attach(NEW)).outcome == "done"


@pytest.mark.parametrize("has_record", [True, False])
async def test_converting_another_system_from_here_forgets_nothing(
    computer, monkeypatch, has_record
):
    control = await on_zfs(computer)
    own = await control.existing_system()
    if not has_record:  # as the first release leaves it
        computer.host.path(RECORD).unlink()

    async def start_nothing(_):
        pass

    monkeypatch.setattr(control, "_start", start_nothing)
    await control.begin(plan_for(debian(), pool={"name": "other"}), RUN_ID, None)
    assert control.state.load().layout.root_pool.name == "other"
    assert await control.existing_system() == own


async def test_a_damaged_record_is_named(computer):
    control = await on_zfs(computer)
    control.state.journal_path.unlink()
    computer.host.path(RECORD).write_text("{")
    with pytest.raises(Damaged, match=r"system record .*system\.json is damaged"):
        await control.existing_system()


async def boot_findings(computer):
    found = health_findings(await check_health(computer.host))
    return [(each.level, each.message) for each in found if each.code.startswith("boot")]


async def test_health_passes_a_sound_boot_chain(computer):
    await converted(computer)
    assert [level for level, _ in await boot_findings(computer)] == ["note"]


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        (f"/boot/initrd.img-{KERNEL}", "is missing"),
        ("/boot/grub/grub.cfg", "starts no kernel"),
        (f"/lib/modules/{KERNEL}/modules.dep", "has no ZFS module"),
    ],
)
async def test_health_says_that_the_next_boot_may_fail(computer, path, fault):
    await converted(computer)
    computer.host.path(path).unlink()
    found = await boot_findings(computer)
    assert {level for level, _ in found} == {"warning"}
    assert any(fault in message for _, message in found), found


async def test_health_reads_no_file_while_a_pool_is_suspended(computer):
    await converted(computer)
    write_files(computer.root, {"proc/spl/kstat/zfs/bpool/state": "SUSPENDED"})
    before = computer.count("unmkinitramfs")
    assert await boot_findings(computer) == []
    assert computer.count("unmkinitramfs") == before


async def test_health_does_not_blame_the_image_for_a_full_disk(computer):
    await converted(computer)
    full = Result(1, err="cpio: write error: No space left on device")
    computer.on_command = lambda words: full if "unmkinitramfs" in words else None
    assert await boot_findings(computer) == [
        ("warning", "It is not known whether the next boot will work.")
    ]


async def test_a_disk_is_attached_after_the_firmware_was_switched_to_uefi(computer):
    control = await on_zfs(computer)
    journal = control.state.load()
    as_under_bios = journal.layout.but(firmware="bios", loaders=("bios",))
    control.state.save(journal.but(job=journal.job.but(layout=as_under_bios)))
    computer.add_disk(NEW)
    assert (await control.attach(NEW)).outcome == "done"
    assert "no-entry" in [finding.code for finding in control.state.load().private.findings]


async def test_an_aborted_run_does_not_spare_the_old_disk_its_look(computer):
    control = await on_zfs(computer)
    for notice in UNCOMMITTED:
        computer.host.path(notice).unlink()
    computer.add_disk("/dev/vdd")
    await control.attach("/dev/vdd", until="partition")
    await control.abort(lambda _: None)
    old_root = json.loads(computer.listing())["blockdevices"][0]["children"][0]
    computer.add_disk(NEW, children=[old_root | {"name": f"{NEW}1", "maj:min": "254:65"}])
    with pytest.raises(Refused, match="any work done in the old system"):
        await control.attach(NEW, run_id=RUN_ID)


async def test_names_that_are_kept_in_memory_reach_neither_the_record_nor_the_journal(computer):
    control = await on_zfs(computer)
    journal = control.state.load()
    kinds = ("hidden", "excluded", "lost", "newer")
    found = tuple(Leftover(kind=kind, names=("/home/SECRET",), uuids=("x",)) for kind in kinds)
    journal = journal.but(private=journal.private.but(leftovers=found))
    control.state.keep_names_in_memory()
    control.state.save(journal)
    keep_record(computer.host, journal)
    assert [each.kind for each in stored(computer).leftovers] == list(kinds)
    assert "SECRET" not in computer.host.read(RECORD) + control.state.journal_path.read_text()


async def test_a_restored_system_seeks_no_run_on_other_disks(computer, monkeypatch):
    control = await on_zfs(computer)
    control.state.journal_path.unlink()
    monkeypatch.setattr(journal_copies, "candidates", lambda _: pytest.fail("It searched."))
    assert await control.status() is None


async def test_a_restored_system_drops_the_bookmarks_of_a_backup_that_it_forgets(computer):
    zfs, backups = await converted(computer)
    assert (await backups.back_up(DISK)).outcome == "done"
    FakeControl(computer).state.journal_path.unlink()
    assert any("backup" in name for name in zfs.marks("rpool/home"))
    await backups.forget("rpool-backup")
    assert zfs.names("rpool/home") == zfs.marks("rpool/home") == []
