"""What a stored file must hold beyond the types of its fields, for its readers to rely on it.

Each function yields what is wrong, as the end of a sentence about the file. No file that a
release wrote may have a flaw, so a field that is added later is never required here.
"""

from collections.abc import Iterator, Sequence

from zinstall.model.answers import ASHIFTS
from zinstall.model.backup import Description, Replicas
from zinstall.model.base import Frozen
from zinstall.model.event import Event
from zinstall.model.job import AttachJob, BackupJob, Job, ReclaimJob, RestoreJob, room_of
from zinstall.model.journal import FIRST_STEPS, ONLY_FOR_DISKS, Journal, NodeJournal, Private
from zinstall.model.layout import Layout, TargetDisk
from zinstall.model.machine import Machine
from zinstall.model.names import check_path
from zinstall.model.origin import Origin
from zinstall.model.recovery import RecoveryJournal, pool_of
from zinstall.model.sizes import is_size_or_empty
from zinstall.model.speed import Measurements
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import shortened, some_of

# The start of the year 9999. Calendars and durations can show anything below it.
_MOST_SECONDS = 253_370_764_800


def _lacking(record: Frozen, names: str, where: str = "") -> Iterator[str]:
    """For fields that are always written, and whose default would tell another story."""
    for name in names.split():
        if name not in record.model_fields_set:
            yield f"its {where}{name} is missing"


def _times(**values: float | None) -> Iterator[str]:
    for name, value in values.items():
        if not 0 <= (value or 0) < _MOST_SECONDS:
            yield f"its {name} is out of range"


def _progress_flaws(journal: NodeJournal) -> Iterator[str]:
    yield from _times(started=journal.started)
    for record in journal.nodes:
        yield from _lacking(record, "state attempts", f"step {shortened(record.name)}'s ")
        yield from _times(duration=record.seconds)
        if record.attempts < 0:
            yield "its count of attempts is out of range"


def _pool_flaws(layout: Layout, guids: dict[str, str]) -> Iterator[str]:
    for pool in layout.pools:
        if pool.name not in guids:
            yield f"it lacks the GUID of the pool {pool.name}"


def _job_flaws(job: Job) -> Iterator[str]:
    attachment = job.attachment if isinstance(job, AttachJob) else None
    replaced = [attachment.replaces] if attachment and attachment.replaces else []
    if isinstance(job, ReclaimJob):
        before = job.reclaiming.disk
        replaced = [before] * (job.position is not None)
        if (job.position or 0) >= len(job.layout.disks) or bool(replaced) != bool(
            before.partitions
        ):
            yield "it does not say which of its disks is reclaimed"
        if job.moves and (not replaced or len(job.reclaiming.members) < len(job.layout.pools)):
            yield "it lacks a member that is to be left"
    if job.workflow == "convert" and any(d.is_shared != bool(room_of(job)) for d in job.disks):
        yield "it does not say how room is made on its disk"
    yield from _system_flaws(job.layout, job.origin, replaced)
    for pool in job.layout.pools:
        if attachment and (pool.role not in attachment.members or len(job.layout.disks) < 2):
            yield f"it lacks the member of {pool.name} that the new disk joins"
        if isinstance(job, BackupJob) and pool.role not in job.replica_of.pools:
            yield f"it lacks the original of the pool {pool.name}"
        if isinstance(job, RestoreJob):
            source = job.restoring.source
            if pool.role not in job.restoring.pools or not (
                source.far or pool.role in source.partitions
            ):
                yield f"it does not say where {pool.name} comes from"


def _system_flaws(layout: Layout, origin: Origin, replaced: Sequence[TargetDisk]) -> Iterator[str]:
    roles = ["efi", "bpool", "rpool"]
    roles += ["swap"] if layout.swap and layout.swap.kind == "partition" else []
    for disk in (*layout.disks, *replaced):
        for role in ["bios"] * (not disk.is_shared) + roles:
            if sum(partition.role == role for partition in disk.partitions) != 1:
                yield f"it does not give {shortened(disk.path)} one {role} partition"
    for pool, role in zip(layout.pools, ("rpool", "bpool"), strict=True):
        if pool.role != role or "compression" not in pool.properties:
            yield f"its account of the pool {pool.name} is incomplete"
        if pool.options.get("ashift") not in [str(ashift) for ashift in ASHIFTS]:
            yield f"its ashift of the pool {pool.name} is not valid"
    for place in ("/", "/boot"):
        if place not in layout.mounted_datasets:
            yield f"it lacks the dataset for {place}"
    pools = {pool.name for pool in layout.pools}
    for dataset in layout.datasets:
        yield from _lacking(dataset, "mountpoint", f"dataset {shortened(dataset.name)}'s ")
        # A replica that took over names its root as it was found, even in a renamed pool.
        if dataset.mountpoint != "/" and pool_of(dataset.name) not in pools:
            yield f"its dataset {shortened(dataset.name)} is in neither pool"
        if not is_size_or_empty(dataset.properties.get("quota", "")):
            yield f"its quota of {shortened(dataset.name)} is not valid"
    if "/" not in origin.copied_mounts:
        yield "it lacks / among the mounts to copy"


def journal_flaws(journal: Journal) -> Iterator[str]:
    names, steps = tuple(record.name for record in journal.nodes), FIRST_STEPS[journal.workflow]
    if isinstance(journal.job, BackupJob) and journal.job.far:
        steps = tuple(step for step in steps if step not in ONLY_FOR_DISKS)
    if journal.workflow != journal.job.workflow:
        yield "its workflow does not fit its layout"
    elif absent := [step for step in steps if step not in names]:
        yield f"it lacks the step{'s' * (len(absent) > 1)} {some_of(absent, len(steps))}"
    elif len(set(names)) < len(names) or tuple(n for n in names if n in steps) != steps:
        yield "it has steps that are doubled or out of order"
    elif journal.has_done("pools") or "pools" not in steps:
        yield from _pool_flaws(journal.layout, journal.pool_guids)
    yield from _progress_flaws(journal)
    yield from _job_flaws(journal.job)
    yield from _lacking(
        journal, "aborted pool_guids stopped_units quiet_boot_id in_rescue_mode has_exclusions"
    )
    if journal.private:
        yield from private_flaws(journal.private)


def system_flaws(record: SystemRecord) -> Iterator[str]:
    yield from _lacking(record, "former_disks leftovers sources")
    yield from _system_flaws(record.layout, record.origin, record.former_disks)
    yield from _pool_flaws(record.layout, record.pool_guids)


def description_flaws(description: Description) -> Iterator[str]:
    return _system_flaws(description.layout, description.origin, ())


def private_flaws(private: Private) -> Iterator[str]:
    yield from _lacking(private, "selection accepted findings")
    yield from _lacking(private.selection, "exclude mounts swap_files", "selection.")


def recovery_flaws(journal: RecoveryJournal) -> Iterator[str]:
    opening = journal.opening
    if not opening.pools or not opening.views:
        yield "it does not say which pool is open, and where"
    yield from _progress_flaws(journal)
    yield from _lacking(journal, "action mounted")
    yield from _lacking(opening, "volumes root", "opening.")
    yield from _lacking(opening.options, "write", "opening.options.")


def replicas_flaws(replicas: Replicas) -> Iterator[str]:
    yield from _lacking(replicas, "disks")
    for replica in replicas.disks:
        if replica.job.workflow != "backup":
            yield f"it does not say what {replica.name} is a backup of"
        yield from _lacking(replica, "last_backup")
        yield from _times(last_backup=replica.last_backup)
        yield from _job_flaws(replica.job)
        yield from _pool_flaws(replica.layout, replica.pool_guids)


def measurements_flaws(measurements: Measurements) -> Iterator[str]:
    yield from _lacking(measurements, "runs")
    for run in measurements.runs:
        yield from _times(time=run.time, seconds=run.seconds)
        counts = [run.size, run.memory, *(n for f in run.figures for n in (f.block, f.jobs))]
        speeds = [n for f in run.figures for n in (f.read, f.write, f.read_iops, f.write_iops)]
        if not run.figures:
            yield "one of its runs has no figures"
        elif min(counts) <= 0 or min(speeds) < 0:
            yield "one of its figures is out of range"


def machine_flaws(machine: Machine) -> Iterator[str]:
    yield from _lacking(machine, "disks")
    for name, place in machine.folders.items():
        try:
            check_path(place)
        except ValueError:
            yield f"its place of the folder {shortened(name)} is not valid"


def event_flaws(event: Event) -> Iterator[str]:
    yield from _times(time=event.time, seconds=event.seconds)
    needed = {"exit": "argv seconds", "node": "state", "progress": "progress", "end": "outcome"}
    for name in needed.get(event.kind, "").split():
        if getattr(event, name) is None:
            yield f"its {name} is missing"
    progress = event.progress
    if progress and min(progress.done, progress.total or 0, progress.speed or 0) < 0:
        yield "its progress is out of range"
    if event.argv is not None and len(event.argv) < (3 if event.argv[:1] == ("chroot",) else 1):
        yield "its command is incomplete"
