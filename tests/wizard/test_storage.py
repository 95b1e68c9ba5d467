"""The wizard's choices of disks, encryption, swap and cache."""

import pytest

from tests.support.machines import GIB, debian, disk, part
from tests.support.piloting import PREPARED, StubBackend, wizard
from tests.workflows.test_conversion import SECRET
from zinstall.model.answers import SwapOptions
from zinstall.model.errors import Failure
from zinstall.model.machine import Session

SPARES = [disk(f"/dev/sd{letter}") for letter in "bcd"]


async def marks(user, count):
    await user.accepts("Convert this system")
    await user.sees("mark several disks")
    await user.press(*["space", "down"] * count)


async def test_marked_disks_become_a_raidz_and_back_keeps_them():
    backend = StubBackend(debian(*SPARES))
    async with wizard(backend) as user:
        await marks(user, 3)
        await user.press("space")
        await user.sees("/dev/sda cannot be chosen", "[x] /dev/sdd")
        await user.press("enter")
        await user.sees(
            "permanent",
            "> mirror holds 93.9 GiB, survives 2 failed disks",
            "raidz1 holds 188 GiB, survives 1 failed disk",
            "raidz2",
        )
        assert "raidz3" not in user.screen
        await user.picks("raidz1")
        await user.press("escape")
        await user.sees("> raidz1")
        await user.press("escape")
        await user.sees("[x] /dev/sdb", "what is marked: /dev/sdb, /dev/sdc, /dev/sdd")
        await user.accepts_until("Review")
        await user.confirms("erase sdb")
        await user.sees('Nothing is erased until you type "erase sdb sdc sdd"')
        assert backend.plan is None
        await user.confirms("erase sdb sdc sdd")
        await user.sees(PREPARED)
    layout = backend.plan.layout
    assert (layout.topology, [d.device for d in layout.disks]) == (
        "raidz1",
        ["/dev/sdb", "/dev/sdc", "/dev/sdd"],
    )


async def test_without_marks_enter_takes_one_disk_again():
    async with wizard(StubBackend(debian(*SPARES))) as user:
        await marks(user, 2)
        await user.press("enter", "escape", "space", "down", "space")
        await user.picks("/dev/sdd")
        await user.sees("Disks sdd:")
        assert (user.answers.target.disks, user.answers.target.topology) == (
            ("/dev/sdd",),
            "single",
        )


async def test_unlike_disks_get_their_warnings_and_the_largest_ashift():
    large = disk("/dev/sdc", size=200 * GIB, logical_sector=4096, physical_sector=8192)
    windows = disk("/dev/sdd", part("/dev/sdd1", "ntfs"))
    async with wizard(StubBackend(debian(SPARES[0], large, windows))) as user:
        await marks(user, 3)
        await user.press("enter")
        await user.sees("/dev/sdd holds Windows")
        await user.types("yes")
        await user.accepts("The disks differ in size")
        await user.sees("ashift 13, reported: the kernel reports 8192-byte physical sectors")
        await user.opens("ashift")
        await user.sees("Detected for /dev/sdc: 13", "12 for /dev/sdb, 12 for /dev/sdd")
        await user.press("right")
        await user.sees("< 12 >", "slow for good")
        assert user.answers.target.erase_other_systems


async def test_the_review_of_eight_disks_fits():
    spares = [
        disk(
            f"/dev/nvme{n}n1",
            part(f"/dev/nvme{n}n1p1", "ext4", label=f"old{n}"),
            model="Samsung SSD 990 PRO with Heatsink 2TB",
            serial=f"S6Z2NF0W12345{n}X",
        )
        for n in range(8)
    ]
    phrase = "erase " + " ".join(f"nvme{n}n1" for n in range(8))
    backend = StubBackend(debian(*spares))
    async with wizard(backend) as user:
        await marks(user, 8)
        await user.accepts_until("Review")
        rows = (
            f'nvme{n}n1 100 GiB Samsung SSD 990 P~ S6Z2NF0W12345{n}X ext4 "old{n}"'
            for n in range(8)
        )
        await user.sees("these 8 disks will be erased", *rows, f'"{phrase}"')
        await user.sees("entries to copy")
        await user.scrolls_to("nvme7n1: Samsung SSD 990 PRO with Heatsink 2TB")
        await user.types(phrase)
        await user.sees(PREPARED)
    assert len(backend.plan.layout.disks) == 8


async def test_without_an_eligible_disk_the_options_are_named():
    backend = StubBackend(debian(disk("/dev/sdb", read_only=True)))
    async with wizard(backend) as user:
        await user.accepts("Convert this system")
        await user.sees("No disk can be the target", "no larger (100 GiB)", "it is read-only")
        backend.machine = debian()
        await user.press("r")
        await user.accepts("[ ] /dev/sdb")
        await user.sees("Disks sdb:")


async def test_luks_over_the_network_needs_the_console_confirmed():
    backend = StubBackend(debian(session=Session(is_root=True, remote=True), has_aes=False))
    async with wizard(backend) as user:
        await user.accepts("Convert this system", "disk to erase")
        await user.opens("Pools")
        await user.press("left")
        await user.sees("< luks > permanent", "LUKS hides", "no AES instructions")
        await user.accepts_until("reach the console")
        await user.accepts("> No: go back")
        assert not user.answers.pool.console_access
        await user.accepts("< luks >")
        await user.accepts_until("reach the console")
        await user.picks("Yes, I can type")
        await user.sees("The same again")
        await user.types(SECRET)
        await user.types(SECRET)
        await user.accepts_until("Review")
        await user.sees("You will need this machine's console")
        await user.confirms("erase sdb")
        await user.sees(PREPARED)
    assert backend.plan.layout.luks
    assert backend.requests[0].passphrase.get_secret_value() == SECRET


async def test_swap_is_checked_and_reaches_the_plan():
    backend = StubBackend(debian(memory=8 * GIB))
    async with wizard(backend) as user:
        await user.accepts("Convert this system")
        await user.opens("Memory")
        await user.sees("Hibernation is turned off", "< none >", "ARC limit left to ZFS")
        await user.press("right", "down")
        await user.sees("< partition > permanent", "Swap size 4G")
        for size, problem in (("2", "needs its unit"), ("1M", "below 16"), ("99G", "no room")):
            await user.types(size)
            await user.sees(problem)
            assert user.answers.swap == SwapOptions()
        await user.types("2G")
        await user.accepts("swap partition, 2G")
        await user.sees("< partition >", "Swap size 2G")
        await user.press("right")
        await user.accepts_until("Missing packages")
        await user.accepts("systemd-zram-generator")
        await user.confirms("erase sdb")
        await user.sees(PREPARED)
    assert (backend.plan.layout.swap.kind, backend.plan.layout.swap.size) == ("zram", 2 * GIB)


async def test_a_size_is_forgotten_with_the_swap():
    async with wizard(StubBackend(debian())) as user:
        await user.accepts("Convert this system")
        await user.opens("Memory")
        await user.press("right", "down", "1", "G", "up", "left", "enter")
        await user.sees("no swap")
        assert user.answers.swap == SwapOptions()


@pytest.mark.parametrize(
    ("limit", "problem"), [("lots", "needs its unit"), ("1M", "would ignore"), ("2G", "less than")]
)
async def test_the_arc_limit_is_suggested_once(limit, problem):
    async with wizard(StubBackend(debian(memory=2 * GIB))) as user:
        await user.accepts("Convert this system")
        await user.opens("Memory")
        await user.sees("ARC limit 512M")
        await user.press("down")
        await user.types(limit)
        await user.sees(problem)
        assert user.answers.pool.arc_max == "512M"
        await user.types("")
        await user.accepts("> Memory")
        await user.accepts("ARC limit left to ZFS")
        assert user.answers.pool.arc_max is None


async def test_a_failed_scan_is_shown_and_nothing_begins():
    class Unreadable(StubBackend):
        async def survey(self, plan, report):
            raise Failure("[/x] is gone.")

    backend = Unreadable(debian())
    async with wizard(backend) as user:
        await user.accepts("Convert this system")
        await user.accepts_until("Review")
        await user.sees("Stop: The files could not be scanned: [/x] is gone.")
        await user.types("erase sdb")
        await user.sees("It cannot begin")
    assert backend.plan is None
