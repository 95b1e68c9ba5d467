"""The wizard, from a backup to a system on new disks."""

import contextlib

import pytest

from tests.support.machines import GIB, disk, part
from tests.support.piloting import StubBackend, wizard
from tests.unit.test_restore_planner import FIRST, SECOND, offer_of, rescuer, stored
from zinstall.model.errors import Absent, LoginNeeded, SourceLocked

RESTORE = "Restore a backup"
ADDRESS = "me@nas.invalid:tank/b"
SECRET = "tangerine dream"


class StubRestores:
    def __init__(self, *changed, encryption="none", troubles=()):
        self.changed, self.encryption, self.troubles = changed, encryption, [*troubles]
        self.asked_by_hand = []

    async def connect(self, far):
        if self.troubles:
            raise self.troubles.pop(0)
        return far.but(login="owner")

    async def connect_by_hand(self, far):
        self.asked_by_hand.append(far.address)
        return 0

    async def offer(self, source, passphrases):
        is_locked = self.encryption != "none" and not source.far
        if is_locked and SECRET not in [each.get_secret_value() for each in passphrases]:
            raise SourceLocked("That does not open it." if passphrases else "It is encrypted.")
        return offer_of(*self.changed, source=source, pool={"encryption": self.encryption})


@contextlib.asynccontextmanager
async def restoring(restores, backend=None):
    async with wizard(backend or StubBackend(rescuer()), restores=restores) as user:
        await user.picks(RESTORE)
        await user.sees("Where is it?")
        yield user


async def types_address(user, address=ADDRESS):
    await user.picks("On another machine")
    await user.sees("Type the address")
    await user.types(address)


async def test_an_encrypted_backup_disk_is_restored_onto_a_mirror():
    backend = StubBackend(rescuer())
    async with restoring(StubRestores(encryption="native"), backend) as user:
        await user.accepts("> On /dev/sdz")
        await user.sees("It is encrypted")
        await user.types("not the right one")
        await user.sees("does not open")
        await user.types(SECRET)
        await user.sees("latest is first")
        await user.press("down", "enter")
        await user.sees("[-] /dev/sdz")
        await user.press("space", "down", "space")
        await user.accepts("marked: /dev/sdb, /dev/sdc", "> mirror", "> In this machine")
        await user.confirms("erase sdb")
        await user.sees("Nothing is erased until")
        assert backend.plan is None
        await user.types("erase sdb sdc")
        await user.sees("is restored")
    job = backend.plan.job
    assert [each.device for each in job.disks] == ["/dev/sdb", "/dev/sdc"]
    assert (job.layout.topology, job.restoring.snapshot) == ("mirror", FIRST)
    assert job.restoring.boots_here
    assert backend.requests[0].passphrase.get_secret_value() == SECRET


@pytest.mark.parametrize(("encryption", "times"), [("none", 0), ("native", 1), ("luks", 2)])
async def test_over_ssh_a_passphrase_is_typed_twice_only_if_it_is_new(encryption, times):
    backend = StubBackend(rescuer())
    async with restoring(StubRestores(encryption=encryption), backend) as user:
        await types_address(user)
        await user.accepts("latest is first", "disks to erase")
        await user.picks("In another machine")
        for _ in range(times):
            await user.sees("Passphrase")
            await user.types(SECRET)
        await user.confirms("erase sdb")
        await user.sees("is restored")
    restored, secret = backend.plan.job.restoring, backend.requests[0].passphrase
    assert (restored.source.far.address, restored.source.far.login) == (ADDRESS, "owner")
    assert (restored.snapshot, restored.boots_here) == (SECOND, False)
    assert (secret and secret.get_secret_value()) == (SECRET if times else None)


async def test_a_bad_address_or_a_silent_machine_is_explained_and_the_address_kept():
    async with restoring(StubRestores(troubles=[Absent("It does not answer.")])) as user:
        await types_address(user, "me@nas.invalid:/srv/b")
        await user.sees("is not a dataset's name")
        await user.types(ADDRESS)
        await user.accepts("does not answer")
        await user.picks("On another machine")
        await user.accepts(ADDRESS)
        await user.sees("latest is first")


async def test_ssh_gets_the_terminal_when_it_has_something_to_ask():
    restores = StubRestores(troubles=[LoginNeeded("The host key is not known.")])
    async with restoring(restores) as user:
        user.app.suspend = contextlib.nullcontext
        await types_address(user)
        await user.sees("latest is first")
    assert restores.asked_by_hand == [ADDRESS]


async def test_a_disk_that_is_too_small_cannot_be_confirmed():
    backend = StubBackend(rescuer(disk("/dev/sdb", part("/dev/sdb1", "ext4"))))
    async with restoring(StubRestores(stored("home", SECOND, size=200 * GIB)), backend) as user:
        await user.accepts("Where is it?", "latest is first", "disks to erase", "If it is this")
        await user.sees("too small", "Choose larger disks")
        assert "To begin" not in user.screen
        await user.press("escape")
        await user.sees("disks to erase")
    assert backend.plan is None


async def test_escape_leads_back_from_each_page():
    backend = StubBackend(rescuer())
    async with restoring(StubRestores(encryption="native"), backend) as user:

        async def escapes(page, before):
            await user.sees(page)
            await user.press("escape")
            await user.sees(before)

        await user.press("enter")
        await escapes("It is encrypted", "Where is it?")
        await user.picks("On another machine")
        await escapes("Type the address", "Where is it?")
        await user.press("home", "enter")
        await user.sees("It is encrypted")
        await user.types(SECRET)
        await user.accepts("latest is first")
        await user.press("space", "down", "space", "down", "space", "enter")
        await escapes("raidz1: survives 1 failed disk", "disks to erase")
        await user.press("enter")
        await escapes("Where will the disks boot?", "disks to erase")
        await user.press("enter", "enter")
        await escapes("To begin", "disks to erase")
        await escapes("disks to erase", "latest is first")
        await escapes("latest is first", "Where is it?")
        await escapes("Where is it?", "Convert this system")
        assert user.app.session.workflow == "convert"
    assert backend.plan is None


async def test_escape_at_the_passphrase_keeps_the_backup_that_was_chosen():
    async with restoring(StubRestores(encryption="native")) as user:
        await types_address(user)
        await user.accepts("latest is first", "disks to erase", "If it is this")
        await user.sees("Type its passphrase")
        await user.press("escape")
        await user.settle()
        assert "disks to erase" in user.screen
