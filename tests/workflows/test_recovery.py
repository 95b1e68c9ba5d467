"""Mounting and releasing another machine's pools, with the real nodes on a pretend machine."""

import contextlib
import itertools
import os

import pytest
from pydantic import SecretStr

from tests.support.fakes.bystander import OWNERS_HOST_ID, PASSPHRASE, Bystander
from tests.support.fakes.computer import Crash, write_files
from zinstall.control.recovery import RecoveryControl
from zinstall.model.errors import BadInput, Refused
from zinstall.model.recovery import MountOptions
from zinstall.planner.text.sheet import KEPT_SHEET
from zinstall.system.runner import Result

AT = "/zinstall-test/at"
READING = MountOptions(pool="rpool", at=AT)
WRITING = READING.but(write=True, force=True)
MOUNTED = {
    AT: "recovered-rpool/ROOT/debian",
    f"{AT}/boot": "bpool/BOOT/debian",
    f"{AT}/home": "recovered-rpool/home",
}


def ignore(_):
    pass


@pytest.fixture
def machine(scratch, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return Bystander(scratch)


def recovery_control_on(machine, passphrase=PASSPHRASE):
    recovery_control = RecoveryControl(machine.host)
    recovery_control.add_passphrase(SecretStr(passphrase))
    return recovery_control


async def test_reading_changes_nothing_and_leaves_nothing(machine):
    recovery_control = recovery_control_on(machine)
    assert (await recovery_control.mount(READING, ignore)).outcome == "done"
    assert list(machine.mounts.items()) == list(MOUNTED.items())
    assert (await recovery_control.release(ignore)).outcome == "done"
    assert (machine.mounts, machine.imported, machine.writes) == ({}, {}, 0)
    assert await recovery_control.release(ignore) is None
    records = "".join(path.read_text() for path in recovery_control.state.folder.iterdir())
    assert "load-key" in records
    assert PASSPHRASE not in records + repr(machine.history)


async def test_a_root_pools_last_host_is_named_by_its_boot_pool(machine):
    scan = await recovery_control_on(machine).scan()
    assert [(p.last_use.host, p.used_elsewhere) for p in scan.pools] == [("attic", True)] * 2


async def test_a_wrong_passphrase_is_asked_for_again(machine):
    recovery_control = recovery_control_on(machine, "a guess")
    assert (await recovery_control.mount(READING, ignore)).question.key == "passphrase"
    recovery_control.add_passphrase(SecretStr(PASSPHRASE))
    assert (await recovery_control.mount(READING, ignore)).outcome == "done"


async def test_volumes_with_keys_of_their_own_are_unlocked_or_named(machine):
    machine.locked_volumes = {"recovered-rpool/vm": PASSPHRASE, "recovered-rpool/far": "another"}
    recovery_control = recovery_control_on(machine)
    assert (await recovery_control.mount(READING, ignore)).outcome == "done"
    assert list(machine.locked_volumes) == ["recovered-rpool/far"]
    assert recovery_control.journal().locked == ("rpool/far",)
    assert machine.mounts == MOUNTED


async def test_of_several_roots_the_user_picks_one(machine):
    machine.datasets["rpool/ROOT/older"] = "/", "noauto"
    recovery_control = recovery_control_on(machine)
    question = (await recovery_control.mount(READING, ignore)).question
    assert [choice.key for choice in question.choices] == ["rpool/ROOT/debian", "rpool/ROOT/older"]
    await recovery_control.mount(READING.but(root="rpool/ROOT/older"), ignore)
    assert machine.mounts[AT] == "recovered-rpool/ROOT/older"


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"write": True}, Refused, "--force"),
        ({"at": "/proc/x"}, BadInput, "plain folder"),
        ({"at": "/"}, Refused, "not an empty folder"),
        ({"pool": "99"}, Refused, "itself"),
        ({"pool": "tank"}, BadInput, "no pool tank"),
        ({"key_files": ("/no/such/key",)}, BadInput, "key file"),
    ],
)
async def test_what_is_refused_imports_nothing(machine, changes, error, words):
    recovery_control = recovery_control_on(machine)
    with pytest.raises(error, match=words):
        await recovery_control.mount(READING.but(**changes), ignore)
    assert (machine.imported, recovery_control.journal()) == ({}, None)


async def test_one_pool_at_a_time_and_no_repair_while_read_only(machine):
    recovery_control = recovery_control_on(machine)
    await recovery_control.mount(READING, ignore)
    with pytest.raises(Refused, match="release"):
        await recovery_control.mount(WRITING, ignore)
    with pytest.raises(Refused, match="--write"):
        await recovery_control.repair([], False, ignore)


async def test_a_link_in_the_recovered_system_leads_nowhere_on_the_host(machine):
    recovery_control = recovery_control_on(machine)

    def plant(event):
        if (event.node, event.state) == ("mount", "running"):
            write_files(machine.host.path(AT), {"etc/fstab": ""})
            machine.host.path(f"{AT}/home").symlink_to("/../../etc")

    await recovery_control.mount(READING, plant)
    assert machine.mounts[f"{AT}/etc"] == "recovered-rpool/home"


@pytest.mark.parametrize("reboots", [False, True])
async def test_after_a_crash_at_any_command_release_frees_the_pools(scratch, machine, reboots):
    await recovery_control_on(machine).mount(WRITING, ignore)
    await recovery_control_on(machine).release(ignore)
    moments = [n for n, argv in enumerate(machine.history) if argv[0] not in ("udevadm", "lsblk")]
    assert len(moments) > 30
    for moment in moments:
        crashing = Bystander(scratch / str(moment))
        crashing.crash_at = moment
        with contextlib.suppress(Crash):
            await recovery_control_on(crashing).mount(WRITING, ignore)
            await recovery_control_on(crashing).release(ignore)
        crashing.dead = False
        if reboots:
            crashing.reboot()
        elif moment % 2:
            assert (await recovery_control_on(crashing).mount(WRITING, ignore)).outcome == "done"
            assert crashing.mounts == MOUNTED
            assert [is_writable for *_, is_writable in crashing.imported.values()] == [True] * 2
        end = await recovery_control_on(crashing).release(ignore)
        assert end is None or end.outcome == "done", end.text
        assert (crashing.mounts, crashing.imported) == ({}, {})
        assert set(crashing.stamps.values()) <= {None, OWNERS_HOST_ID}


async def test_a_pool_that_its_owner_has_taken_back_is_left_alone(machine):
    await recovery_control_on(machine).mount(WRITING, ignore)
    machine.reboot()
    machine.stamps, machine.writes = dict.fromkeys(machine.stamps, OWNERS_HOST_ID), 0
    assert (await recovery_control_on(machine).release(ignore)).outcome == "done"
    assert machine.writes == 0


async def test_a_pool_that_this_machine_imported_after_a_crash_is_not_called_released(machine):
    await recovery_control_on(machine).mount(WRITING, ignore)
    machine.reboot()
    machine.imported["bpool"] = "bpool", "-", True
    machine.publish()
    end = await recovery_control_on(machine).release(ignore)
    assert (end.outcome, "`zpool export bpool`" in end.text) == ("failed", True)
    await machine.host.query("zpool", "export", "bpool")
    assert (await recovery_control_on(machine).release(ignore)).outcome == "done"


async def test_a_disk_beside_its_image_is_only_read(machine):
    machine.has_clone = True
    with pytest.raises(Refused, match=r"/dev/sdb0.*/dev/sdc0 are copies"):
        await recovery_control_on(machine).mount(WRITING, ignore)
    assert (await recovery_control_on(machine).mount(READING, ignore)).outcome == "done"


async def test_consent_to_one_rewind_is_none_to_another(machine):
    machine.damaged, recovery_control = {"rpool", "bpool"}, recovery_control_on(machine)
    end = await recovery_control.mount(WRITING.but(rewind=True), ignore)
    assert ("as of noon" in end.question.details[0], machine.writes) == (True, 0)
    end = await recovery_control.mount(WRITING.but(rewind=True, accept_loss=True), ignore)
    assert (end.outcome, list(machine.imported)) == ("done", ["recovered-rpool"])
    assert "bpool is damaged" in str(recovery_control.journal().findings)


def take_snapshots(machine, name, clones="", holds=0):
    for dataset in ("rpool/ROOT/debian", "bpool/BOOT/debian"):
        machine.snapshots[f"{dataset}@{name}"] = f"{clones}\t{holds}"


@pytest.mark.parametrize(
    ("keeper", "words"),
    [({"clones": "rpool/ROOT/x"}, "clone rpool/ROOT/x"), ({"holds": 1}, "hold")],
)
async def test_a_rollback_that_would_stop_half_way_does_not_begin(machine, keeper, words):
    take_snapshots(machine, "good")
    take_snapshots(machine, "later", **keeper)
    recovery_control = recovery_control_on(machine)
    await recovery_control.mount(WRITING, ignore)
    assert (await recovery_control.losses("later", destroying=True)).later_snapshots == ()
    assert len((await recovery_control.losses("good")).later_snapshots) == 2
    with pytest.raises(Refused, match=words):
        await recovery_control.losses("good", destroying=True)


@pytest.mark.parametrize(
    ("name", "damaged", "words"),
    [("copied", set(), "plain copy"), ("good", {"bpool"}, "/boot is not mounted")],
)
async def test_no_rollback_leads_to_a_system_that_cannot_boot(machine, name, damaged, words):
    take_snapshots(machine, name)
    machine.damaged, recovery_control = damaged, recovery_control_on(machine)
    await recovery_control.mount(WRITING, ignore)
    write_files(machine.host.path(AT), {"etc/default/grub": "", KEPT_SHEET[1:]: ""})
    with pytest.raises(Refused, match=words):
        await recovery_control.losses(name)


async def test_a_pool_that_is_busy_for_a_moment_is_waited_for(machine, monkeypatch):
    monkeypatch.setattr("steps.recover.importing.EXPORT_PAUSE_SECONDS", 0)
    busy = Result(1, err="cannot export 'rpool': pool is busy")
    export, is_busy = machine.zpool_export, itertools.cycle([True, False])
    machine.zpool_export = lambda *words: busy if next(is_busy) else export(*words)
    recovery_control = recovery_control_on(machine)
    assert (await recovery_control.mount(WRITING, ignore)).outcome == "done"
    assert (await recovery_control.release(ignore)).outcome == "done"
    assert machine.imported == {}


async def test_dpkg_in_a_shell_cannot_send_grub_to_this_machines_disks(machine, monkeypatch):
    async def shell(_):
        return int(f"{AT}/etc/dpkg/dpkg.cfg.d/zinstall" in machine.mounts)

    monkeypatch.setattr("zinstall.control.recovery.hand_over_terminal", shell)
    recovery_control = recovery_control_on(machine)
    await recovery_control.mount(WRITING, ignore)
    write_files(machine.host.path(AT), {"bin/sh": "", "etc/dpkg/dpkg.cfg.d/zinstall": "hook"})
    assert await recovery_control.shell() == 1
    assert machine.mounts == MOUNTED
