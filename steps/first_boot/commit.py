"""In the new system: checks that all is well, and makes it the one that the machine starts."""

from collections.abc import AsyncIterator, Iterator

from steps.boot.firmware import ensure_entry
from zinstall.model.errors import Refused
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.machine import Machine
from zinstall.model.plan import Layout
from zinstall.model.text import some_of
from zinstall.planner.boot import boot_modes
from zinstall.planner.health.faults import pool_faults
from zinstall.planner.storage.identity import partitioned_disk, runs_on
from zinstall.probe.health import probe_status
from zinstall.system import efi, systemd, zfs
from zinstall.system.host import Host
from zinstall.system.installation import Installation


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


async def make_default(host: Host, machine: Machine, layout: Layout) -> str:
    """The result says what was done, or what is left to the user."""
    if efi.is_in_use(host):
        entries = [entry async for entry in _entries(host, machine, layout)]
        efi.put_first(host, entries)
        result = f'"{layout.firmware_label}" is now first in the firmware\'s boot order.'
    else:
        result = (
            "A BIOS starts the first disk in its own list, which no program can change. In its "
            f"set-up, put the new disk first ({layout.disks_text}), or take the old one out."
        )
    for path in boot_modes.UNCOMMITTED:
        host.path(path).unlink(missing_ok=True)
    return result


async def _entries(host: Host, machine: Machine, layout: Layout) -> AsyncIterator[str]:
    for plan in layout.disks:
        if disk := partitioned_disk(machine.disks, plan):
            guid = plan.partition("efi").guid
            partition = next(part for part in disk.children if part.partition_uuid == guid)
            has_shim = {"shim-signed", "grub-efi-amd64-signed"} <= machine.packages.keys()
            loader = f"/EFI/{layout.efi_name}/{'shim' if has_shim else 'grub'}x64.efi"
            yield await ensure_entry(
                Installation(host), disk, partition, layout.firmware_label, loader
            )
