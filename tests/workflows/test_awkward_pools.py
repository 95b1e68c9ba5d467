"""Pools that lack a device, or say nothing of where their datasets belong."""

import errno
import json

import pytest
from pydantic import SecretStr

from tests.support.fakes.bystander import PASSPHRASE
from tests.unit.test_recovery_planner import datasets
from tests.workflows.test_recovery import (
    AT,
    MOUNTED,
    READING,
    WRITING,
    ignore,
    machine,
    recovery_control_on,
)
from zinstall.model.errors import SourceLocked
from zinstall.planner.recovery.placements import MOST_PLACELESS, place_datasets
from zinstall.system.runner import Result
from zinstall.system.tree import Tree

__all__ = ["machine"]
OUTSIDE = "/run/zinstall/recovered/datasets"
LOST = "UNAVAIL\nconfig:\n\trpool  UNAVAIL  insufficient replicas\n\t  sdz  UNAVAIL"


def said(recovery_control):
    return " ".join(map(str, recovery_control.journal().findings))


def attach_locked_disk(machine):
    disks = json.loads(machine.lsblk())["blockdevices"]
    disks.append({"name": "/dev/sdx", "type": "disk", "size": 9, "maj:min": "8:16"})
    disks[-1]["fstype"] = "crypto_LUKS"
    machine.lsblk = lambda *_: json.dumps({"blockdevices": disks})
    machine.cryptsetup = lambda *_: Result(2)


async def test_the_members_are_read_only_for_as_long_as_they_are_read(machine):
    await recovery_control_on(machine).mount(READING, ignore)
    await recovery_control_on(machine).scan()
    assert machine.frozen == {"/dev/sdb0", "/dev/sdb1"}
    await recovery_control_on(machine).release(ignore)
    assert machine.frozen == set()


async def test_a_missing_log_keeps_nobody_from_reading(machine):
    machine.lacks_log, recovery_control = True, recovery_control_on(machine)
    machine.reports["rpool"] = "UNAVAIL\nconfig:\n\trpool  UNAVAIL  missing device"
    attach_locked_disk(machine)
    assert (await recovery_control.mount(READING, ignore)).outcome == "done"
    assert (machine.mounts, machine.writes) == (MOUNTED, 0)
    assert "rpool: Its log device is missing: 4711" in said(recovery_control)


async def test_a_log_is_given_up_only_with_consent_which_outlasts_a_crash(machine):
    machine.lacks_log, recovery_control = True, recovery_control_on(machine)
    end = await recovery_control.mount(WRITING, ignore)
    assert ([choice.key for choice in end.question.choices], machine.writes) == (["discard-log"], 0)
    assert (await recovery_control.mount(WRITING.but(discard_log=True), ignore)).outcome == "done"
    assert "zpool remove recovered-rpool" in said(recovery_control)
    machine.reboot()
    assert (await recovery_control.release(ignore)).outcome == "done"
    assert set(machine.stamps.values()) == {None}


@pytest.mark.parametrize(
    ("status", "named"),
    [
        ("DEGRADED\nconfig:\n\t{0}  DEGRADED\n\t  mirror-0  DEGRADED\n\t    sdz  UNAVAIL\n", "sdz"),
        ("ONLINE\nconfig:\n\t{0}  ONLINE\n\nerrors: 2 data errors\n", "damaged files"),
    ],
)
async def test_a_pool_that_is_not_whole_is_written_to_only_with_consent(machine, status, named):
    machine.zpool_status = lambda alias: f"  pool: {alias}\n state: {status.format(alias)}"
    recovery_control = recovery_control_on(machine)
    question = (await recovery_control.mount(WRITING, ignore)).question
    assert ([choice.key for choice in question.choices], machine.writes) == (["accept-damage"], 0)
    assert named in question.details[0]
    assert (await recovery_control.mount(WRITING.but(accept_damage=True), ignore)).outcome == "done"
    assert (machine.mounts, recovery_control.journal().opening.options.accept_damage) == (
        MOUNTED,
        True,
    )


async def test_a_log_that_goes_missing_after_a_crash_is_not_given_up(machine):
    await recovery_control_on(machine).mount(WRITING, ignore)
    machine.reboot()
    machine.lacks_log, machine.writes = True, 0
    end = await recovery_control_on(machine).release(ignore)
    assert (end.outcome, machine.writes) == ("refused", 0)


async def test_a_rewind_is_found_though_a_disk_and_the_log_are_missing(machine):
    rows = "rpool  FAULTED  corrupted data", "  mirror-0  DEGRADED", "    sdz  UNAVAIL"
    machine.reports["rpool"] = "FAULTED\nconfig:\n\t" + "\n\t".join(rows)
    machine.damaged, machine.lacks_log, recovery_control = (
        {"rpool"},
        True,
        recovery_control_on(machine),
    )
    assert "sdz is missing" in (await recovery_control.mount(READING, ignore)).question.details[1]
    assert (await recovery_control.mount(READING.but(rewind=True), ignore)).outcome == "done"


async def test_the_refusal_is_zfss_own_without_its_advice_to_destroy(machine):
    machine.reports["rpool"] = LOST
    end = await recovery_control_on(machine).mount(READING, ignore)
    assert (end.outcome, "I/O error" in end.text, "sdz" in end.text) == ("refused", True, True)
    assert "Destroy" not in end.text


async def test_a_passphrase_is_asked_for_when_the_rest_may_be_locked(machine):
    machine.reports["rpool"], recovery_control = LOST, recovery_control_on(machine)
    attach_locked_disk(machine)
    with pytest.raises(SourceLocked, match="/dev/sdx"):
        await recovery_control.mount(READING, ignore)
    assert (recovery_control.journal(), machine.frozen) == (None, set())


@pytest.fixture
def legacy(machine):
    machine.datasets = {"rpool": ("none", "on")}
    machine.datasets |= {f"rpool/{name}": ("legacy", "on") for name in ("os", "users")}
    return machine


async def test_without_a_root_each_legacy_dataset_gets_a_folder(legacy):
    legacy.files["recovered-rpool/os"] = {"etc/fstab": "/dev/sda1 / ext4"}
    await recovery_control_on(legacy).mount(READING, ignore)
    assert legacy.mounts == {
        AT: "zinstall-recovery",
        f"{AT}/datasets/rpool+os": "recovered-rpool/os",
        f"{AT}/datasets/rpool+users": "recovered-rpool/users",
    }


async def test_a_legacy_root_is_known_by_its_fstab_once_its_key_is_given(legacy):
    legacy.files["recovered-rpool/os"] = {"etc/fstab": "rpool/users /home zfs"}
    recovery_control = recovery_control_on(legacy, "a guess")
    assert (await recovery_control.mount(READING, ignore)).question.key == "passphrase"
    recovery_control.add_passphrase(SecretStr(PASSPHRASE))
    await recovery_control.mount(READING, ignore)
    assert legacy.mounts == {AT: "recovered-rpool/os", f"{AT}/home": "recovered-rpool/users"}


async def test_without_an_fstab_the_rest_is_mounted_outside_the_root(legacy):
    recovery_control = recovery_control_on(legacy)
    await recovery_control.mount(READING.but(root="rpool/os"), ignore)
    assert legacy.mounts[f"{OUTSIDE}/rpool+users"] == "recovered-rpool/users"
    assert f"{OUTSIDE}/rpool+users" in said(recovery_control)
    assert (await recovery_control.release(ignore)).outcome == "done"
    assert legacy.mounts == {}


async def test_an_fstab_that_cannot_be_read_is_as_good_as_none(machine):
    machine.files["recovered-rpool/ROOT/debian"] = {"etc/fstab/folder": ""}
    assert (await recovery_control_on(machine).mount(READING, ignore)).outcome == "done"
    assert machine.mounts == MOUNTED


async def test_a_dataset_whose_folder_cannot_be_made_is_mounted_outside(machine, monkeypatch):
    make_folder = Tree.make_folder

    def read_only(tree, place):
        if place == "/home":
            raise OSError(errno.EROFS, "Read-only file system")
        return make_folder(tree, place)

    monkeypatch.setattr(Tree, "make_folder", read_only)
    await recovery_control_on(machine).mount(READING, ignore)
    assert machine.mounts[f"{OUTSIDE}/rpool+home"] == "recovered-rpool/home"


async def test_a_mount_point_may_hold_a_line_separator(machine):
    machine.datasets["rpool/odd"] = "/a\u2028b", "on"
    await recovery_control_on(machine).mount(READING, ignore)
    assert machine.mounts[f"{AT}/a\u2028b"] == "recovered-rpool/odd"


def test_a_crowd_of_layers_does_not_keep_out_what_lies_above_it():
    layers = (f"p/docker/{number} legacy on" for number in range(MOST_PLACELESS))
    found = datasets("p none on", "p/docker none on", *layers, "p/copies none on")
    placed, skipped = place_datasets(found, "", [])
    assert (placed[0].source, len(placed), len(skipped)) == ("p/copies", MOST_PLACELESS, 1)


async def test_a_pool_whose_state_cannot_be_told_is_read_but_not_written_to(machine):
    machine.zpool_status = lambda alias: Result(1, err="I/O error")
    recovery_control = recovery_control_on(machine)
    for _ in range(2):
        assert (await recovery_control.mount(WRITING, ignore)).outcome != "done"
        assert (machine.writes, machine.mounts) == (0, {})
    await recovery_control.release(ignore)
    reading = WRITING.but(write=False)
    assert (await recovery_control.mount(reading, ignore)).outcome == "done"
