"""From the keys to the partition table, with the real steps on a pretend computer."""

from tests.support.fakes.computer import GIB
from tests.support.piloting import PREPARED, wizard
from tests.workflows.test_reclaim import RECLAIMED, boot
from tests.workflows.test_shared_disk import FREE, computer

__all__ = ["boot", "computer"]


async def test_a_shrink_and_its_abort_leave_the_disk_as_it_was(computer, control):
    before = computer.table()
    async with wizard(control) as user:
        await user.accepts("Convert this system", "disk to share")
        await user.picks("Shrink this system")
        await user.accepts("Continue with")
        await user.picks("Yes, I have a backup")
        await user.accepts_until("Review")
        await user.confirms("change vda")
        await user.sees(PREPARED)
        assert computer.filesystem_size < 16 * GIB
        assert len(computer.table()) == len(before) + 3
        await user.press("escape")
        await user.picks("Abort")
        await user.picks("Abort, and remove")
        await user.accepts("The run is ended")
        await user.sees("> Convert this system")
    assert (computer.table(), computer.filesystem_size) == (before, 16 * GIB)


async def test_a_reclaim_is_offered_until_it_is_done(computer, control, boot):
    await boot()
    async with wizard(control) as user:
        await user.picks("Remove the old system")
        await user.confirms("erase vda")
        await user.sees("The old system is removed")
        await user.press("escape")
        await user.sees("> Attach a disk")
        assert "old system" not in user.screen
    assert computer.table() == RECLAIMED


async def test_a_growth_is_offered_until_it_is_done(computer, control, boot):
    await boot(FREE)
    computer.enlarge(40 * GIB)
    async with wizard(control) as user:
        await user.picks("Grow the pool")
        await user.picks("Grow it now")
        await user.sees("The pool has grown")
        await user.press("escape")
        await user.sees("> Attach a disk")
        assert "Grow" not in user.screen
    assert sum(computer.table()[8]) == 40 * 1024 - 8
