"""Starting a saved state: from the running system, and from a recovery."""

import itertools
import os

import pytest

from tests.support.fakes.computer import Crash
from tests.support.fakes.environments import (
    BOOTS,
    LIBRARY,
    ROOTS,
    Environments,
    ignore,
    roll_back,
    upgraded,
)
from tests.workflows.test_recovery import AT, WRITING, recovery_control_on
from zinstall.model.environments import Start
from zinstall.model.errors import Refused
from zinstall.planner.environments import places
from zinstall.system.zfs import POOL_CACHE


def running(machine):
    """The root's state, how many kernels /boot has, and the state of /home."""
    kernels = [name for name in machine.tree.names("/boot") if name.startswith("vmlinuz")]
    read = machine.tree.read
    return read("/etc/issue"), len(kernels), read("/home/owner/thesis.txt")


GOOD, BROKEN = ("good", 1, "second draft"), ("broken", 2, "second draft")


async def test_the_system_goes_back_without_home_and_can_return(on_zfs):
    await upgraded(on_zfs)
    on_zfs.arm(fallback="debian@good")
    on_zfs.write({POOL_CACHE: "with a new disk", places.NEWS: "It fell back."})
    rollback = await roll_back(on_zfs, "good")
    assert [change.name for change in rollback.packages] == ["bash", "vim"]
    assert (rollback.data, rollback.untouched) == ({}, ("/home",))
    assert (on_zfs.start, on_zfs.boots) == (Start(start="debian-good"), f"{ROOTS}/debian-good")
    assert (running(on_zfs), on_zfs.tree.exists(places.NEWS)) == (BROKEN, False)
    on_zfs.boot()
    assert (running(on_zfs), on_zfs.tree.read(POOL_CACHE)) == (GOOD, "with a new disk")
    await roll_back(on_zfs, rollback.leaves)
    on_zfs.boot()
    assert (running(on_zfs), on_zfs.boots) == (BROKEN, f"{ROOTS}/debian")
    assert (await roll_back(on_zfs, "good")).becomes == "debian-good-2"


async def test_a_clone_has_its_datasets_settings_but_no_quota_or_label(on_zfs):
    await upgraded(on_zfs)
    on_zfs.zfs_set("compression=zstd", "refquota=9", f"{ROOTS}/debian")
    await on_zfs.control.keep("debian")
    await roll_back(on_zfs, "good")
    assert on_zfs.stored[f"{ROOTS}/debian-good"].properties == {
        "mountpoint": "/",
        "canmount": "noauto",
        "compression": "zstd",
    }


async def test_one_boot_leaves_the_default_until_it_is_kept(on_zfs):
    await roll_back(await upgraded(on_zfs), "good", once=True)
    first = on_zfs.start
    assert (first.start, first.once, on_zfs.boots) == ("debian", "debian-good", f"{ROOTS}/debian")
    await roll_back(on_zfs, "debian-good", once=True)
    assert on_zfs.start.once_token not in ("", first.once_token)
    on_zfs.boot("debian-good")
    await roll_back(on_zfs, "debian-good")
    assert (on_zfs.start, running(on_zfs)) == (Start(start="debian-good"), GOOD)


async def test_data_in_the_root_dataset_is_named_beforehand(on_zfs):
    await upgraded(on_zfs)
    on_zfs.write({"/var/lib/postgresql/17/base": "rows", "/films/one": "", "/opt/tool": ""})
    on_zfs.write({"/var/lib/app/app.sqlite3": ""})
    on_zfs.tree.make_folder("/var/lib/mysql/empty")
    on_zfs.tree.link("/srv", "/films")
    assert (await on_zfs.control.weigh("good")).data == {
        "/films": "not part of Debian",
        "/var/lib/app": "SQLite",
        "/var/lib/postgresql": "PostgreSQL",
    }
    assert on_zfs.below(ROOTS) == ["debian", "debian@good"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.write({"/etc/crypttab": "zinstall-0123abcd UUID=1 none\n"}), "LUKS volumes"),
        (lambda m: m.features.update(novel="enabled"), "lacks the feature novel"),
        (lambda m: m.write({places.OUTGROWN: "debian@good\tluks\n"}), "LUKS volumes"),
        (lambda m: os.remove(m.stored[f"{ROOTS}/debian@good"].files / LIBRARY[1:]), "no ZFS"),
        (
            lambda m: next(m.stored[f"{ROOTS}/debian@good"].files.rglob("*.service")).write_text(
                ""
            ),
            "other pools",
        ),
    ],
)
async def test_a_state_that_would_not_boot_is_refused(on_zfs, change, cause):
    change(await upgraded(on_zfs))
    with pytest.raises(Refused, match=f"good would not boot.*{cause}"):
        await roll_back(on_zfs, "good")
    assert (on_zfs.start, on_zfs.below(ROOTS)) == (Start(start="debian"), ["debian", "debian@good"])


async def test_cut_at_any_command_one_of_the_two_states_boots(scratch, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    outcomes = set()
    for moment in itertools.count():
        machine = await upgraded(Environments(scratch / str(moment)))
        rollback = await machine.control.weigh("good")
        machine.crash_at = len(machine.history) + moment
        try:
            await machine.control.roll_back(rollback, ignore)
            break
        except Crash:
            machine.boot()
        outcomes.add(running(machine))
        assert set(machine.below(BOOTS)) <= set(machine.below(ROOTS)), "a half is in no list"
        await roll_back(machine, "good")
        machine.boot()
        assert running(machine) == GOOD
    assert outcomes == {GOOD, BROKEN}


async def recovery_of(machine):
    machine.shut_down()
    recovery_control = recovery_control_on(machine)
    end = await recovery_control.mount(WRITING, ignore)
    assert end.outcome == "done", end.text
    return recovery_control


async def test_a_recovery_goes_back_and_returns_in_the_same_way(on_zfs):
    await upgraded(on_zfs)
    for name, environment, state in (("good", "debian-good", GOOD), ("debian", "debian", BROKEN)):
        recovery_control = await recovery_of(on_zfs)
        end = await recovery_control.roll_back(await recovery_control.losses(name), ignore)
        assert end.outcome == "done", end.text
        assert on_zfs.mounts[AT] == f"recovered-{ROOTS}/{environment}"
        assert on_zfs.mounts[f"{AT}/boot"] == f"{BOOTS}/{environment}"
        await recovery_control.release(ignore)
        on_zfs.boot()
        assert (running(on_zfs), on_zfs.boots) == (state, f"{ROOTS}/{environment}")
    assert on_zfs.stored[f"{BOOTS}/debian-good"].properties["mountpoint"] == "/boot"
    assert on_zfs.below(ROOTS) == ["debian", "debian@good", "debian-good"]


async def test_a_recovery_destroys_nothing_and_takes_no_half_state(on_zfs):
    await upgraded(on_zfs)
    on_zfs.zfs_snapshot(f"{ROOTS}/debian@hourly")
    recovery_control = await recovery_of(on_zfs)
    with pytest.raises(Refused, match="without --destroy-later"):
        await recovery_control.losses("good", destroying=True)
    with pytest.raises(Refused, match="recover browse hourly"):
        await recovery_control.losses("hourly")
