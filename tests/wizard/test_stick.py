"""The wizard on the rescue stick, in a rescue system without ZFS, and making a stick."""

import pytest

from tests.support.machines import GIB, debian, disk, part, plan_for
from tests.support.piloting import StubBackend, run_status, wizard
from tests.wizard.test_attach import converted
from tests.wizard.test_recovery import StubProver
from tests.wizard.test_rescue import LIVE, OTHER, RescueBackend
from zinstall.control.on_stick import OnStickControl
from zinstall.model.errors import Refused
from zinstall.model.machine import Zfs
from zinstall.model.progress import Progress
from zinstall.model.stick import KeyboardLayout, SshAccess
from zinstall.system.host import Host
from zinstall.system.runner import Result
from zinstall.system.tree import Tree

MAKE = "Make a rescue stick"
STICK = disk("/dev/sdc", part("/dev/sdc1", "vfat", size=GIB), size=GIB, bus="usb")
RULES = """\
! model
  pc105           Generic 105-key PC

! layout
  ge              Georgian
  de              German
  us              English (US)
  custom          A user-defined custom Layout

! variant
  dvorak          us: English (Dvorak)
  neo             de: German (Neo 2)

! option
  grp             Switching to another layout
"""
LAYOUTS = [
    KeyboardLayout(code="ge", name="Georgian"),
    KeyboardLayout(code="de", name="German"),
    KeyboardLayout(code="us", name="English (US)"),
    KeyboardLayout(code="us", name="English (Dvorak)", variant="dvorak"),
    KeyboardLayout(code="de", name="German (Neo 2)", variant="neo"),
]


class StubStick:
    def __init__(self, asks_for_layout=False, needs_enrolment=False):
        self.asks_for_layout, self.needs_enrolment = asks_for_layout, needs_enrolment
        self.layout = self.access = None
        self.has_rebooted = self.has_journals = False

    def layouts(self):
        return LAYOUTS

    async def set_layout(self, layout):
        self.layout = layout

    async def has_unread_journals(self):
        return self.has_journals

    async def request_enrolment(self):
        return "bcdefghk"

    async def reboot(self):
        self.has_rebooted = True

    async def ssh_access(self):
        return self.access

    async def turn_on_ssh(self):
        self.access = SshAccess(addresses=("192.0.2.7",), fingerprint="SHA256:abc")
        return self.access.but(password="nprstuvx")

    async def turn_off_ssh(self):
        self.access = None


class StubMaker:
    def __init__(self):
        self.written = []

    def missing_packages(self):
        return ["gdisk"]

    async def write(self, disk, keys, consents, report):
        report(Progress(activity="Writing", done=1, total=2))
        self.written.append(disk.path)


def test_the_layouts_are_read_from_xkbs_list(tmp_path):
    Tree(tmp_path).write("/usr/share/X11/xkb/rules/base.lst", RULES)
    assert OnStickControl(Host(root=tmp_path)).layouts() == LAYOUTS


async def test_a_variant_is_chosen_before_the_first_page():
    stick = StubStick(asks_for_layout=True)
    async with wizard(RescueBackend(), on_stick=stick) as user:
        await user.sees("> English (US)", "F4 shell")
        await user.press("g", "g", "right")
        await user.picks("German (Neo 2)")
        await user.sees(f"> {OTHER}")
    assert stick.layout == LAYOUTS[-1]


async def test_ssh_stays_off_unless_it_is_chosen():
    stick = StubStick()
    async with wizard(RescueBackend(), on_stick=stick) as user:
        await user.picks("Work from another computer")
        await user.accepts("SSH is off")
        assert stick.access is None
        await user.picks("Work from another computer")
        await user.picks("Turn SSH on")
        await user.sees("ssh root@192.0.2.7", "SHA256:abc", "nprstuvx")
        await user.picks("Turn SSH off")
        await user.sees("SSH is off")
    assert stick.access is None


async def test_the_enrolment_comes_first_and_ends_in_a_restart():
    stick = StubStick(needs_enrolment=True)
    async with wizard(RescueBackend(), on_stick=stick) as user:
        await user.accepts("> Let Secure Boot load", "> Enrol the key", "bcdefghk")
        await user.app.task
    assert stick.has_rebooted


async def test_a_rescue_system_without_zfs_is_offered_it():
    backend = RescueBackend(running=LIVE.but(zfs=Zfs()))

    class System:
        troubles = [Refused("Check the network.")]  # noqa: RUF012

        async def get_zfs(self, report):
            if self.troubles:
                raise self.troubles.pop()
            backend.machine = LIVE.but(zfs=Zfs(loaded=True, version="2.3.9"))

    async with wizard(backend, rescue_system=System()) as user:
        await user.accepts("> Install ZFS", "> Install it", "Check the network")
        await user.accepts("> Install ZFS", "> Install it")
        await user.sees(f"> {OTHER}")
        assert "F4" not in user.screen


async def test_a_stick_is_erased_only_after_its_phrase():
    maker = StubMaker()
    async with wizard(converted(STICK), sticks=maker) as user:
        await user.picks(MAKE)
        await user.sees("> /dev/sdc", "cannot be chosen")
        await user.press("enter")
        await user.sees("Everything on /dev/sdc will be erased", "apt installs gdisk")
        await user.types("yes")
        await user.sees("Nothing is erased until")
        assert maker.written == []
        await user.types("erase sdc")
        await user.accepts("is a rescue stick now")
        await user.sees("This system runs on ZFS")
    assert maker.written == ["/dev/sdc"]


async def test_it_is_offered_after_a_conversion_but_not_on_the_new_disk():
    job = plan_for(debian()).job
    parts = (part(f"/dev/sdb{p.number}", partition_uuid=p.guid) for p in job.disks[0].partitions)
    backend = StubBackend(debian(disk("/dev/sdb", *parts)), run_status(job))
    async with wizard(backend, first_boot=StubProver(), sticks=StubMaker()) as user:
        await user.picks("Show what to do next")
        await user.picks(MAKE)
        await user.sees("Plug in a USB stick", "holds the converted system")
        await user.press("escape")
        await user.sees("What to do next")


async def test_the_stick_reads_a_journal_on_a_disk_only_when_asked():
    stick, unfinished = StubStick(), run_status(plan_for(debian()).job, "interrupted")
    stick.has_journals = True
    async with wizard(RescueBackend(status=unfinished), on_stick=stick) as user:
        await user.sees("> Convert a system, or go on")
        assert "Resume" not in user.screen
        await user.press("enter")
        await user.sees("> Resume the conversion")


@pytest.mark.parametrize(("code", "expected"), [("de", '="de"'), ("ru", '="us,ru"')])
async def test_every_layout_can_type_a_command(computer, code, expected):
    computer.on_command = lambda _: Result(0)
    await OnStickControl(computer.host).set_layout(KeyboardLayout(code=code, name=code))
    assert f"XKBLAYOUT{expected}" in computer.host.read("/etc/default/keyboard")
