"""In the new system: checks that all is well, and makes it the one that the machine starts."""

from collections.abc import Iterator

from steps.boot.firmware import ensure_entry
from steps.boot.running import running_chain
from zinstall.model.errors import Failure, Refused
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.layout import Layout, disks_text
from zinstall.model.machine import Machine
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import some_of
from zinstall.planner.boot import boot_modes
from zinstall.planner.health.faults import pool_faults
from zinstall.planner.storage.identity import partitioned_disk, runs_on
from zinstall.probe.health import probe_status
from zinstall.system import efi, systemd, zfs
from zinstall.system.host import Host


async def check_new_system(host: Host, machine: Machine, layout: Layout) -> list[Finding]:
    if not runs_on(machine, layout):
        raise Refused("This is not the new system. Boot that, and commit there.")
    states = zfs.pool_states(host)
    findings = [
        blocker("pool", f"{name} is {states.get(name, 'not imported')}.", "See `zpool status`.")
        for name in (pool.name for pool in layout.pools)
        if states.get(name) != "ONLINE"
    ]
    for name in (pool.name for pool in layout.pools if states.get(pool.name) == "ONLINE"):
        findings += pool_faults(await probe_status(host, name))
    findings += _mount_findings(machine, layout)
    if await systemd.is_starting(host):
        findings.append(blocker("starting", "The system is still starting.", "Wait for that."))
    if failed := await systemd.failed_units(host):
        message = f"These units have failed: {some_of(failed, 10)}."
        findings.append(blocker("units", message, "`systemctl status` says why."))
    return findings or [
        note("checked", "The pools are healthy, all is mounted, no unit has failed.")
    ]


def _mount_findings(machine: Machine, layout: Layout) -> Iterator[Finding]:
    for place, dataset in layout.mounted_datasets.items():
        if (mount := machine.mount_at(place)) is None or mount.filesystem != "zfs":
            yield blocker("mount", f"{dataset} is not mounted on {place}.", "Run `zfs mount -a`.")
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
    layout = system.layout
    if efi.is_in_use(host):
        entries, troubles = await _entries(host, machine, system)
        efi.put_first(host, entries)
        result = f'"{layout.firmware_label}" is now first in the firmware\'s boot order.'
        result = " ".join([result, *troubles])
    else:
        result = (
            "A BIOS starts the first disk in its own list, which no program can change. In its "
            f"set-up, put the new disk first ({disks_text(layout.disks)}), or take the old one out."
        )
    for path in boot_modes.UNCOMMITTED:
        host.path(path).unlink(missing_ok=True)
    return result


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
