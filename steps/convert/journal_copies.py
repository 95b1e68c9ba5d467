"""The journal's other copies: the public part on the EFI partition, the private in the pool."""

import contextlib

from steps.convert.target import EFI_OPTIONS, Target
from zinstall.engine.state import encode, read_journal, read_json
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Refused
from zinstall.model.journal import Journal, Private
from zinstall.model.machine import Machine
from zinstall.model.paths import RUNTIME_FOLDER, STATE_FOLDER, TARGET_EFI
from zinstall.model.plan import LABEL_PREFIX, Packages
from zinstall.planner.disks import system_disks
from zinstall.planner.identity import partitioned_disk
from zinstall.planner.packages import missing_packages
from zinstall.planner.plan import root_uuid
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed

ON_EFI = "zinstall/journal.json"
IN_POOL = f"{STATE_FOLDER}/private.json"
_PEEK = f"{RUNTIME_FOLDER}/peek"


def write_copies(host: Host, target: Target, journal: Journal) -> None:
    if target.efi_open:
        path = host.path(TARGET_EFI) / ON_EFI
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, encode(journal.public()))
    if target.is_mounted and journal.private:
        folder = target.tree.make_folder(STATE_FOLDER)
        folder.chmod(0o700)
        if read_private(target) != journal.private:
            write_atomically(target.tree.path(IN_POOL), encode(journal.private))


def read_private(target: Target) -> Private | None:
    with contextlib.suppress(OSError, ValueError):
        return Private.model_validate(read_json(target.tree.path(IN_POOL)))
    return None


def candidates(disks: tuple[Disk, ...]) -> list[tuple[Disk, BlockDevice]]:
    return [
        (disk, partition)
        for disk in disks
        for partition in disk.children
        if partition.partition_label == f"{LABEL_PREFIX}efi"
        and partition.filesystem == "vfat"
        and not partition.mountpoints
    ]


async def find_on_disks(host: Host, machine: Machine) -> Journal | None:
    """This system's run, from an attached target. Anyone can edit that copy: trust little."""
    found = []
    for disk, partition in candidates(machine.disks):
        with contextlib.suppress(CommandFailed):
            async with mounted(host, partition.path, _PEEK, "--read-only", *EFI_OPTIONS):
                journal = read_journal(host.path(_PEEK) / ON_EFI)
            if journal and not journal.aborted and journal.layout.source_uuid == root_uuid(machine):
                found.append(_checked(journal, machine, disk))
    return max(found, key=lambda journal: (not journal.finished, journal.started), default=None)


def _checked(journal: Journal, machine: Machine, disk: Disk) -> Journal:
    layout = journal.layout
    if (
        len(layout.disks) != 1
        or partitioned_disk((disk,), layout.disks[0]) is None
        or disk.path in system_disks(machine)
    ):
        raise Refused(f"The journal on {disk.path} does not describe that disk, so it is not used.")
    # Consent covers no more than what this system really lacks.
    agreed, lacking = layout.packages, missing_packages(machine)
    packages = Packages(
        host=tuple(name for name in agreed.host if name in lacking.host),
        target=tuple(name for name in agreed.target if name in lacking.target),
        target_optional=tuple(
            name for name in agreed.target_optional if name in lacking.target_optional
        ),
    )
    return journal.public().but(layout=layout.but(packages=packages))
