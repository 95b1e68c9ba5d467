"""The first boot of a switch, before the owner's services start: commit, or go back."""

import time

from steps.first_boot import commit
from zinstall.model import zfs_commands
from zinstall.model.errors import EXPLAINABLE, Failure, explain
from zinstall.model.finding import blockers
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.model.machine import Machine
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import some_of
from zinstall.system import systemd, zfs
from zinstall.system.host import Host

# The longest shutdown, and a slow firmware. A later boot may come after the old system has run.
MOST_SECONDS_BETWEEN = 3600


async def arrive(host: Host, machine: Machine, system: SystemRecord, copied_at: float) -> str:
    """After a failure, its unit reboots the machine."""
    commit.require_new_system(machine, system.layout)
    pool = system.layout.root_pool.name
    if await zfs.dataset_property(host, pool, BOOTED_PROPERTY) == "yes":
        return "This system has been in use already."  # a soft reboot keeps the kernel line
    try:
        uptime = time.clock_gettime(time.CLOCK_BOOTTIME)
        if time.time() - uptime > copied_at + MOST_SECONDS_BETWEEN:
            raise Failure("It was started over an hour after the final pass, so it may be stale.")
        await _require_sound_storage(host, machine, system)
        # First, so that no system that is in use can be overwritten from the old one.
        await host.runner.run(zfs_commands.set_properties(pool, {BOOTED_PROPERTY: "yes"}))
        return await commit.make_default(host, machine, system)
    except EXPLAINABLE as error:
        await commit.give_way(host, system, "refused", explain(error))
        await host.runner.run(zfs_commands.inherit(pool, BOOTED_PROPERTY))
        raise


async def _require_sound_storage(host: Host, machine: Machine, system: SystemRecord) -> None:
    found = await commit.storage_findings(host, machine, system.layout)
    faults = [finding.message for finding in blockers(found)]
    if not await systemd.is_active(host, "local-fs.target"):
        mounted = {mount.target for mount in machine.mounts}
        due = (e.target for e in machine.fstab if {"noauto", "nofail"}.isdisjoint(e.options))
        absent = [place for place in due if place.startswith("/") and place not in mounted]
        faults.append(
            f"Not all filesystems could be mounted: {some_of(absent) or 'a mount unit failed'}."
        )
    if faults:
        raise Failure(" ".join(faults))
