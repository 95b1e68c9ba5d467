"""How far one of the system's filesystems, and all that lies under it, can shrink."""

from collections.abc import Collection
from dataclasses import dataclass

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.machine import Machine, Mount, PhysicalVolume
from zinstall.model.room import BootArea, OldSwap, Place, Resize, Shrink, ShrunkVolume
from zinstall.model.sizes import MIB
from zinstall.planner.packages import uses_dracut
from zinstall.planner.room.extents import rounded_down, rounded_up
from zinstall.planner.source.old_storage import EFI_MOUNTS, logical_volume
from zinstall.planner.storage import disks

BOOT_AREA_SIZE = 192 * MIB
_LEAST_SWAP_LEFT = 16 * MIB
_STACKS = (["part"], ["part", "crypt"], ["part", "lvm"], ["part", "crypt", "lvm"])


@dataclass(frozen=True)
class Shrinkable:
    mount: Mount
    stack: list[BlockDevice]
    """From the partition up."""
    least_filesystem: int
    physical: PhysicalVolume | None
    boot_area: BootArea | None
    swap: OldSwap | None

    @property
    def partition(self) -> BlockDevice:
        return self.stack[0]

    @property
    def _luks_header(self) -> int:
        return sum(self.partition.size - d.size for d in self.stack if d.kind == "crypt")

    @property
    def _beside(self) -> int:
        """What the partition holds besides the filesystem."""
        pv = self.physical
        others = pv.first_extent_at + pv.allocated - self.stack[-1].size if pv else 0
        return self._luks_header + others

    @property
    def _unit(self) -> int:
        return max(self.physical.extent if self.physical else 0, MIB)

    @property
    def least_end(self) -> int:
        """Where the partition ends at the earliest."""
        own = min(-(-self.least_filesystem // self._unit) * self._unit, self.stack[-1].size)
        return rounded_up(self.partition.start + self._beside + own)

    def ending_at(self, end: int) -> Shrink:
        top, size = self.stack[-1], end - self.partition.start
        after = min((size - self._beside) // self._unit * self._unit, top.size)
        is_offline = self.mount.filesystem == "ext4" and after < top.size
        names, inside = logical_volume(top), self.partition.size - self._luks_header
        physical = Resize(before=inside, after=size - self._luks_header)
        return Shrink(
            mount=self.mount.target,
            filesystem=self.mount.filesystem,
            uuid=top.uuid or "",
            size=Resize(before=top.size, after=after),
            volume=names and ShrunkVolume(group=names[0], name=names[1], physical=physical),
            luks_header=self._luks_header,
            partition=Place.of(self.partition),
            partition_size=size,
            boot_area=self.boot_area if is_offline else None,
            swap=self.swap if is_offline else None,
        )


def shrinkable(machine: Machine, disk: Disk, mount: Mount) -> Shrinkable | str:
    """Or else why not, as the end of a sentence about its mount point."""
    stack = disks.stack_under(machine, mount.target)
    if stack[:1] != [disk] or [device.kind for device in stack[1:]] not in _STACKS:
        return "lies on more than a partition of this disk, with LUKS and then LVM on it"
    stack, physical = stack[1:], None
    if stack[-1].kind == "lvm":
        physical = next((v for v in machine.physical_volumes if stack[-2].answers_to(v.path)), None)
        if physical is None or not physical.is_simple:
            return "is in a volume group with several devices, or with more than plain volumes"
    if not stack[-1].uuid:
        return "has no UUID"
    area, swap = _boot_area(machine, disk, stack[-1])
    soundness, cause = machine.soundness.get(mount.target), ""
    if mount.filesystem == "xfs":
        cause = "is on XFS, which cannot shrink"
    elif soundness is None:
        cause = f"is on {mount.filesystem}, and zinstall shrinks only ext4 and btrfs"
    elif mount.filesystem == "ext4":
        cause = _offline_obstacle(machine, stack, area)
    if cause:
        as_it_is = Shrinkable(mount, stack, stack[-1].size, physical, None, None)
        gain = stack[0].start + stack[0].size - as_it_is.least_end
        return as_it_is if gain > stack[0].size // 4 else cause
    assert soundness
    return Shrinkable(mount, stack, soundness.least, physical, area, swap)


def _offline_obstacle(machine: Machine, stack: Collection[BlockDevice], area: str | None) -> str:
    opened_early = disks.stack_under(machine, "/")
    if uses_dracut(machine):
        return "is on ext4, which shrinks during a boot, and that needs initramfs-tools"
    if disks.boot_is_encrypted(machine):
        return "is on ext4, which shrinks during a boot, and that needs a /boot in the clear"
    if any(device.kind == "crypt" and device not in opened_early for device in stack):
        return "is on ext4 in a LUKS volume that the initramfs does not open"
    if area is None:
        return (
            "is on ext4 and holds /boot, so nothing could finish its shrink after a power cut: "
            "there is no EFI partition, and no swap partition of over 208 MiB to lend the room"
        )
    return ""


def _boot_area(
    machine: Machine, disk: Disk, shrunk: BlockDevice
) -> tuple[BootArea | None, OldSwap | None]:
    boot = machine.mount_at("/boot") or machine.mount_at("/")
    assert boot
    holders = [device for _, device in machine.devices_of(boot)]
    if shrunk not in holders and boot.filesystem.startswith("ext"):
        return "boot", None
    efi = next(filter(None, map(machine.mount_at, EFI_MOUNTS)), None)
    if efi and efi.filesystem == "vfat":
        return "efi", None
    listed = [entry.source for entry in machine.fstab if entry.filesystem == "swap"]
    for part in disk.partitions if machine.firmware == "bios" else ():
        is_large = rounded_down(part.size) > BOOT_AREA_SIZE + _LEAST_SWAP_LEFT
        if (
            part.filesystem == "swap"
            and part.uuid
            and is_large
            and any(map(part.answers_to, listed))
        ):
            return "swap", OldSwap(place=Place.of(part), uuid=part.uuid, label=part.label or "")
    return None, None
