"""The wizard's backups, benchmark and upkeep."""

import time

from tests.cli.test_bench import measurement
from tests.support.machines import ATTACH_ID, debian, disk, part, without
from tests.support.piloting import TO_THE_REVIEW, StubBackend, run_status, wizard
from tests.wizard.test_attach import converted
from tests.workflows.test_conversion import SECRET
from zinstall.model.backup import CHANGED, NO_ROOM, Replica
from zinstall.model.errors import Refused
from zinstall.model.event import Event
from zinstall.model.journal import Choice, Question
from zinstall.model.machine import Pool
from zinstall.planner.backup.plan import plan_backup


class StubBackups(StubBackend):
    known = ()

    def replicas(self):
        return self.known


class StubSpeed:
    def __init__(self, *results):
        self.has_fio, self._results, self._saved = False, list(results), ()

    async def install_fio(self):
        self.has_fio = True

    def saved(self):
        return self._saved

    async def measure(self, folder, quick, tell):
        assert self.has_fio
        if isinstance(result := self._results.pop(0), Exception):
            raise result
        self._saved += (result,)


def with_a_backup_disk(*others):
    blank = converted(disk("/dev/sdc"))
    system = blank.record
    job = plan_backup(blank.machine, system, (), "/dev/sdc", ATTACH_ID).job
    parts = [
        part(f"/dev/sdc{p.number}", "zfs_member", partition_uuid=p.guid)
        for p in job.disks[0].partitions
    ]
    backend = converted(disk("/dev/sdc", *parts), *others)
    backups = StubBackups(backend.machine)
    last = int(time.time()) - 3 * 24 * 3600
    backups.known = (Replica(job=job, pool_guids={}, last_backup=last),)
    return backend, backups


async def test_the_first_backup_needs_the_passphrase_and_the_phrase():
    backend = converted(disk("/dev/sdc"), encryption="native")
    backups = StubBackups(backend.machine)
    async with wizard(backend, backups=backups) as user:
        await user.picks("Back up to another disk")
        await user.picks("/dev/sdc")
        await user.sees("that this system boots with")
        await user.types(SECRET)
        await user.sees("Everything on /dev/sdc will be erased", "rpool-backup")
        await user.types("erase sdb")
        await user.sees("Nothing is erased until")
        await user.types("erase sdc")
        await user.sees("The backup is finished", "can be unplugged")
        assert "Rehearse" not in user.screen
    assert backend.plan is None
    assert backups.requests[0].passphrase.get_secret_value() == SECRET


async def test_a_later_backup_shows_its_age_and_does_not_discard_by_default():
    backend, backups = with_a_backup_disk()
    question = Question(key=CHANGED, text="Changed.", choices=(Choice(key="discard", text="Drop"),))
    backups.endings = [Event(kind="end", outcome="waiting", question=question)]
    async with wizard(backend, backups=backups) as user:
        await user.sees("3 days ago")
        await user.picks("Back up to another disk")
        await user.accepts("> /dev/sdc", "Nothing is erased")
        await user.sees("Changed.", "> Quit")
        await user.picks("Drop")
        await user.sees("The backup is finished")
    assert not backups.plan.job.replica_of.is_first_backup
    assert backups.requests[-1].answer == "discard"


async def test_home_offers_to_resume_or_abort_a_backup():
    backend, backups = with_a_backup_disk()
    backups.last_run = run_status(backups.known[0].job, "interrupted")
    async with wizard(backend, backups=backups) as user:
        await user.sees("is unfinished", "Attach a disk")
        await user.picks("Abort the backup")
        await user.sees("keeps its earlier backups")
        assert "wipe" not in user.screen
        await user.press("escape")
        await user.picks("Resume the backup")
        await user.sees("The backup is finished")
    assert (len(backups.requests), backend.requests) == (1, [])


async def test_two_measurements_are_shown_side_by_side():
    speed = StubSpeed(Refused("Only 1 MiB is free."), measurement("ext4"), measurement("zfs", 2))
    async with wizard(StubBackend(debian()), speed=speed) as user:
        await user.picks("Measure the disk")
        await user.accepts("fio is missing", "Only 1 MiB", "Measure quickly", "ext4")
        await user.accepts("Show the saved")
        await user.sees("ext4 ============ ", "zfs ########################")
        await user.press("pagedown")
        await user.sees("2.00x")


async def test_upkeep_is_chosen_and_a_bad_address_is_named():
    async with wizard(StubBackend(debian())) as user:
        await user.sees("Convert this system")
        await user.opens("Upkeep")
        await user.press("right", "down", "down", "right", "down")
        await user.types("me@example.org;")
        await user.sees("must be one address")
        await user.press("backspace", "enter")
        await user.sees("weekly scrubs, automatic snapshots, mail to me@example.org")
        upkeep = user.app.session.answers.upkeep
    assert (upkeep.scrub, upkeep.snapshots, upkeep.mail) == ("weekly", True, "me@example.org")
    assert not upkeep.boot_environments


async def test_snapshots_and_boot_environments_are_preselected_and_sanoid_is_asked_for():
    async with wizard(StubBackend(debian(packages=without("sanoid")))) as user:
        await user.accepts(*TO_THE_REVIEW[:2])
        await user.sees("boot environments, automatic snapshots")
        await user.accepts("> Continue with", "in the copy only: sanoid")
        await user.sees("will be erased")
        assert user.app.session.plan().layout.has_environments


async def test_other_data_is_never_left_out_in_silence():
    backend, backups = with_a_backup_disk()
    zfs = backend.machine.zfs
    pools = (Pool(name=name, guid=str(n), used=2**30) for n, name in enumerate(("films", "tank")))
    backend.machine = backend.machine.but(zfs=zfs.but(imported=(*zfs.imported, *pools)))
    async with wizard(backend, backups=backups) as user:
        await user.sees("incomplete without films, tank")
        await user.picks("Back up to another disk")
        await user.accepts("> /dev/sdc", "< undecided >")
        await user.sees("will be incomplete, without films, tank")
        await user.press("escape", "down", "right", "enter")
        await user.accepts("also holds tank")
        await user.sees("The backup is incomplete: it lacks films.")
    original = backups.plan.job.replica_of
    assert (original.included, original.excluded, original.lacking) == (("tank",), (), ("films",))


async def test_a_full_backup_disk_loses_nothing_by_enter():
    backend, backups = with_a_backup_disk()
    choices = (Choice(key="discard-all", text="Destroy"),)
    question = Question(key=NO_ROOM, text="Full.", choices=choices)
    backups.endings = [Event(kind="end", outcome="waiting", question=question)]
    async with wizard(backend, backups=backups) as user:
        await user.picks("Back up to another disk")
        await user.accepts("> /dev/sdc", "Nothing is erased")
        await user.sees("Full.", "> Quit")
