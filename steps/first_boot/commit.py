"""In the new system: checks that all is well, and makes it the one that the machine starts."""

import os
from collections.abc import Iterator

from steps.boot import handover
from steps.boot.firmware import ensure_entry
from steps.boot.running import running_chain
from zinstall.model import zfs_commands
from zinstall.model.errors import Failure, Refused
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.layout import Layout, disks_text
from zinstall.model.machine import Machine
from zinstall.model.switch import SwitchStage
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import some_of
from zinstall.planner.boot import boot_modes
from zinstall.planner.health.faults import pool_faults
from zinstall.planner.storage.identity import partitioned_disk, runs_on
from zinstall.probe.health import probe_status
from zinstall.system import efi, systemd, zfs
from zinstall.system.host import Host
from zinstall.system.tree import Tree


def require_new_system(machine: Machine, layout: Layout) -> None:
    if not runs_on(machine, layout):
        raise Refused("This is not the new system. Boot that, and commit there.")


async def storage_findings(host: Host, machine: Machine, layout: Layout) -> list[Finding]:
    states = zfs.pool_states(host)
    findings = [
        blocker("pool", f"{name} is {states.get(name, 'not imported')}.", "See `zpool status`.")
        for name in (pool.name for pool in layout.pools)
        if states.get(name) != "ONLINE"
    ]
    for name in (pool.name for pool in layout.pools if states.get(pool.name) == "ONLINE"):
        findings += pool_faults(await probe_status(host, name))
    for place, dataset in layout.mounted_datasets.items():
        if (mount := machine.mount_at(place)) is None or mount.filesystem != "zfs":
            message = f"{dataset} is not mounted on {place}."
            findings.append(blocker("mount", message, f"Run `zfs mount {dataset}`."))
    return findings


async def check_new_system(host: Host, machine: Machine, layout: Layout) -> list[Finding]:
    require_new_system(machine, layout)
    findings = [*await storage_findings(host, machine, layout), *_fstab_findings(machine)]
    if await systemd.is_starting(host):
        findings.append(blocker("starting", "The system is still starting.", "Wait for that."))
    if failed := await systemd.failed_units(host):
        message = f"These units have failed: {some_of(failed, 10)}."
        findings.append(blocker("units", message, "`systemctl status` says why."))
    return findings or [
        note("checked", "The pools are healthy, all is mounted, no unit has failed.")
    ]


def _fstab_findings(machine: Machine) -> Iterator[Finding]:
    mounted = {mount.target for mount in machine.mounts}
    for entry in machine.fstab:
        is_due = entry.target.startswith("/") and "noauto" not in entry.options
        if is_due and entry.target not in mounted:
            level = (
                warning if "nofail" in entry.options and entry.target != "/boot/efi" else blocker
            )
            message = f"{entry.target} is in /etc/fstab, but not mounted."
            yield level("mount", message, "`mount -a` says why.")


async def make_default(host: Host, machine: Machine, system: SystemRecord) -> str:
    """The result says what was done, or what is left to the user."""
    layout, origin = system.layout, system.origin
    if host.path(boot_modes.HELD).exists():
        host.path(boot_modes.HELD).unlink()
        await settle_boot_pool(host, layout)
    if efi.is_in_use(host):
        entries, troubles = await _entries(host, machine, system)
        efi.put_first(host, entries)
        result = f'"{layout.firmware_label}" is now first in the firmware\'s boot order.'
        result = " ".join([result, *troubles])
    elif origin.has_handover_menu:
        result = "The old disk's GRUB now starts the new system, and keeps the old one in its menu."
    else:
        result = (
            "A BIOS starts the first disk in its own list, which no program can change. In its "
            f"set-up, put the new disk first ({disks_text(layout.disks)}), or take the old one out."
        )
    if origin.hands_over:
        async with handover.efi_folders(host, layout) as folders:
            handover.mark_committed(host, folders, system.boot_guid)
    for path in boot_modes.UNCOMMITTED:
        host.path(path).unlink(missing_ok=True)
    return result


async def settle_boot_pool(host: Host, layout: Layout) -> None:
    """GRUB does not read the intent log, so a change counts only once the pool is synced."""
    await host.runner.run(zfs_commands.sync(layout.boot_pool.name))


async def give_way(host: Host, system: SystemRecord, stage: SwitchStage, cause: str = "") -> None:
    """Has the old system start again, and tells it why."""
    tree, layout = Tree(host.root), system.layout
    async with handover.efi_folders(host, layout) as folders:
        await handover.withdraw(host, layout, folders, system.boot_guid)
        handover.mark_stage(host, folders, stage, cause)
    for path in boot_modes.UNCOMMITTED:
        tree.write(path, boot_modes.NOTICE_TEXT)
    if tree.exists(os.path.dirname(boot_modes.HELD)):
        tree.write(boot_modes.HELD, boot_modes.HELD_TEXT)
        await settle_boot_pool(host, layout)


async def _entries(
    host: Host, machine: Machine, system: SystemRecord
) -> tuple[list[str], list[str]]:
    """Their numbers, and why any disk has none."""
    layout, entries, troubles = system.layout, [], []
    disks = {p: disk for p in layout.disks if (disk := partitioned_disk(machine.disks, p))}
    chain = running_chain(host, machine, system, disks)
    for plan, (disk, partition) in zip(disks, chain.efi_partitions, strict=True):
        try:
            entries.append(await ensure_entry(chain, disk, partition, layout.entry_label(plan)))
        except Failure as error:
            troubles.append(str(error))
    if troubles and not entries:
        raise Failure(troubles[0])
    return entries, troubles
