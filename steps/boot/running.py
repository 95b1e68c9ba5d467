"""The boot chain of the running system, if zinstall has laid it out."""

from dataclasses import replace

from steps.boot.chain import BootChain, own_chain
from steps.common.target import Disks
from zinstall.model.layout import BootEnvironment
from zinstall.model.machine import Machine
from zinstall.model.system_record import SystemRecord
from zinstall.planner.packages import uses_dracut
from zinstall.planner.storage.identity import is_member, partitioned_disk
from zinstall.system.host import Host
from zinstall.system.installation import Installation


def working_disks(machine: Machine, system: SystemRecord) -> Disks:
    """Those that are sound members of the boot pool now."""
    pools = (pool for pool in machine.zfs.imported if pool.name == system.layout.boot_pool.name)
    online = [member for pool in pools for member in pool.members if member.state == "ONLINE"]
    return {
        plan: disk
        for plan in (*system.layout.disks, *system.former_disks)
        if any(is_member(machine, member, plan, "bpool") for member in online)
        if (disk := partitioned_disk(machine.disks, plan))
    }


def running_chain(host: Host, machine: Machine, system: SystemRecord, disks: Disks) -> BootChain:
    """By what is mounted, installed and booted now, since its owner may have changed each."""
    root, boot = (m.source if (m := machine.mount_at(p)) else None for p in ("/", "/boot"))
    layout = system.layout.with_environment(BootEnvironment(root or "", boot)).but(
        disks=tuple(disks),
        loaders=tuple({*system.layout.loaders, machine.firmware}),
        initramfs="dracut" if uses_dracut(machine) else "initramfs-tools",
    )
    guid = system.pool_guids[layout.boot_pool.name]
    chain = own_chain(Installation(host), machine, layout, guid, disks)
    mounts = {p.path: place for _, p in chain.efi_partitions for place in p.mountpoints}
    return replace(chain, efi_mounts=mounts, is_writable=False, judges_older_kernels=False)
