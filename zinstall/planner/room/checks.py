"""What rules out changing a disk that holds somebody's only copy."""

import re
from collections.abc import Iterator

from zinstall.model.answers import Target
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker
from zinstall.model.machine import Machine
from zinstall.model.sizes import MIB
from zinstall.model.text import counted
from zinstall.planner.room.old_system import firmware_partitions
from zinstall.planner.storage import disks
from zinstall.planner.storage.topology import find_disk


def find_shared_disk(machine: Machine, wanted: Target) -> Disk | Finding:
    if len(wanted.disks) != 1 or wanted.topology != "single":
        message = "With target.space or target.partitions, target.disks names one disk."
        return blocker("topology", message, "`zinstall attach` can add a mirror later.")
    if wanted.space == "shrink" and wanted.partitions:
        message = 'target.partitions does not go with target.space = "shrink".'
        return blocker("partitions", message, "Choose one of the two.")
    disk = find_disk(machine, wanted.disks[0])
    if isinstance(disk, Disk) and (reasons := sharing_obstacles(machine, disk)):
        message = f"{disk.path} cannot be shared: it {' and '.join(reasons)}."
        return blocker("disk-unshareable", message, "Use a spare disk.")
    return disk


def sharing_obstacles(machine: Machine, disk: Disk) -> list[str]:
    """Each completes "it ..."."""
    if machine.rescue:
        return ["would be changed from a rescue shell, which only the running system does"]
    if disk.table not in ("gpt", "dos"):
        return ["has no partition table"]
    if not all(part.start for part in disk.partitions):
        return ["has partitions whose places are not known"]
    reasons = disks.unfitness(machine, disk)
    is_bios = machine.firmware == "bios"
    if is_bios and disks.system_disks(machine, ("/", "/boot")) != {disk.path}:
        reasons.append("is not the one disk that the BIOS starts this system from")
    early = (part for part in disk.partitions if part.start < MIB)
    if is_bios and any(part not in firmware_partitions(disk) for part in early):
        reasons.append("has a partition in its first MiB, where GRUB needs room for two images")
    return reasons + (_mbr_obstacles(machine, disk) if disk.table == "dos" else [])


def _mbr_obstacles(machine: Machine, disk: Disk) -> list[str]:
    """It has to get a GPT, under which its partitions have other ids."""
    names = [entry.source for entry in (*machine.fstab, *machine.units.values())]
    names += [*(volume.source for volume in machine.crypttab), *machine.kernel_arguments]
    by_id = re.compile(rf"(?i)partuuid\W+{re.escape(disk.table_uuid or '')}-")
    causes = {
        "by which the UEFI firmware would no longer find its loaders": machine.firmware == "uefi",
        "from which Windows does not start under a BIOS": any(map(disks.is_windows, disk.tree())),
        "which changes the PARTUUIDs that the system names": any(map(by_id.search, names)),
        "for which its last partition leaves no room": any(
            part.start + part.size > disk.size - 33 * 512 for part in disk.partitions
        ),
    }
    return [f"has an MBR, and needs a GPT, {cause}" for cause, is_so in causes.items() if is_so]


def risk_findings(machine: Machine, disk: Disk) -> Iterator[Finding]:
    """No consent lifts these."""
    if machine.session.on_battery:
        message = "The machine is running on its battery, and this changes the disk in use."
        yield blocker("battery", message, "Plug it in.")
    if disk.smart and disk.smart.health in ("failing", "warning"):
        message = f"SMART doubts {disk.path}: {'; '.join(disk.smart.health_notes)}."
        yield blocker("disk-doubted", message, "Make a backup, and convert onto a sound disk.")
    for place, soundness in machine.soundness.items():
        mount = machine.mount_at(place)
        if mount and soundness.errors and any(d is disk for d, _ in machine.devices_of(mount)):
            mending = (
                "Make a backup, and have it repaired: boot once with `fsck.mode=force`."
                if mount.filesystem == "ext4"
                else "Make a backup, run `btrfs scrub`, and then `btrfs device stats --reset`."
            )
            message = f"The filesystem on {place} has {counted(soundness.errors, 'error')}."
            yield blocker("filesystem-errors", message, mending)
