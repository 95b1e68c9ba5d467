"""The one boot in which ext4 shrinks: its kernel, its initramfs, its state and its menu."""

import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import assets
from steps.boot import custom_menu
from steps.room import boot_area, old_grub
from steps.room.boot_area import Area
from zinstall.model.command import Command, command
from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Refused
from zinstall.model.job import Job
from zinstall.model.machine import Machine
from zinstall.model.paths import STATE_FOLDER
from zinstall.model.room import Shrink
from zinstall.model.sizes import MIB
from zinstall.model.text import size_text
from zinstall.planner.boot.boot_modes import environment_block
from zinstall.planner.room.shrinking import BOOT_AREA_SIZE
from zinstall.system.confined import remove_tree
from zinstall.system.files import flush_filesystem, write_atomically
from zinstall.system.host import Host
from zinstall.system.tree import Tree

LOG = "/run/initramfs/zinstall-shrink.log"
_WORKSHOP, _TOOLS = f"{STATE_FOLDER}/shrink", "/usr/lib/zinstall"
_PROGRAMS = ("mkinitramfs", "dmsetup", "dumpe2fs", "e2fsck", "resize2fs", "awk")
_MAP_BYTES, _ADDED_BYTES = MIB, 6 * MIB
_NOT_PASSED_ON = re.compile(r"(BOOT_IMAGE|initrd|boot|zinstall\.\w+|systemd\.mask)=")
_ARMED = "zinstall.shrink=armed panic=15"
# Cloud images would grow the filesystem again in the same boot.
_NO_GROWING = ("systemd.mask=systemd-growfs-root.service", "systemd.mask=systemd-growfs@-.service")
_FOR_CLOUD_INIT = "/etc/cloud/cloud.cfg.d/99-zinstall-shrink.cfg"


class Outcome(NamedTuple):
    state: str = ""
    """Empty if no boot is set up. Otherwise armed, begun, merging, done or dropped."""
    cause: str = ""


def building_command(kernel: str) -> Command:
    return command(
        "mkinitramfs", "-d", f"{_WORKSHOP}/settings", "-o", f"{_WORKSHOP}/initrd.img", kernel
    )


def check(host: Host, machine: Machine, shrink: Shrink) -> None:
    tree = Tree(host.root)
    if lacking := [name for name in _PROGRAMS if not host.has_program(name)]:
        raise Refused(f"The shrink needs {' and '.join(lacking)}. Install that, then resume.")
    files = [
        tree.path(f"/boot/{name}-{machine.running_kernel}") for name in ("vmlinuz", "initrd.img")
    ]
    if not files[0].is_file():
        raise Refused("The running kernel is no longer installed. Reboot, then resume.")
    if shrink.boot_area == "boot" and (cause := custom_menu.obstacle(tree)):
        raise Refused(f"The system's GRUB could not start the shrink: {cause}.")
    if shrink.boot_area == "efi" and machine.firmware == "uefi":
        boot_area.check_stub(boot_area.stub_of(host, machine, shrink))
    needed = sum(path.stat().st_size for path in files if path.is_file()) + _ADDED_BYTES
    place = "the swap partition" if shrink.swap else boot_area.mount_of(machine, shrink).target
    if needed > (room := BOOT_AREA_SIZE if shrink.swap else tree.free_bytes(place)):
        raise Refused(
            f"The boot that shrinks {shrink.mount} needs {size_text(needed)} on {place}, which has "
            f"{size_text(room)}. Free some, or set MODULES=dep for a smaller initramfs."
        )


async def outcome(host: Host, machine: Machine, job: Job, shrink: Shrink) -> Outcome:
    async with boot_area.opened(host, machine, job, shrink) as area:
        state = area and area.folder / "state"
        text = state.read_text(errors="replace") if state and state.is_file() else ""
    values = dict(re.findall(r"(?m)^zinstall_(shrink|cause)=(.*)", text))
    return Outcome(values.get("shrink", ""), values.get("cause", ""))


async def arm(host: Host, machine: Machine, job: Job, shrink: Shrink, device: BlockDevice) -> None:
    """Until GRUB is led to it, which is last, a boot sees none of this."""
    if shrink.swap:
        await boot_area.borrow_from_swap(host, job, shrink.swap)
    async with boot_area.opened(host, machine, job, shrink) as area:
        assert area
        image = await _build(host, machine.running_kernel, shrink, device, area)
        area.folder.mkdir(exist_ok=True)
        write_atomically(area.folder / "initrd.img", image.read_bytes())
        shutil.copyfile(
            host.path(f"/boot/vmlinuz-{machine.running_kernel}"), area.folder / "vmlinuz"
        )
        (area.folder / "map").write_bytes(b"\n" * _MAP_BYTES)
        (area.folder / "state").write_bytes(environment_block(zinstall_shrink="armed"))
        (area.folder / "grub.cfg").write_text(await _menu(host, machine, shrink, area))
        flush_filesystem(area.folder)
        if host.path(_FOR_CLOUD_INIT).parent.is_dir():
            settings = b'growpart: {mode: "off"}\nresize_rootfs: false\n'
            write_atomically(host.path(_FOR_CLOUD_INIT), settings, 0o644)
        await boot_area.lead_grub_there(host, machine, job, shrink, area)
    remove_tree(host.path(_WORKSHOP))


async def disarm(host: Host, machine: Machine, job: Job, shrink: Shrink) -> None:
    """Call only with the filesystem whole, and so no merge pending."""
    async with boot_area.opened(host, machine, job, shrink) as area:
        if area and area.folder.exists():
            await boot_area.lead_grub_back(host, machine, job, shrink)
            remove_tree(area.folder)
            flush_filesystem(area.folder.parent)
    if shrink.swap:
        await boot_area.return_to_swap(host, job, shrink.swap)
    host.path(_FOR_CLOUD_INIT).unlink(missing_ok=True)
    remove_tree(host.path(_WORKSHOP))


async def _build(host: Host, kernel: str, shrink: Shrink, device: BlockDevice, area: Area) -> Path:
    """With the system's own settings, so that it finds and unlocks the disk as any boot does."""
    workshop = host.path(_WORKSHOP)
    remove_tree(workshop)
    settings = workshop / "settings"
    shutil.copytree(host.path("/etc/initramfs-tools"), settings, ignore_dangling_symlinks=True)
    path = (
        f"/dev/disk/by-partuuid/{device.partition_uuid}" if device.kind == "part" else device.path
    )
    values = {
        "tools": _TOOLS,
        "log": LOG,
        "device": shlex.quote(path),
        "uuid": shrink.uuid,
        "mebibytes": str(shrink.size.after // MIB),
        "area": shlex.quote(f"/dev/disk/by-uuid/{area.uuid}"),
        "area_type": "vfat" if area.filesystem == "vfat" else "ext4",
        "folder": area.inside,
    }
    for name, template in {
        "/hooks/zinstall-shrink": "zinstall-shrink-hook.sh",
        "/scripts/zinstall-shrink": "zinstall-shrink-boot.sh",
        "/zinstall-shrink/shrink": "zinstall-shrink.sh",
        "/zinstall-shrink/scratch.awk": "zinstall-shrink-scratch.awk",
    }.items():
        Tree(settings).write(name, assets.render(template, **values), 0o755)
    await host.runner.run(building_command(kernel))
    return workshop / "initrd.img"


async def _menu(host: Host, machine: Machine, shrink: Shrink, area: Area) -> str:
    words = re.findall(r'(?:"[^"]*"|\S)+', host.read("/proc/cmdline").replace(_ARMED, ""))
    kept = (word.replace('"', "") for word in words if not _NOT_PASSED_ON.match(word))
    is_first = machine.firmware == "bios" and shrink.boot_area != "boot"
    onwards = await old_grub.finding_its_folder(host) if is_first else ""
    return assets.render(
        "zinstall-shrink.cfg",
        module="fat" if area.filesystem == "vfat" else "ext2",
        area_uuid=area.uuid,
        armed=_ARMED,
        folder=area.inside,
        arguments=shlex.join((*_NO_GROWING, *kept)),
        otherwise=onwards and f'{onwards}configfile "$prefix/grub.cfg"',
    )
