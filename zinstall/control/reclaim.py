"""Planning a reclaim, which has to look into the EFI partitions of its disk."""

import contextlib
from pathlib import Path

from steps.common.target import EFI_OPTIONS
from zinstall.model.disk import EFI_TYPES
from zinstall.model.machine import Machine
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.plan import Plan
from zinstall.model.system_record import SystemRecord
from zinstall.planner.room.old_system import firmware_partitions
from zinstall.planner.room.reclaim import EfiUse, plan_reclaim
from zinstall.system.host import Host
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed

_PEEK = f"{RUNTIME_FOLDER}/old-efi"
_NOBODYS = {"efi", "nvvars", "system volume information"}


async def reclaim_plan(
    host: Host, machine: Machine, system: SystemRecord, name: str, run_id: str
) -> Plan:
    """An EFI partition that cannot be looked into stays."""
    uses = {}
    disks = (disk for disk in machine.disks if disk.answers_to(name))
    for part in (part for disk in disks for part in firmware_partitions(disk)):
        if part.partition_type in EFI_TYPES:
            with contextlib.suppress(CommandFailed, OSError):
                async with mounted(host, part.path, _PEEK, "--read-only", *EFI_OPTIONS):
                    uses[part.path] = _use_of(host.path(_PEEK), system)
    return plan_reclaim(machine, system, name, uses, run_id)


def _use_of(efi: Path, system: SystemRecord) -> EfiUse:
    own = {name.lower() for name in system.layout.loader_folders}
    folders = {path for path in efi.glob("EFI/*") if path.name.lower() in own}
    stubs = [stub.read_text(errors="replace") for f in folders for stub in f.glob("grub.cfg")]
    is_anothers = any(all(uuid not in stub for uuid in system.old_uuids) for stub in stubs)
    names = {path.name.lower() for path in (*efi.iterdir(), *efi.glob("EFI/*"))}
    has_own = any(folder.name.lower() != "boot" for folder in folders)
    return EfiUse(has_own and not is_anothers, others=is_anothers or bool(names - own - _NOBODYS))
