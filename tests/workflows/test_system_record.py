"""What a converted system knows of itself, and the audit of its next boot."""

import pytest

from steps.common.system_record import RECORD, described_by
from tests.support.fakes.computer import KERNEL
from tests.support.fakes.control import FakeControl
from tests.support.machines import RUN_ID, debian, plan_for
from tests.support.piloting import wizard
from tests.workflows.test_backup import converted
from zinstall.control.first_boot import FirstBootControl
from zinstall.control.health import check_health
from zinstall.engine.state import read_as
from zinstall.model.errors import Damaged
from zinstall.model.system_record import SystemRecord
from zinstall.planner.health.findings import health_findings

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
