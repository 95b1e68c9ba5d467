"""Copying again, after the source has run or the copy has booted."""

import pytest

from tests.support.fakes.computer import SERVICES, write_files
from tests.workflows.test_conversion import THESIS
from zinstall.model.errors import Refused
from zinstall.model.layout import BOOTED_PROPERTY


@pytest.mark.parametrize("how", ["reboot", "start-services", "by hand"])
async def test_a_source_that_ran_again_is_copied_again(computer, control, how):
    await control.convert(until="boot")
    if how == "start-services":
        await control.start_services()
        assert computer.running == set(SERVICES)
    else:
        computer.reboot() if how == "reboot" else computer.running.add("cron.service")
    write_files(computer.source, {THESIS: "a new chapter"})
    await control.go_on(until="final-copy")
    assert control.states()["boot"] == "stale"
    assert not computer.on_efi("EFI").exists()
    assert computer.host.path("/dev/vdb").read_bytes() == bytes(512)
    assert (await control.go_on()).outcome == "done"
    assert computer.copy_of(THESIS).read_text() == "a new chapter"
    assert computer.copy_of("etc/fstab").read_text().count("PARTUUID") == 1


async def test_sync_brings_a_finished_copy_up_to_date(computer, control):
    await control.convert()
    write_files(computer.source, {THESIS: "a new chapter"})
    with pytest.raises(Refused, match="finished"):
        await control.go_on()
    assert (await control.go_on(sync_again=True)).outcome == "done"
    assert computer.copy_of(THESIS).read_text() == "a new chapter"
    assert (computer.count("update-grub"), len(computer.firmware_entries)) == (2, 1)


@pytest.mark.parametrize("until", ["audit", None])
async def test_a_booted_system_is_overwritten_only_with_consent_and_a_snapshot(
    computer, control, until
):
    await control.convert(until=until)
    computer.reboot()
    computer.pools["rpool"].properties[BOOTED_PROPERTY] = "yes"
    computer.copy_of(THESIS).write_text("written on ZFS")
    before = control.states()
    assert (await control.go_on(sync_again=until is None)).question.key == "booted"
    assert (control.states(), computer.copy_of(THESIS).read_text()) == (before, "written on ZFS")
    assert (await control.go_on(sync_again=True, overwrite_booted=True)).outcome == "done"
    assert computer.copy_of(THESIS).read_text() == "the only copy\n"
    assert (next(computer.folder.glob("@before-sync-*")) / THESIS).read_text() == "written on ZFS"


async def test_a_new_kernel_without_zfs_leaves_the_finished_copy_bootable(computer, control):
    await control.convert()
    write_files(computer.root, {"boot/vmlinuz-7.0": "", "lib/modules/7.0/modules.dep": ""})
    assert "linux-headers-7.0" in (await control.go_on(sync_again=True)).text
    assert computer.on_efi("EFI").exists()
