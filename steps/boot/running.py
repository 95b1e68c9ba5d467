"""The boot chain of the running system, if zinstall has laid it out."""

from dataclasses import replace

from steps.boot.chain import BootChain, own_chain
from steps.common.target import Disks
from zinstall.model.layout import BootEnvironment, Layout
from zinstall.model.machine import Machine
from zinstall.model.recovery import Fault
from zinstall.model.system_record import SystemRecord
from zinstall.planner.packages import uses_dracut
from zinstall.planner.storage.identity import is_member, partitioned_disk
from zinstall.probe.pools import last_use
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree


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


def running_layout(machine: Machine, system: SystemRecord) -> Layout:
    """By what is mounted, installed and booted now, since its owner may have changed each."""
    root, boot = (m.source if (m := machine.mount_at(p)) else None for p in ("/", "/boot"))
    return system.layout.with_environment(BootEnvironment(root or "", boot)).but(
        loaders=tuple({*system.layout.loaders, machine.firmware}),
        initramfs="dracut" if uses_dracut(machine) else "initramfs-tools",
    )


def running_chain(host: Host, machine: Machine, system: SystemRecord, disks: Disks) -> BootChain:
    layout = running_layout(machine, system).but(disks=tuple(disks))
    chain = own_chain(Installation(host), machine, layout, system.boot_guid, disks)
    mounts = {p.path: place for _, p in chain.efi_partitions for place in p.mountpoints}
    return replace(chain, efi_mounts=mounts, is_writable=False, follows_menu=True)


async def host_id_faults(host: Host, machine: Machine, layout: Layout) -> list[Fault]:
    """The root pool is never exported, so the next boot has to come with the id in its labels."""
    pools = (pool for pool in machine.zfs.imported if pool.name == layout.root_pool.name)
    paths = [member.path for pool in pools for member in pool.members if member.state == "ONLINE"]
    use = await last_use(host, (device for path in paths for _, device in machine.named(path)[:1]))
    if not use or use.host_id in (0, zfs.stored_host_id(Tree(host.root))):
        return []
    message = f"/etc/hostid is not {use.host_id:08x}, the host id that the root pool expects."
    remedy = f"`zgenhostid -f {use.host_id:08x}` and then `zinstall guard` mend that."
    return [Fault(part="host-id", message=message, remedy=remedy, repairable=False)]
