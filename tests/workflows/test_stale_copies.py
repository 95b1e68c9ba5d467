"""The machine is not pointed at a copy that the old system has written past."""

import contextlib
import os
import shutil
from unittest.mock import AsyncMock, Mock

import pytest
from click.testing import CliRunner
from pydantic import SecretStr

from tests.support.fakes.computer import write_files
from tests.support.folders import tick
from tests.support.piloting import wizard
from tests.workflows.test_trial import variable
from zinstall.cli.trial import trial
from zinstall.control.first_boot import FirstBootControl
from zinstall.model.errors import Refused, SourceLocked
from zinstall.model.finding import blockers
from zinstall.planner.storage.erasing import leftovers_on
from zinstall.system.installation import Installation
from zinstall.system.threads import Stop
from zinstall.transfer.drift import written_since
from zinstall.transfer.inventory import file_time, opened

THESIS = "home/owner/thesis.txt"
OF_A_BOOT = (
    "var/log/syslog var/lib/systemd/random-seed root/.bash_history tmp/x etc/adjtime".split()
)


@pytest.fixture
async def first_boot(computer, control):
    write_files(computer.source, dict.fromkeys(OF_A_BOOT, "earlier"))
    tick()
    await control.convert()
    tick()
    return FirstBootControl(control)


def is_armed(computer):
    return variable(computer, "BootNext").exists()


@pytest.mark.parametrize("has_inventories", [True, False])
async def test_a_trial_refuses_a_stale_copy_until_it_is_synced(
    computer, control, first_boot, has_inventories
):
    if not has_inventories:
        shutil.rmtree(control.state.inventories)
    computer.reboot()
    write_files(computer.source, dict.fromkeys(OF_A_BOOT, "later"))
    await first_boot.arm_trial()
    write_files(computer.source, {THESIS: "a new chapter", "srv/new/mail": "hello"})
    with pytest.raises(Refused, match=f"copied: /srv/new/mail, /{THESIS}. .*`zinstall sync`"):
        await first_boot.arm_trial()
    assert not is_armed(computer)
    await control.go_on(sync_again=True)
    await first_boot.arm_trial()
    assert is_armed(computer)


@pytest.mark.parametrize(("has_inventories", "named"), [(True, THESIS), (False, "home/owner")])
async def test_a_removal_counts(computer, control, first_boot, has_inventories, named):
    if not has_inventories:
        shutil.rmtree(control.state.inventories)
    (computer.source / THESIS).unlink()
    with pytest.raises(Refused, match=f"copied: /{named}\\. "):
        await first_boot.arm_trial()


async def test_a_shutdown_that_clears_the_services_temporary_folders_does_not_count(folders):
    (shared := folders.source / "var/tmp").mkdir(parents=True)
    shared.chmod(0o1777)
    (shared / "systemd-private-1-systemd-logind.service-a").mkdir()
    tick()
    began = file_time() / 10**9
    tick()
    (shared / "systemd-private-1-systemd-logind.service-a").rmdir()
    assert list(written_since(folders.volume, None, began, bool, Stop())) == []
    (shared / "draft").touch()
    assert list(written_since(folders.volume, None, began, bool, Stop())) == ["/var/tmp/draft"]


async def test_a_copy_that_the_first_release_finished_is_judged_by_its_inventories(
    computer, control, first_boot
):
    for path in control.state.inventories.glob("*.sqlite"):
        with opened(path) as inventory:
            inventory.execute("DROP TABLE copies")
    # All that was written while the run was under way, such as ZFS's packages, has been copied.
    control.state.save(control.state.load().but(started=1, final_pass_began=0))
    await first_boot.arm_trial()
    write_files(computer.source, {THESIS: "a new chapter"})
    with pytest.raises(Refused, match=f"copied: /{THESIS}\\. "):
        await first_boot.arm_trial()


async def test_a_change_is_found_in_a_large_folder_whatever_its_mtime(folders, in_small_pieces):
    write_files(folders.source, {f"many/{number}": "text" for number in range(20)})
    tick()
    await folders.copy()
    before = (folders.source / "many/7").stat()
    (folders.source / "many/7").write_text("next")
    os.utime(folders.source / "many/7", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folders.source / "many/9").unlink()
    os.mkfifo(folders.source / "pipe")
    found = written_since(folders.volume, folders.inventories, 0, bool, Stop())
    assert list(found) == ["/many/7", "/many/9"]


def test_the_command_exits_3_and_records_the_way_past(computer, control, first_boot, monkeypatch):
    monkeypatch.setattr("zinstall.cli.console.passphrases.RunControl", lambda: control)
    write_files(computer.source, {THESIS: "a new chapter"})
    refusal = CliRunner().invoke(trial).exception
    assert (refusal.exit_status, is_armed(computer)) == (3, False)
    assert CliRunner().invoke(trial, ["--even-if-stale"]).exit_code == 0
    assert control.state.load().consents == ("even-if-stale",)
    assert (control.state.load().private.left_behind, is_armed(computer)) == ((f"/{THESIS}",), True)


async def test_a_bios_owner_is_told_before_being_sent_to_the_menu(computer, first_boot):
    shutil.rmtree(computer.host.path("/sys/firmware/efi"))
    write_files(computer.source, {THESIS: "a new chapter"})
    with pytest.raises(Refused, match="thesis"):
        await first_boot.arm_trial()


async def test_enter_in_the_wizard_syncs(computer, control, first_boot):
    write_files(computer.source, {THESIS: "a new chapter"})
    async with wizard(control, first_boot=first_boot) as user:
        await user.picks("Show what to do next")
        await user.picks("Try the new system")
        await user.sees("out of date", THESIS, "> Sync again")
        assert not is_armed(computer)
        await user.press("enter")
        await user.picks("Try the new system")
        await user.sees("The next boot, and only that")
    assert computer.copy_of(THESIS).read_text() == "a new chapter"


async def test_the_wizard_checks_a_copy_that_it_cannot_start(computer, control, first_boot):
    control.state.save(control.state.load().but(firmware_entry=""))
    write_files(computer.source, {THESIS: "a new chapter"})
    async with wizard(control, first_boot=first_boot) as user:
        await user.picks("Show what to do next")
        await user.picks("Check that the copy")
        await user.picks("Go on all the same")
        await user.sees("boot menu now")
    assert (control.state.load().private.left_behind, is_armed(computer)) == (
        (f"/{THESIS}",),
        False,
    )


async def test_starting_the_services_calls_a_trial_off(computer, control, first_boot):
    await first_boot.arm_trial()
    await control.start_services()
    assert not is_armed(computer)


async def test_an_aborted_copy_keeps_its_data_and_does_not_boot(computer, control, first_boot):
    await control.start_services()
    await first_boot.arm_trial()
    await control.abort(print)
    assert (is_armed(computer), computer.firmware_entries) == (False, [])
    assert not computer.on_efi("EFI").exists()
    assert computer.host.path("/dev/vdb").read_bytes().rstrip(b"\0") == b"\xcd\x18\xf4\xeb\xfd"
    assert computer.copy_of(THESIS).read_text() == "the only copy\n"
    assert computer.on_efi("zinstall/RECOVERY.txt").exists()


async def stale_findings(computer, first_boot, monkeypatch, passphrase=None):
    @contextlib.asynccontextmanager
    async def open_system(host, _root, _subvolume, passphrases, _only):
        if passphrase and passphrase not in passphrases:
            raise SourceLocked
        yield Installation(host)

    monkeypatch.setattr("steps.first_boot.staleness.open_system", open_system)
    monkeypatch.setattr("steps.first_boot.commit.check_new_system", AsyncMock(return_value=[]))
    computer.boot_converted()
    return await first_boot.check_new_system()


async def test_a_commit_looks_at_the_old_disk(computer, control, first_boot, monkeypatch):
    assert await stale_findings(computer, first_boot, monkeypatch) == []
    write_files(computer.source, {THESIS: "a new chapter"})
    [stale] = blockers(await stale_findings(computer, first_boot, monkeypatch))
    assert THESIS in stale.message
    await first_boot.make_default()
    assert control.state.load().consents == ("forced-commit",)
    assert control.state.load().private.left_behind == (f"/{THESIS}",)


async def after_the_commit(computer, control, first_boot, monkeypatch, passphrase=None):
    await stale_findings(computer, first_boot, monkeypatch, passphrase)
    monkeypatch.setattr("steps.common.system_record.UNCOMMITTED", ())
    job = control.state.load().job
    old_disk = job.disks[0].but(device="/dev/vda", signatures=(f"ext4:{job.origin.source_uuid}",))
    return job.but(layout=job.layout.but(disks=(old_disk,)))


async def test_work_in_the_old_system_after_the_commit_stops_its_erase(
    computer, control, first_boot, monkeypatch
):
    onto_old_disk = await after_the_commit(computer, control, first_boot, monkeypatch)
    write_files(computer.source, {THESIS: "a new chapter"})
    assert await control.look_at_old_system("/dev/vdb") == []
    with pytest.raises(Refused, match=f"changed after they were copied: /{THESIS}"):
        await control.refuse_unlisted_work(onto_old_disk.erased_disks)
    assert control.state.load().private.left_behind == (f"/{THESIS}",)


async def test_an_old_system_that_stays_locked_is_on_record_until_it_is_seen(
    computer, control, first_boot, monkeypatch
):
    secret = SecretStr("old")
    onto_old_disk = await after_the_commit(computer, control, first_boot, monkeypatch, secret)
    with pytest.raises(Refused, match="any work done in the old system"):
        await control.refuse_unlisted_work(onto_old_disk.erased_disks)
    control.add_source_passphrase(secret)
    assert await control.look_at_old_system("/dev/vda") == []
    assert leftovers_on(onto_old_disk.disks[0], await control.known()) == []


async def test_a_commit_wants_a_locked_old_disk_opened(computer, control, first_boot, monkeypatch):
    [locked] = blockers(await stale_findings(computer, first_boot, monkeypatch, SecretStr("old")))
    assert "locked" in locked.message
    write_files(computer.source, {THESIS: "a new chapter"})
    async with wizard(control, first_boot=first_boot) as user:
        await user.picks("Check this system")
        await user.sees("> Unlock the old disk")
        await user.press("enter")
        await user.sees("Unlock the old system")
        await user.types("old")
        await user.sees(THESIS, "> Check again")


async def test_a_commit_does_not_pass_an_old_disk_that_it_cannot_read(
    computer, first_boot, monkeypatch
):
    await stale_findings(computer, first_boot, monkeypatch)
    monkeypatch.setattr(
        "steps.first_boot.staleness.open_system", Mock(side_effect=Refused("Dirty."))
    )
    [unknown] = blockers(await first_boot.check_new_system())
    assert unknown.message.endswith("Dirty.")
