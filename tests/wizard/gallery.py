"""Walks through every screen at 80x24. `make screenshots` renews the pictures of them."""

import asyncio
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from steps.workflows import WORKFLOWS
from tests.cli.test_bench import measurement
from tests.support.fakes.bystander import PASSPHRASE, Bystander
from tests.support.machines import GIB, MIB, PACKAGES, RUN_ID, debian, disk, mount, part, without
from tests.support.piloting import StubBackend, run_status, wizard
from tests.unit.test_health import mirror_report
from tests.unit.test_restore_planner import rescuer
from tests.wizard import shared_disks
from tests.wizard.test_attach import OLD_DISK, converted
from tests.wizard.test_environments import ENTRY, Saved
from tests.wizard.test_reclaim import NEWER
from tests.wizard.test_recovery import Doctor, StubProver
from tests.wizard.test_rescue import OLD_SECRET, OTHER, RescueBackend
from tests.wizard.test_restore import ADDRESS, RESTORE, StubRestores
from tests.wizard.test_stick import MAKE, STICK, StubMaker, StubStick
from tests.wizard.test_switch import Switching
from tests.wizard.test_upkeep import StubSpeed, with_a_backup_disk
from zinstall.engine.machine import new_records
from zinstall.model.errors import Refused
from zinstall.model.event import Event
from zinstall.model.finding import note
from zinstall.model.journal import Choice, Question
from zinstall.model.machine import ContainerStore, Session
from zinstall.model.progress import Progress
from zinstall.model.rehearsal import RehearsalResult
from zinstall.model.survey import Survey
from zinstall.model.switch import LastSwitch

SNAPSHOTS = Path(__file__).parent / "snapshots"
SCREENSHOTS = Path(__file__).parents[2] / "docs/screenshots"
NOON = 1_936_785_600
IN_THE_README = ("summary", "review", "review-shrink", "run", "recover-pool")
SURROUNDINGS = {"TZ": "UTC", "TERM": "xterm", "LANG": "C.UTF-8", "LC_ALL": ""}


class Staged(StubBackend):
    """A run that stays in the middle of its copy until `ending` is set."""

    def __init__(self, machine):
        super().__init__(machine)
        self.ending = asyncio.Queue()

    async def survey(self, plan, report):
        sizes = {"/": 9 * GIB, "/boot": 180 * MIB, "/home": 41 * GIB, "/var/log": 700 * MIB}
        return Survey(entries=412_000, sizes=sizes, findings=())

    async def begin(self, plan, run_id, request):
        pending = new_records(WORKFLOWS["convert"].nodes_for(plan.job))
        records = [*(r.but(state="done", seconds=4, attempts=1) for r in pending[:4]), *pending[4:]]
        status = run_status(plan.job, firmware_entry="0007")
        self.last_run = status.but(journal=status.journal.but(nodes=tuple(records)))

    async def follow(self):
        yield Event(kind="node", node="copy", state="running", text="Copy while running")
        argv = ("rsync", "-aHAXXS", "--numeric-ids", "/home/", "/run/zinstall/target/home/")
        yield Event(kind="command", text=" ".join(argv), argv=argv)
        for n in range(70):
            speed = (90 + n * 37 % 60 - 70 * (20 < n < 32)) * MIB
            sizes = {"done": n * 300 * MIB, "total": 51 * GIB, "files": n * 2500, "speed": speed}
            job = {"job_percent": n // 3, "job_seconds_left": 780 - 3 * n}
            progress = Progress(activity="Live pass 1", **sizes, **job)
            yield Event(kind="progress", time=n, progress=progress)
        yield await self.ending.get()


def server():
    spare = {"model": "Example SSD 1TB", "bus": "sata", "size": 931 * GIB}
    return debian(
        disk("/dev/sdb", part("/dev/sdb1", "ext4", size=600 * GIB, label="old backup"), **spare),
        disk("/dev/sdc", part("/dev/sdc1", "xfs", size=931 * GIB), **spare),
        own=[part("/dev/sda3", "ext4")],
        mounts=[mount("/home", "/dev/sda3")],
        memory=8 * GIB,
        session=Session(is_root=True, remote=True),
        packages=without("zfs-initramfs", "sanoid"),
        container_stores=(ContainerStore(engine="Docker", path="/srv/docker", driver="btrfs"),),
    )


async def converting(take):
    backend = Staged(server())
    failed = RehearsalResult(passed=False, cause="GRUB cannot read /boot.", console=("grub> ",))
    async with wizard(
        backend, first_boot=StubProver(failed, None, Refused("QEMU is not installed."))
    ) as user:
        user.app.session.run_id = RUN_ID
        await take(user, "home", "Convert this system", "enter")
        await user.press("space", "down", "space")
        await take(user, "disks", "what is marked", "enter")
        await take(user, "topology", "work together", "enter")
        await take(user, "summary", "Continue with")
        await user.opens("ashift")
        await take(user, "ashift", "Detected", "enter")
        await user.opens("Pools")
        await user.press("right")
        await take(user, "pool", "own encryption", "enter")
        await user.opens("Filesystems")
        await take(user, "filesystems", "Each filesystem", "enter")
        await user.opens("Left out")
        await take(user, "exclusions", "leave out", "enter")
        await user.opens("Memory")
        await take(user, "memory", "Swap and memory", "enter")
        await user.opens("Datasets")
        await take(user, "datasets", "Each dataset", "a")
        await take(user, "datasets-add", "Add a dataset", "escape", "t")
        await take(user, "tuning", "Tune", "escape", "enter")
        await user.opens("Upkeep")
        await take(user, "upkeep", "Scrubs", "enter")
        await user.opens("Final pass")
        await take(user, "downtime", "Nothing is stopped", "right")
        await take(user, "downtime-services", "Restart services", "enter", "home", "enter")
        await take(user, "console", "reach the console")
        await user.picks("Yes")
        await take(user, "passphrase", "The same again")
        await user.types("tangerine dream")
        await user.types("tangerine dream")
        await take(user, "containers", "Container stores")
        await user.picks("Go on")
        await take(user, "packages", "Missing packages", "enter")
        await take(user, "review-findings", "To begin", "pagedown")
        await user.scrolls_to("debian 180 MiB")
        await take(user, "review-datasets", "41.0 GiB", "f3")
        await take(user, "review-commands", "Commands:", "escape", "f2")
        await take(user, "review-save", "Save as", "escape")
        await user.confirms("erase sdb sdc")
        await take(user, "run", "23%, about", "slash", *"home", "enter")
        await take(user, "run-search", "1/1", "escape", "ctrl+c")
        await take(user, "leave", "under way", "escape")
        question = Question(
            key="copy-problems",
            text="1 path could not be copied.",
            details=("/home/owner/video.mkv: Input/output error",),
            choices=(Choice(key="retry", text="Try again"),),
        )
        backend.ending.put_nowait(Event(kind="end", outcome="waiting", question=question))
        await take(user, "question", "your decision", "enter")
        backend.ending.put_nowait(Event(kind="end", outcome="failed", text="`rsync` was killed."))
        await take(user, "stopped", "has stopped")
        await user.picks("Show the log")
        await take(user, "log", "rsync -a", "escape")
        await user.picks("Abort")
        await take(user, "abort", "wipe", "end", "enter")
        await take(user, "abort-wipe", "Type wipe", "escape", "escape")
        user.app.session.passphrase = None
        await take(user, "home-unfinished", "is unfinished", "enter")
        await take(user, "unlock", "Passphrase")
        for _ in range(2):
            await user.types("tangerine dream")
        backend.ending.put_nowait(Event(kind="end", outcome="done"))
        await take(user, "done", "What to do next")
        await user.picks("Rehearse")
        await take(user, "rehearsal", "grub>", "escape")
        await user.picks("Rehearse")
        await take(user, "wait", "Booting", "escape")
        await user.picks("Rehearse")
        await take(user, "trouble", "did not work", "escape")
        await user.picks("Try the new system")
        await take(user, "trial", "Reboot now")


async def switching(take):
    machine = server().but(container_stores=(), packages=PACKAGES)
    backend = Switching(machine)
    backend.survey = Staged(machine).survey
    async with wizard(backend, first_boot=StubProver()) as user:
        user.app.session.run_id = RUN_ID
        await user.accepts("Convert this system")
        await user.press("space", "down", "space")
        await user.accepts_until("Review")
        await take(user, "review", "To begin")
        await user.confirms("erase sdb sdc")
        await take(user, "prepared", "Switch now...", "enter")
        await take(user, "switch", "Type yes", "escape", "escape")
        await take(user, "home-prepared", "is prepared")
        with mock.patch("screens.run.switch.time", time=lambda: NOON):
            await user.picks("Switch at a time")
            await take(user, "switch-time", "Give an hour")
            await user.types("03:00")
            await user.types("yes")
        await take(user, "switch-scheduled", "Call it off")
    for stage in ("armed", "committed"):
        backend.last_run = backend.last_run.but(running=False, last_switch=LastSwitch(stage=stage))
        async with wizard(backend, first_boot=StubProver()) as user:
            await take(user, f"home-{stage}", "booted by")


async def sharing(take):
    backend = shared_disks.Sharing(shared_disks.laptop())
    backend.survey = Staged(backend.machine).survey
    backend.endings = [Event(kind="end", outcome="waiting", question=shared_disks.REBOOT_QUESTION)]
    async with wizard(backend, first_boot=StubProver()) as user:
        await user.accepts("Convert this system")
        await take(user, "disks-only-one", "can be shared", "enter")
        await take(user, "room", "Shrink this system", "enter")
        await take(user, "summary-shared", "Continue with", "enter")
        await take(user, "has-backup", "Not yet", "down", "enter")
        await take(user, "review-shrink", "To begin")
        await user.confirms("change sda")
        await take(user, "reboot", "Reboot now", "escape")
        await user.picks("Abort")
        await take(user, "abort-shared", "gives its room back")
    machine = shared_disks.dual_boot(shared_disks.windows_disk())
    async with wizard(shared_disks.Sharing(machine)) as user:
        await user.accepts("Convert this system")
        await take(user, "disks-shareable", "press S", "down", "enter")
        await take(user, "room-every-way", "unallocated", "end", "enter", "space", "down", "space")
        await take(user, "partitions", "what is marked", "enter")
        await take(user, "partitions-windows", "holds Windows")
        await user.types("yes")
        await user.accepts("Continue with")
        await user.picks("Yes")
        await take(user, "review-partitions", "To begin")


async def reclaiming(take):
    backend = shared_disks.moved()
    backend.is_locked, backend.found_later = True, NEWER
    async with wizard(backend, first_boot=StubProver()) as user:
        await take(user, "reclaim-home", "Remove the old system", "down", "enter")
        await take(user, "reclaim-locked", "is locked", "enter")
        await user.types(shared_disks.OLD_SECRET)
        await take(user, "reclaim-uncopied", "Type yes")
        await user.types("yes")
        await take(user, "reclaim-review", "To begin")
    async with wizard(shared_disks.enlarged()) as user:
        await user.picks("Grow the pool")
        await take(user, "grow", "Grow it now")


async def rescuing(take):
    backend = RescueBackend()
    backend.hidden_in_luks = True
    async with wizard(backend) as user:
        await take(user, "rescue-home", OTHER, "enter")
        await take(user, "rescue-systems", "Locked", "enter")
        await take(user, "rescue-unlock", "LUKS passphrase")
        await user.types(OLD_SECRET)
        await user.picks("Debian 13")
        await take(user, "rescue-system", "Nothing stands in the way")


async def attaching(take):
    first_boot = StubProver([note("checked", "The pools are healthy.")])
    backend = converted(OLD_DISK)
    backend.health = mock.AsyncMock(return_value=mirror_report())
    async with wizard(backend, first_boot=first_boot, environments=Saved()) as user:
        await take(user, "converted-home", "Attach a disk")
        await user.picks("See how the pools")
        await take(user, "health", "needs attention", "escape")
        await user.picks("Check this system")
        await take(user, "commit", "healthy", "escape")
        await user.picks("Attach a disk")
        await take(user, "attach-disk", "before the conversion", "enter")
        await take(user, "attach-review", "will be erased")
    async with wizard(
        converted(disk("/dev/sdc", part("/dev/sdc1", "ntfs")), encryption="luks")
    ) as user:
        await user.accepts("> Attach a disk", "> /dev/sdc")
        await take(user, "other-system", "Windows")
        await user.types("yes")
        await take(user, "attach-passphrase", "that it has now")


async def recovering(take):
    with tempfile.TemporaryDirectory() as folder, mock.patch("os.geteuid", return_value=0):
        doctor = Doctor(Bystander(Path(folder)))
        async with wizard(StubBackend(debian()), recovery=doctor) as user:
            await user.picks("Recover a ZFS pool")
            await take(user, "recover-pools", "Choose the pool", "enter")
            await take(user, "recover-pool", "Reading is safe", "down", "enter")
            await take(user, "recover-folder", "new folder", "enter")
            await take(user, "recover-unlock", "is encrypted")
            await user.types(PASSPHRASE)
            await take(user, "recover-open", "for writing", "enter")
            await take(user, "recover-where", "Where will", "enter")
            await take(user, "recover-audit", "no GRUB", "escape")
            await user.picks("Snapshots")
            await take(user, "recover-snapshots", "newest is first", "enter")
            await take(user, "recover-snapshot", "Roll back", "down", "enter")
            await take(user, "recover-rollback", "present state is kept")


async def keeping_up(take):
    backend, backups = with_a_backup_disk(disk("/dev/sdd"))
    speed = StubSpeed(measurement("ext4"), measurement("zfs", 1.4, compression="zstd"))
    others = {"backups": backups, "speed": speed, "environments": Saved()}
    async with wizard(backend, first_boot=StubProver(), **others) as user:
        await take(user, "upkeep-home", "3 days ago")
        await user.picks("Measure the disk")
        await take(user, "speed", "fio is missing", "enter")
        await user.accepts("ext4", "Show the saved")
        await take(user, "speed-bars", "zfs #")
        await user.press("pagedown", "pagedown")
        await take(user, "speed-table", "1.40x", "escape", "escape")
        await user.picks("Back up")
        await take(user, "backup-disk", "this system's backup disk")
        await user.picks("/dev/sdd")
        await take(user, "backup-review", "will be erased", "escape")
        await user.picks("/dev/sdc")
        await take(user, "backup-next", "Back up now", "enter")
        await take(user, "backup-done", "can be unplugged")


async def restoring(take):
    async with wizard(StubBackend(rescuer()), restores=StubRestores()) as user:
        await user.picks(RESTORE)
        await take(user, "restore-source", "Where is it?", "down", "enter")
        await take(user, "restore-address", "Type the address")
        await user.types(ADDRESS)
        await take(user, "restore-backups", "latest is first", "enter")
        await user.press("space", "down", "space", "down", "space")
        await take(user, "restore-disks", "what is marked", "enter")
        await take(user, "restore-topology", "This is permanent", "enter")
        await take(user, "restore-where", "Where will", "enter")
        await take(user, "restore-review", "To begin")
        await user.confirms("erase sdb sdc sdd")
        await take(user, "restore-done", "is restored")


async def undoing(take):
    async with wizard(converted(), environments=Saved()) as user:
        await user.picks(ENTRY)
        await take(user, "environments", "Save the system now", "enter")
        await take(user, "environments-states", "newest is first", "enter")
        await take(user, "environments-state", "Try it for one boot", "enter")
        await take(user, "environments-rollback", "goes back too", "escape")
        await user.picks("Get back an earlier version")
        await user.types("/etc/fstab")
        await take(user, "environments-versions", "Nothing is overwritten")


async def with_a_stick(take):
    async with wizard(converted(STICK), sticks=StubMaker()) as user:
        await user.picks(MAKE)
        await take(user, "stick-disk", "> /dev/sdc", "enter")
        await take(user, "stick-review", "will be erased")
    async with wizard(RescueBackend(), on_stick=StubStick(True, True)) as user:
        await take(user, "stick-layout", "> English", "enter")
        await take(user, "stick-home", "> Let Secure Boot", "enter")
        await take(user, "stick-secure-boot", "> Enrol the key", "enter")
        await take(user, "stick-enrolment", "one-time password", "escape")
        await user.picks("Work from another computer")
        await user.picks("Turn SSH on")
        await take(user, "stick-ssh", "SSH is on")


TOURS = (
    *(converting, switching, sharing, rescuing, with_a_stick),
    *(attaching, reclaiming, recovering, keeping_up, restoring, undoing),
)


async def pictures(tour):
    """By name: each screen as text, and as SVG."""
    found = {}

    async def take(user, name, phrase, *keys):
        await user.sees(phrase)
        await user.settle()
        text = "".join(f"{line.rstrip()}\n" for line in user.screen.split("\n"))
        found[name] = text, user.picture()
        await user.press(*keys)

    with mock.patch.dict(os.environ, SURROUNDINGS):
        time.tzset()
        await tour(take)
    time.tzset()
    return found


def main():
    everything = Path(sys.argv[1]) if sys.argv[1:] else None
    for tour in TOURS:
        for name, (text, svg) in asyncio.run(pictures(tour)).items():
            (SNAPSHOTS / f"{name}.txt").write_text(text)
            # Without the web font, so that showing a picture fetches nothing.
            svg = re.sub(r"(?s)@font-face \{.*?\}", "", svg)
            svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
            for folder in filter(None, (everything, name in IN_THE_README and SCREENSHOTS)):
                (folder / f"{name}.svg").write_text(svg)


if __name__ == "__main__":
    main()
