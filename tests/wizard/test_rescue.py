"""The wizard in a rescue shell, converting a system that is not running."""

from tests.support.machines import GIB, debian, mount, part, plan_for
from tests.support.piloting import StubBackend, run_status, wizard
from zinstall.model.answers import Source
from zinstall.model.errors import Failure, Refused, SourceLocked
from zinstall.model.event import Event
from zinstall.model.journal import SOURCE_PASSPHRASE, Question
from zinstall.model.machine import Distribution, Rescue, Session, Zfs
from zinstall.model.systems import Discovery, InstalledSystem

OTHER = "Convert an installed system that is not running"
OLD_SECRET = " old "
LOCKED = "/dev/sda3 is locked."
SYSTEM = InstalledSystem(
    root="/dev/disk/by-uuid/uuid-sda2",
    subvolume="@rootfs",
    device="/dev/sda2",
    filesystem="btrfs",
    size=20 * GIB,
    name="Debian 13",
    hostname="[/attic]",
)
LIVE = debian(distribution=Distribution(id="arch", name="Live Linux")).but(
    mounts=(mount("/", "overlay", "overlay"),)
)


def opened(unmounted=(), **changes):
    machine = debian(
        rescue=Rescue(root=SYSTEM.root, subvolume=SYSTEM.subvolume, unmounted=dict(unmounted)),
        zfs=Zfs(loaded=True, version="2.3.2"),
        **changes,
    )
    return machine.but(programs=(*machine.programs, "udevadm"))


class RescueBackend(StubBackend):
    def __init__(self, system=None, running=LIVE, status=None):
        super().__init__(running, status)
        self.system, self.passphrases, self.probed = system or opened(), [], []
        self.hidden_in_luks = self.partly_in_luks = False
        self.trouble = None

    def add_source_passphrase(self, secret):
        self.passphrases.append(secret.get_secret_value())

    async def find_systems(self):
        if self.hidden_in_luks and OLD_SECRET not in self.passphrases:
            return Discovery(locked=("/dev/sda3",), problems=("/dev/md0 lacks a member.",))
        return Discovery(systems=(SYSTEM,))

    async def probe(self, source=None):
        self.probed.append(source.root)
        if source.root == "/":
            return self.machine
        if self.trouble:
            raise self.trouble
        if self.partly_in_luks and OLD_SECRET not in self.passphrases:
            raise SourceLocked(LOCKED)
        return self.system


async def opens_the_system(user):
    await user.picks(OTHER)
    await user.picks('Debian 13 "[/attic]" on /dev/sda2')


async def test_enter_through_the_defaults_converts_the_installed_system():
    backend = RescueBackend()
    async with wizard(backend) as user:
        await user.sees("This is a rescue system", f"> {OTHER}")
        assert "Stop" not in user.screen
        await user.accepts(OTHER, "subvolume @rootfs)", "Nothing stands in the way")
        await user.sees("holds the system to be converted")
        await user.press("r")
        await user.opens("Final pass")
        await user.sees("nothing has to be stopped")
        assert "Restart services" not in user.screen
        await user.accepts_until("Review")
        await user.confirms("erase sdb")
        await user.sees("What to do next", "from a rescue shell")
    origin = backend.plan.job.origin
    assert (origin.rescue.subvolume, origin.run.verify) == ("@rootfs", "content")
    assert origin.run.quiesce == "services"
    assert backend.probed == ["/", SYSTEM.root, SYSTEM.root]


async def test_going_home_returns_to_the_running_system():
    backend = RescueBackend(running=debian())
    async with wizard(backend) as user:
        await user.sees("> Convert this system")
        await opens_the_system(user)
        await user.opens("Left out")
        await user.types("/srv/junk")
        await user.press(*["escape"] * 4)
        await user.accepts("> Debian 13")
        assert user.answers.source.exclude == ("/srv/junk",)
        await user.press("escape", "escape")
        await user.accepts("The old system stays bootable")
        await user.sees("holds the running system")
        assert user.answers.source == Source()


async def test_it_is_not_offered_without_root_or_for_a_recording():
    async with wizard(RescueBackend(running=LIVE.but(session=Session()))) as user:
        await user.sees("run zinstall as root", "Tour the wizard")
        assert OTHER not in user.screen
    async with wizard(RescueBackend(), recorded=opened()) as user:
        await user.sees("Tour the wizard")
        assert OTHER not in user.screen
        await user.accepts_until("Review")
        assert "Stop" not in user.screen


async def test_a_locked_volume_asks_until_the_passphrase_is_right():
    backend = RescueBackend()
    backend.hidden_in_luks = True
    async with wizard(backend) as user:
        await user.picks(OTHER)
        await user.sees("No installed system", "Locked: /dev/sda3", "/dev/md0 lacks a member")
        await user.picks("Enter a passphrase")
        for line, reply in (
            ("", "or press Esc"),
            ("wrong", "does not unlock /dev/sda3"),
            (OLD_SECRET, "> Debian 13"),
        ):
            await user.types(line)
            await user.sees(reply)
            assert "wrong" not in user.screen
    assert backend.passphrases == ["wrong", OLD_SECRET]


async def test_a_system_that_cannot_be_opened_says_why():
    backend = RescueBackend()
    backend.trouble, backend.partly_in_luks = Refused("[/x] has a dirty journal."), True
    async with wizard(backend) as user:
        await opens_the_system(user)
        await user.sees("Stop: [/x] has a dirty journal.")
        backend.trouble = None
        await user.picks("Debian 13")
        await user.sees(LOCKED)
        await user.press("escape")
        assert user.answers.source == Source()
        await user.picks("Debian 13")
        for line in ("wrong", OLD_SECRET):
            await user.sees(LOCKED)
            await user.types(line)
        await user.accepts("Nothing stands in the way")
        backend.trouble = Refused("It is mounted writable.")
        await user.press("r")
        await user.sees("It is mounted writable.", "/dev/sdb")


async def test_a_failed_search_can_be_repeated(monkeypatch):
    async def broken():
        raise Failure("lsblk failed.")

    backend = RescueBackend()
    monkeypatch.setattr(backend, "find_systems", broken)
    async with wizard(backend) as user:
        await user.picks(OTHER)
        await user.sees("Stop: lsblk failed.")
        monkeypatch.undo()
        await user.picks("Look again")
        await user.sees("> Debian 13")
        assert "lsblk" not in user.screen


async def test_the_chosen_system_shows_its_own_blockers():
    async with wizard(RescueBackend(opened(kernels=()))) as user:
        await opens_the_system(user)
        await user.sees("Stop: There is no kernel", "Look only")
        await user.accepts("> Choose another system")
        await user.sees("Look again")


async def test_what_could_not_be_mounted_gets_an_explicit_choice():
    system = opened(
        dict.fromkeys(("/boot/efi", "/home", "/srv"), "its journal is dirty"),
        own=[part("/dev/sda3", "ext4"), part("/dev/sda4", "xfs")],
        fstab="UUID=uuid-sda3 /home ext4 defaults\nUUID=uuid-sda4 /srv xfs defaults",
    )
    backend = RescueBackend(system.but(mounts=system.mounts[:1]))
    async with wizard(backend) as user:
        await opens_the_system(user)
        await user.accepts_until("Filesystems")
        await user.sees("not copied: /home, /srv", "its journal is dirty")
        await user.press("up", "right")
        await user.accepts_until("Review")
        assert user.answers.source.mounts == {"/boot/efi": "skip", "/home": "keep", "/srv": "skip"}
        await user.confirms("erase sdb")
        await user.sees("What to do next")


async def test_a_resumed_run_asks_for_the_old_passphrase():
    job = plan_for(opened(), source={"root": SYSTEM.root}).job
    backend = RescueBackend(status=run_status(job, "interrupted"))
    question = Question(key=SOURCE_PASSPHRASE, text=LOCKED)
    backend.endings = [Event(kind="end", outcome="refused", text=LOCKED, question=question)] * 3
    async with wizard(backend) as user:
        await user.accepts("> Resume the conversion")
        await user.sees(LOCKED)
        await user.press("escape")
        await user.accepts("> Resume the conversion")
        for line in ("x", OLD_SECRET):
            await user.sees(LOCKED)
            await user.types(line)
        await user.sees("What to do next")
    assert (backend.passphrases, len(backend.requests)) == (["x", OLD_SECRET], 4)
