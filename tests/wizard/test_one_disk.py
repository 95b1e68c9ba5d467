"""The wizard's way to a conversion onto a disk that is shared."""

import pytest

from tests.support.machines import GIB, MIB, answers_for, disk
from tests.support.piloting import wizard
from tests.wizard.shared_disks import Sharing, dual_boot, laid_out, laptop, windows_disk
from zinstall.model.leftovers import Leftover
from zinstall.model.machine import Session
from zinstall.model.system_record import Known
from zinstall.model.text import size_text
from zinstall.planner.storage.partitions import room_taken

CONVERT = "Convert this system"


async def to_the_partitions(user):
    await user.accepts(CONVERT, "> [-] /dev/sda")
    await user.picks("Erase some")


async def to_the_review(user, backup="Yes, I have"):
    await user.accepts("> Continue with")
    await user.picks(backup)
    await user.sees("To begin")


@pytest.mark.parametrize(("backup", "has_backup"), [("Yes, I have", True), ("No, and", False)])
async def test_the_only_disk_is_shrunk(backup, has_backup):
    backend = Sharing(laptop())
    async with wizard(backend) as user:
        await user.accepts(CONVERT, "Choose the disk to share")
        await user.sees("> Shrink this system", "during one reboot")
        offer = user.screen
        await user.press("enter")
        await user.sees("Room shrinks / to", "Backup you are asked next")
        summary = user.screen
        await to_the_review(user, backup)
        await user.sees("/dev/sda will be changed, not erased")
        assert "Everything" not in user.screen
        for title in ("now |", "converted |", "reclaimed |"):
            await user.scrolls_to(title)
        await user.types("erase sda")
        await user.sees('Nothing is changed until you type "change sda"')
        assert backend.plan is None
        await user.types("change sda")
        await user.sees("is prepared")
        assert "Rehearse" not in user.screen
    room = backend.plan.job.room
    assert (room.shrink.mount, room.erased, room.has_backup) == ("/", (), has_backup)
    for page in (offer, summary):
        assert f"gets {size_text(room_taken(backend.plan.layout.disks[0]))}" in page
        assert f"to {size_text(room.shrink.size.after)}" in page


async def test_enter_alone_claims_no_backup():
    async with wizard(Sharing(laptop())) as user:
        await user.accepts(CONVERT, "disk to share", "> Shrink", "> Continue", "> Not yet")
        await user.sees("Backup you are asked next")
        assert user.answers.target.has_backup is None


async def test_a_way_that_is_impossible_gives_its_reason_and_cannot_be_chosen():
    async with wizard(Sharing(laptop(filesystem="xfs"))) as user:
        await user.accepts(CONVERT, "disk to share")
        await user.sees("XFS, which cannot shrink", "unallocated space has 503 MiB", "in use")
        await user.picks("Shrink this system")
        await user.sees("That is not possible")
        await user.press("escape")
        await user.sees("Choose the disk to share")
        assert user.answers.target.disks == ()


async def test_a_full_system_is_told_how_much_to_free_and_does_not_begin():
    async with wizard(Sharing(laptop(least=198 * GIB))) as user:
        await user.accepts(CONVERT, "disk to share", "Free at least", "Stop: / is too full")
        await user.picks("Yes, I have")
        await user.sees("It cannot begin")


async def test_a_battery_is_named_before_a_way_is_chosen():
    machine = laptop(session=Session(is_root=True, on_battery=True))
    async with wizard(Sharing(machine)) as user:
        await user.accepts(CONVERT, "disk to share")
        await user.sees("Make room", "Stop: The machine is running on its battery")


async def test_an_own_disk_that_cannot_be_shared_says_why():
    machine = laptop()
    async with wizard(Sharing(machine.but(disks=(machine.disks[0].but(table="dos"),)))) as user:
        await user.accepts(CONVERT, "cannot be shared: it has an MBR")
        await user.sees("No disk can be the target", "/dev/sda cannot be chosen")


async def test_neighbouring_partitions_are_marked_and_named_in_the_phrase():
    backend = Sharing(dual_boot())
    async with wizard(backend) as user:
        await to_the_partitions(user)
        await user.press("up", "space")
        await user.sees("/dev/sda2 cannot be erased")
        await user.press("down", "space", "down", "down", "space", "enter")
        await user.sees("The marked partitions do not lie next to each other")
        await user.press("up", "space", "up", "space")
        await user.sees("/dev/sda4, /dev/sda5, for 40.0 GiB")
        await user.press("end", "space", "enter")
        await user.sees("erases /dev/sda4, /dev/sda5; takes unallocated space")
        await user.picks("Room")
        await user.accepts("> Erase some")
        await user.sees("[ ] /dev/sda3", "[x] /dev/sda4", "[x] /dev/sda5", "[x] Also take")
        await user.press("enter", "home")
        await to_the_review(user)
        await user.sees("only /dev/sda4 (exfat 20.0 GiB), /dev/sda5 (xfs 20.0 GiB) will be erased")
        await user.types("change sda")
        assert backend.plan is None
        await user.types("change sda erase sda4 sda5")
        await user.sees("is prepared")
    assert [place.number for place in backend.plan.job.room.erased] == [4, 5]
    assert not user.answers.target.erase_other_systems


async def test_a_partition_with_windows_takes_a_yes():
    async with wizard(Sharing(dual_boot())) as user:
        await to_the_partitions(user)
        await user.accepts("> [ ] /dev/sda3")
        await user.sees("/dev/sda3 holds Windows")
        await user.press("enter", "escape")
        assert user.answers.target.partitions == ()
        await user.accepts("> [ ] /dev/sda3")
        await user.types("yes")
        await user.sees("another system may be erased", "erases /dev/sda3")
        await user.picks("Room")
        await user.press("home")
        await user.picks("Use its unallocated")
        await user.sees("Summary")
        target = user.answers.target
        assert (target.space, target.partitions, target.erase_other_systems) == ("free", (), False)


async def test_a_partition_with_what_was_never_copied_takes_a_yes():
    backend = Sharing(dual_boot())
    left = Leftover(kind="excluded", names=("/srv/films",), uuids=("uuid-sda4",))
    backend.known_beside = lambda last: Known(leftovers=(left,))
    async with wizard(backend) as user:
        await to_the_partitions(user)
        await user.picks("/dev/sda4")
        await user.sees("Only /dev/sda4 has these", "/srv/films")
        await user.types("yes")
        await to_the_review(user)
        assert user.answers.target.erase_uncopied


async def test_a_windows_disk_is_shared_with_one_key_and_stays_so_until_it_is_chosen_whole():
    async with wizard(Sharing(laptop(windows_disk()))) as user:
        await user.accepts(CONVERT)
        await user.sees("> [ ] /dev/sdb", "press S")
        await user.press("s")
        await user.sees("> Use its unallocated space")
        assert "Shrink" not in user.screen
        await user.press("enter")
        await to_the_review(user)
        await user.sees('"change sdb"')
        assert not user.answers.target.erase_other_systems
        await user.press("escape")
        await user.sees("Backup you have one")
        await user.opens("Disks")
        await user.accepts("is to be shared")
        await user.picks("Erase the whole disk")
        await user.types("yes")
        await user.sees("Summary")
        assert "Room" not in user.screen
        assert "Backup" not in user.screen
        await user.accepts_until("Review")
        await user.sees("Everything on /dev/sdb will be erased")


async def test_a_whole_disk_takes_no_more_keys_and_clears_the_room():
    saved = answers_for("/dev/sda", target={"partitions": ["/dev/sda4"], "has_backup": True})
    spare = laid_out("/dev/sdb", ("ext4", 20 * GIB))
    async with wizard(Sharing(dual_boot(spare)), saved=saved) as user:
        await user.sees("Summary", "erases /dev/sda4", "Backup you have one")
        await user.picks("Disks")
        await user.press("home", "enter")
        await user.sees("Disks sdb:")
        assert user.answers.target == answers_for("/dev/sdb").target


async def test_a_disk_without_room_is_not_offered_for_sharing_and_the_own_one_is_not_marked():
    full = laid_out("/dev/sdc", ("ext4", 200 * GIB - 10 * MIB))
    async with wizard(Sharing(laptop(disk("/dev/sdb"), full))) as user:
        await user.accepts(CONVERT)
        await user.sees("> [ ] /dev/sdb")
        assert "press S" not in user.screen
        await user.press("down", "s")
        await user.sees("/dev/sdc cannot be shared: it has no room")
        await user.press("down", "space")
        await user.sees("/dev/sda can only be shared")


@pytest.mark.parametrize("target", [{"space": "shrink"}, {"space": "free"}])
async def test_each_page_keeps_saved_answers_whether_or_not_there_is_room(target):
    saved = answers_for("/dev/sda", target=target)
    async with wizard(Sharing(laptop()), saved=saved) as user:
        topics = "Room", "ashift", "Pools", "Filesystems", "Memory", "Datasets", "Final pass"
        for topic in ("Disks", *topics, "Backup"):
            await user.picks(topic)
            await user.press("escape")
            await user.sees("Summary", f"> {topic}")
        assert user.answers.target == saved.target
        await user.press("escape")
        await user.sees("Make room")
        await user.press("escape")
        await user.sees("disk to share")


async def test_saved_answers_for_a_disk_that_cannot_be_shared_lead_to_the_disks():
    saved = answers_for("/dev/sdb", target={"space": "free"})
    async with wizard(Sharing(laptop(disk("/dev/sdb"))), saved=saved) as user:
        await user.sees("/dev/sdb cannot be shared: it has no partition table")
