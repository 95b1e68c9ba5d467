"""Recovery, the rehearsal, the trial and the commit in the wizard."""

import asyncio
import os

import pytest
from pydantic import SecretStr

from tests.support.fakes.bystander import PASSPHRASE, Bystander
from tests.support.machines import debian, plan_for
from tests.support.piloting import StubBackend, run_status, wizard
from zinstall.control.recovery import RecoveryControl
from zinstall.model.errors import Refused
from zinstall.model.event import Event
from zinstall.model.finding import blocker, note
from zinstall.model.recovery import Fault, Losses, MountOptions, SystemSnapshot
from zinstall.model.rehearsal import RehearsalResult

SNAPSHOT = SystemSnapshot(name="[good]", created=0, datasets=("rpool/ROOT",), can_roll_back=True)
DONE = Event(kind="end", outcome="done")


class Doctor(RecoveryControl):
    """Mounts and releases for real, on a pretend machine that has no boot to look at."""

    def __init__(self, machine):
        super().__init__(machine.host)
        self.machine, self.calls = machine, []

    async def audit(self, boots_here):
        return [Fault(part="grub", message="/dev/sdb2 has no GRUB.", remedy="Install it.")]

    async def repair(self, faults, boots_here, listener):
        self.calls.append(("repair", boots_here))
        return DONE

    async def snapshots(self):
        return [SNAPSHOT]

    async def losses(self, snapshot):
        return Losses(snapshot=SNAPSHOT, written={"rpool/ROOT": 2048}, change_count=3)

    async def roll_back(self, losses, listener):
        self.calls.append(("rollback", losses.snapshot.name))
        return DONE


@pytest.fixture
def doctor(scratch, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return Doctor(Bystander(scratch))


async def reach_the_passphrase(user, way):
    await user.picks("Recover a ZFS pool")
    await user.picks("rpool")
    await user.sees("last used by", "Reading is safe")
    await user.picks(way)
    await user.accepts("empty or new folder")
    await user.sees("rpool is encrypted")


async def test_reading_files_after_a_wrong_passphrase(doctor):
    async with wizard(StubBackend(debian()), recovery=doctor) as user:
        await reach_the_passphrase(user, "Open it read-only")
        await user.types("a guess")
        await user.sees("no passphrase given opens it")
        await user.types(PASSPHRASE)
        await user.sees("is open under /mnt/recovered, read-only", "bpool/BOOT/debian")
        await user.picks("Find out why")
        await user.picks("In another machine")
        await user.sees("has no GRUB", "open it for writing")
        await user.press("escape")
        await user.picks("Release it")
        await user.sees("Released")
    assert (doctor.machine.imported, doctor.machine.writes, doctor.calls) == ({}, 0, [])


async def test_giving_up_at_the_passphrase_closes_the_pools(doctor):
    async with wizard(StubBackend(debian()), recovery=doctor) as user:
        await reach_the_passphrase(user, "Open it for writing")
        await user.press("escape")
        await user.sees("Choose the pool")
    assert doctor.machine.imported == {}


async def test_a_repair_and_a_rollback_that_needs_typing(doctor):
    async with wizard(StubBackend(debian()), recovery=doctor) as user:
        await reach_the_passphrase(user, "Open it for writing")
        await user.types(PASSPHRASE)
        await user.picks("Find out why")
        await user.picks("In this machine")
        await user.picks("Take a snapshot, and repair the boot")
        await user.accepts("passes the audit")
        await user.picks("Snapshots")
        await user.accepts("[good]")
        await user.picks("Roll back to it")
        await user.sees("present state is kept", "3 changes")
        await user.types("yes")
        assert doctor.calls == [("repair", True)]
        await user.types("roll back")
        await user.sees("for writing", "Release it")
    assert doctor.calls[1:] == [("rollback", "[good]")]


async def test_what_is_still_locked_gets_another_passphrase(doctor):
    doctor.add_passphrase(SecretStr(PASSPHRASE))
    await doctor.mount(MountOptions(pool="rpool", at="/mnt/recovered"), lambda _: None)
    doctor.state.save(doctor.journal().but(locked=("rpool/vault",)))
    async with wizard(StubBackend(debian()), recovery=doctor) as user:
        await user.picks("Recover a ZFS pool")
        await user.picks("Enter another passphrase")
        await user.sees("Still locked: rpool/vault")
        await user.types("the vault's own")
        await user.sees("> Find out why")


async def test_a_damaged_pool_is_rewound_only_when_asked(doctor):
    doctor.machine.damaged = {"rpool"}
    async with wizard(StubBackend(debian()), recovery=doctor) as user:
        for way in ("Recover a ZFS pool", "rpool", "Open it read-only"):
            await user.picks(way)
        await user.accepts("empty or new folder")
        await user.sees("as of noon", "> Leave it closed")
        await user.picks("Try that")
        await user.sees("needs its passphrase")
        await user.types(PASSPHRASE)
        await user.sees("rpool is rewound", "The disk is unchanged")
    assert doctor.machine.writes == 0


async def test_a_missing_log_is_given_up_only_when_asked(doctor):
    doctor.machine.lacks_log = True
    doctor.add_passphrase(SecretStr(PASSPHRASE))
    async with wizard(StubBackend(debian()), recovery=doctor) as user:
        for way in ("Recover a ZFS pool", "rpool", "Open it for writing"):
            await user.picks(way)
        await user.accepts("empty or new folder")
        await user.sees("lacks its log device", "> Leave it closed")
        assert doctor.machine.writes == 0
        await user.picks("Give up the log")
        await user.sees("for writing", "is given up")


async def test_a_pool_that_looks_lost_can_still_be_tried(doctor):
    doctor.machine.reports["rpool"] = "UNAVAIL"
    async with wizard(StubBackend(debian()), recovery=doctor) as user:
        for way in ("Recover a ZFS pool", "rpool", "Try it read-only"):
            await user.picks(way)
        await user.accepts("empty or new folder")
        await user.sees("needs its passphrase")


async def test_a_snapshot_is_mounted_and_that_stops_only_when_asked(doctor):
    async def browse(snapshot, at, listener):
        doctor.calls.append((snapshot, at))
        await asyncio.Future()

    doctor.browse = browse
    async with wizard(StubBackend(debian()), recovery=doctor) as user:
        await reach_the_passphrase(user, "Open it for writing")
        await user.types(PASSPHRASE)
        await user.picks("Open a shell")
        await user.accepts("cannot be handed over")
        await user.picks("Snapshots")
        await user.accepts("[good]", "Mount it", "empty or new folder")
        await user.sees("Please wait")
        await user.press("escape", "ctrl+c")
        await user.sees("Press Y")
        await user.press("y")
        await user.sees("Release it")
    assert doctor.calls == [("[good]", "/mnt/recovered-1")]


class StubProver:
    def __init__(self, *outcomes):
        self.outcomes, self.calls = list(outcomes), []

    async def rehearse(self, passphrase, show):
        show("Booting [kernel]")
        outcome = self.outcomes.pop(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome or await asyncio.Future()

    async def arm_trial(self, even_if_stale):
        self.calls.append("trial")

    async def reboot(self):
        self.calls.append("reboot")

    async def check_new_system(self):
        return self.outcomes.pop(0)

    async def make_default(self):
        self.calls.append("commit")
        return "It is first now."


async def test_rehearsals_and_a_trial_after_the_export():
    backend = StubBackend(debian(), run_status(plan_for(debian()).job, firmware_entry="0007"))
    failed = RehearsalResult(passed=False, cause="GRUB is lost.", console=("grub rescue>",))
    first_boot = StubProver(Refused("It needs ovmf."), failed, None, RehearsalResult(passed=True))
    async with wizard(backend, first_boot=first_boot) as user:
        await user.picks("Show what to do next")
        for expected in ("It needs ovmf", "grub rescue>", "Booting [kernel]", "rehearsal passed"):
            await user.picks("Rehearse the boot")
            await user.sees(expected)
            await user.press("escape")
        await user.picks("Try the new system")
        await user.sees("The next boot, and only that", "> Quit, and reboot later")
        await user.picks("Reboot now")
    assert first_boot.calls == ["trial", "reboot"]


async def test_enter_does_not_commit_past_a_failed_check(control, computer):
    await control.convert()
    computer.boot_converted()
    first_boot = StubProver(
        [blocker("units", "sore has failed.", "")], [note("checked", "All well.")]
    )
    async with wizard(control, first_boot=first_boot) as user:
        await user.picks("Check this system")
        await user.accepts("sore has failed")
        await user.sees("All well")
        assert first_boot.calls == []
        await user.press("enter")
        await user.sees("It is first now")
