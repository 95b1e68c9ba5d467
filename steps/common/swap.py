"""The swap partitions, and the md mirror that joins them."""

import assets
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.layout import Layout, TargetDisk
from zinstall.planner import commands
from zinstall.planner.boot.tables import array_uuid, swap_source
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.tree import Tree

_HIGHEST_ARRAY = 127
_ARRAY_UNIT = "zinstall-swap-array.service"


def swap_disks(host: Host, layout: Layout) -> list[TargetDisk]:
    """Those with a swap partition that are attached."""
    disks = layout.disks if swap_source(layout) else ()
    return [disk for disk in disks if host.path(disk.partition("swap").path).exists()]


async def stop_array(host: Host, layout: Layout, root: str | None = None) -> None:
    """udev starts it wherever the disks are attached. One that is in use refuses."""
    await block.settle(host)
    partitions = (disk.partition("swap").path for disk in swap_disks(host, layout))
    for array in sorted({array for path in partitions for array in block.holders(host, path)}):
        if not array.startswith("/dev/md"):
            raise Failure(f"The swap partition is in use by {array}.")
        await host.runner.run(command("mdadm", "--stop", array, root=root))


async def create_swap(host: Host, layout: Layout, root: str | None = None) -> None:
    """Uses the new system's mdadm, so call it inside the chroot's mounts."""
    if disks := swap_disks(host, layout):
        await stop_array(host, layout, root)
        numbers = range(_HIGHEST_ARRAY, -1, -1)
        free = next(n for n in numbers if not host.path(f"/sys/class/block/md{n}").exists())
        for each in commands.create_swap(layout, disks, f"/dev/md{free}", root):
            await host.runner.run(each)
            await block.settle(host)


def start_array_at_boot(tree: Tree, layout: Layout) -> None:
    path = f"/etc/systemd/system/{_ARRAY_UNIT}"
    wanted = f"/etc/systemd/system/swap.target.wants/{_ARRAY_UNIT}"
    if swap_source(layout) and len(layout.disks) > 1:
        tree.write(path, assets.render(_ARRAY_UNIT, uuid=array_uuid(layout)))
        tree.link(wanted, path)
    else:
        tree.remove(wanted)
        tree.remove(path)


def creating_commands(layout: Layout, root: str | None = None) -> list[Command]:
    """What `create_swap` runs."""
    if not swap_source(layout):
        return []
    return commands.create_swap(layout, layout.disks, "/dev/mdN", root)


def stopping_commands(layout: Layout, root: str | None = None) -> list[Command]:
    """What `stop_array` runs."""
    is_mirrored = bool(swap_source(layout)) and len(layout.disks) > 1
    return [command("mdadm", "--stop", "/dev/mdN", root=root)] * is_mirrored
