"""The journal's other copies: the public part on the EFI partition, the private in the pool."""

import asyncio
import contextlib
from pathlib import Path

from steps.common.run import DiskRun
from steps.common.target import EFI_OPTIONS, Target
from zinstall.engine.formats import encode
from zinstall.engine.state import read_as
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Damaged, Refused, Unreadable
from zinstall.model.job import Job, Packages
from zinstall.model.journal import Journal, Private
from zinstall.model.layout import LABEL_PREFIX, TargetDisk
from zinstall.model.machine import Machine
from zinstall.model.paths import RUNTIME_FOLDER, STATE_FOLDER
from zinstall.planner.packages import Storage, missing_packages
from zinstall.planner.storage.disks import system_disks
from zinstall.planner.storage.identity import can_run_here, partitioned_disk, runs_on
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed
from zinstall.system.threads import in_thread

ON_EFI = "zinstall/journal.json"
# No rename on FAT is safe from a power cut, so one file stays whole while the other changes.
SPARE_ON_EFI = "zinstall/journal-spare.json"
IN_POOL = f"{STATE_FOLDER}/private.json"
_PEEK = f"{RUNTIME_FOLDER}/peek"
MIRROR_SECONDS = 20


def write_copies(host: Host, target: Target, journal: Journal) -> None:
    public = encode(journal.public())
    for folder in target.efi_folders.values() if target.efi_open else ():
        for path in (host.path(folder) / name for name in (SPARE_ON_EFI, ON_EFI)):
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, public)
    if target.is_mounted and journal.private:
        target.tree.make_folder(STATE_FOLDER).chmod(0o700)
        with contextlib.suppress(Unreadable):
            if read_private(target) == journal.private:
                return
        write_atomically(target.tree.path(IN_POOL), encode(journal.private))


async def renew_copies(run: DiskRun, journal: Journal) -> None:
    """A disk that fails or does not answer must not hold the run up."""
    try:
        async with asyncio.timeout(MIRROR_SECONDS):
            await in_thread(lambda _: write_copies(run.host, run.target, journal))
    except OSError as error:
        run.warn(f"The journal's copy on the target is behind: {error.strerror or 'no answer'}.")


def read_private(target: Target) -> Private | None:
    return read_as(Private, target.tree.path(IN_POOL), f"{IN_POOL} in the new pool")


def candidates(disks: tuple[Disk, ...]) -> list[tuple[Disk, BlockDevice]]:
    return [
        (disk, partition)
        for disk in disks
        for partition in disk.children
        if partition.partition_label == f"{LABEL_PREFIX}efi"
        and partition.filesystem == "vfat"
        and not partition.mountpoints
    ]


async def find_on_disks(host: Host, machine: Machine, damage: list[str]) -> Journal | None:
    """This system's run, from an attached target. Anyone can edit that copy: trust little.

    What is found damaged on the way is added to `damage`.
    """
    copies = []
    for disk, partition in candidates(machine.disks):
        journal = None
        try:
            async with mounted(host, partition.path, _PEEK, "--read-only", *EFI_OPTIONS):
                journal = _read_copy(host.path(_PEEK), partition.path, damage)
        except CommandFailed:
            damage.append(
                f"{partition.path} may hold a journal, but cannot be mounted. `fsck.vfat` may "
                "mend it. To do without it, detach its disk, or erase the partition and the boot "
                f"loader on it with `wipefs --all {partition.path}`."
            )
        if journal and _is_for(machine, journal):
            copies.append((journal, disk))
    # A cut between the writes to two disks leaves one copy behind the other.
    latest = {
        j.run_id: (j, d) for j, d in sorted(copies, key=lambda c: (c[0].aborted, c[0].revision))
    }
    found = [
        _checked(j, machine, disk)
        for j, disk in latest.values()
        if not j.aborted and not (j.workflow == "restore" and j.finished)
    ]
    return max(found, key=lambda journal: (not journal.finished, journal.started), default=None)


def _is_for(machine: Machine, journal: Journal) -> bool:
    if journal.workflow == "restore":
        return not runs_on(machine, journal.layout)
    return journal.workflow == "convert" and can_run_here(machine, journal.job)


def _read_copy(efi: Path, device: str, damage: list[str]) -> Journal | None:
    """The spare also stands in for a file that a power cut has removed altogether."""
    causes: list[str] = []
    for name in (ON_EFI, SPARE_ON_EFI):
        try:
            if journal := read_as(Journal, efi / name, f"{name} on {device}"):
                damage += causes
                return journal
        except Damaged as error:
            causes.append(str(error))
    if causes:
        damage.append(
            f"{causes[0]} It has no whole spare. To do without it, mount {device} and delete "
            "zinstall/journal*.json there."
        )
    return None


def _checked(journal: Journal, machine: Machine, disk: Disk) -> Journal:
    layout = journal.layout
    described = filter(None, (partitioned_disk(machine.disks, plan) for plan in layout.disks))
    paths = {found.path for found in described}
    is_whole = not layout.disks[0].is_shared
    fits = not paths & system_disks(machine) if is_whole else _fits(layout.disks[0], disk)
    if disk.path not in paths or not fits:
        raise Refused(f"The journal on {disk.path} does not describe that disk, so it is not used.")
    # From a rescue shell, the worker does this once it has the source open.
    return journal.public().but(
        job=journal.job if journal.origin.rescue else within_consent(journal.job, machine)
    )


def _fits(plan: TargetDisk, disk: Disk) -> bool:
    """On a shared disk, it must not pass somebody's partition off as one of zinstall's."""
    labels = {part.partition_uuid: part.partition_label for part in disk.partitions}
    return all(labels.get(part.guid) == LABEL_PREFIX + part.role for part in plan.partitions)


def within_consent(job: Job, machine: Machine) -> Job:
    """Consent covers no more than what the system really lacks."""
    agreed, lacking = (
        job.packages,
        missing_packages(machine, Storage.planned(job.layout), job.layout.upkeep),
    )
    packages = Packages(
        host=tuple(name for name in agreed.host if name in lacking.host),
        target=tuple(name for name in agreed.target if name in lacking.target),
        target_optional=tuple(
            name for name in agreed.target_optional if name in lacking.target_optional
        ),
        enable_contrib=agreed.enable_contrib and lacking.enable_contrib,
    )
    return job.but(packages=packages)
