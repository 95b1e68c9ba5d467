"""On a converted system: removing the old one, and growing the pool."""

import pytest

from tests.support.machines import GIB, RUN_ID, disk
from tests.support.piloting import run_status, wizard
from tests.wizard.shared_disks import OLD_SECRET, ROOT_UUID, enlarged, laid_out, laptop, moved
from tests.workflows.test_conversion import SECRET
from zinstall.model.journal import Private
from zinstall.model.leftovers import Leftover
from zinstall.planner.room.grow import plan_grow

REMOVE = "Remove the old system"
NEWER = (Leftover(kind="newer", names=("/home/owner/thesis",), uuids=(ROOT_UUID,)),)


async def test_the_old_system_goes_from_the_shared_disk():
    backend = moved()
    async with wizard(backend) as user:
        await user.sees(REMOVE)
        assert "Grow" not in user.screen
        await user.picks(REMOVE)
        await user.sees("The old system on /dev/sda will be erased", "now |", "mirrored |")
        assert "Everything" not in user.screen
        await user.press("enter")
        assert backend.plan is None
        await user.confirms("erase sda")
        await user.sees("The old system is removed")
    assert backend.plan.job.moves
    assert [place.number for place in backend.plan.job.reclaiming.going] == [1, 2]


@pytest.mark.parametrize("backend", [moved(), enlarged()])
async def test_nothing_is_offered_before_the_commit(backend):
    backend.awaits_commit = True
    async with wizard(backend) as user:
        await user.sees("Attach a disk")
        assert REMOVE not in user.screen
        assert "Grow" not in user.screen


async def test_what_the_unlocked_old_system_has_written_since_takes_a_yes():
    backend = moved(encryption="luks")
    backend.is_locked, backend.found_later = True, NEWER
    async with wizard(backend) as user:
        await user.picks(REMOVE)
        await user.accepts("> Unlock it")
        await user.types(OLD_SECRET)
        await user.sees("changed after they were copied: /home/owner/thesis")
        await user.types("no")
        await user.sees("Type yes, or press Esc to keep it")
        await user.press("escape")
        await user.accepts("> List that data")
        await user.types("yes")
        await user.sees("The pool is encrypted")
        await user.types(SECRET)
        await user.scrolls_to("You have agreed")
        await user.confirms("erase sda")
        await user.sees("The old system is removed")
    assert backend.requests[0].passphrase.get_secret_value() == SECRET


async def test_of_several_old_disks_one_is_chosen_and_erased_whole():
    backend = moved(laptop(disk("/dev/sdb"), laid_out("/dev/sdc", ("ext4", GIB))), "/dev/sdb")
    private = Private(leftovers=(), sources={"/": (ROOT_UUID,), "/home": ("uuid-sdc1",)})
    backend.last_run = run_status(backend.last_run.journal.job, private=private)
    async with wizard(backend) as user:
        await user.picks(REMOVE)
        await user.sees("/dev/sda", "/dev/sdc")
        assert "/dev/sdb" not in user.screen
        await user.picks("/dev/sdc")
        await user.sees("Everything on /dev/sdc will be erased", '"erase sdc"')
        await user.press("escape")
        await user.sees("> Attach a disk")
    assert backend.plan is None


async def test_a_refusal_is_shown():
    backend = moved()
    own = backend.machine.disks[0]
    parts = [p.but(mountpoints=("/mnt",)) if p.uuid == ROOT_UUID else p for p in own.children]
    backend.machine = backend.machine.but(disks=(own.but(children=parts),))
    async with wizard(backend) as user:
        await user.picks(REMOVE)
        await user.sees("cannot go: it is mounted at /mnt")


async def test_the_pools_can_still_move_once_the_old_system_has_gone():
    backend = moved()
    own = backend.machine.disks[0]
    backend.machine = backend.machine.but(disks=(own.but(children=own.children[2:]),))
    async with wizard(backend) as user:
        await user.picks("Move the pools")
        await user.sees("The pools move within /dev/sda", "To begin")


@pytest.mark.parametrize("encryption", ["none", "luks"])
async def test_the_pool_grows_into_an_enlarged_disk(encryption):
    backend = enlarged(encryption)
    async with wizard(backend) as user:
        await user.sees("Grow the pool")
        assert REMOVE not in user.screen
        await user.picks("Grow the pool")
        await user.sees("grows from 97.5 GiB to 197 GiB", "> Not now")
        await user.picks("Grow it now")
        if encryption == "luks":
            await user.sees("The pool is encrypted")
            await user.types(SECRET)
        await user.sees("The pool has grown")
    assert backend.plan.job.workflow == "grow"
    assert (backend.requests[0].passphrase is not None) == (encryption == "luks")


@pytest.mark.parametrize("workflow", ["reclaim", "grow"])
async def test_an_unfinished_one_is_aborted_without_a_wipe(workflow):
    backend = moved() if workflow == "reclaim" else enlarged()
    plan = (
        await backend.plan_reclaim(backend.machine, "/dev/sda", RUN_ID)
        if workflow == "reclaim"
        else plan_grow(backend.machine, backend.record)
    )
    backend.last_run = run_status(plan.job, "failed")
    async with wizard(backend) as user:
        await user.sees("> Resume")
        assert REMOVE not in user.screen
        assert "Grow the pool" not in user.screen
        await user.picks("Abort")
        await user.sees("Aborting leaves the pool")
        assert "wipe" not in user.screen
        await user.picks("Abort")
        await user.sees("The run is ended")
    assert backend.aborts == [(False, False)]
