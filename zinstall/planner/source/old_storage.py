"""The one account of which old devices go and which stay. Every table is edited by it."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from zinstall.model.answers import Treatment
from zinstall.model.disk import BlockDevice
from zinstall.model.machine import Machine
from zinstall.model.paths import enclosing
from zinstall.model.plan import MountPlan
from zinstall.model.tables import CrypttabEntry, FstabEntry, plain_uuid
from zinstall.planner.source.device_names import (
    can_shift,
    is_formatted_at_boot,
    nameless_sources,
    stable_names,
)
from zinstall.planner.storage.disks import system_disks

EFI_MOUNTS = ("/boot/efi", "/boot/EFI", "/efi")
_DEVICE_NAMES = ("UUID=", "LABEL=", "/dev/")


def treated(mounts: tuple[MountPlan, ...], treatment: Treatment) -> tuple[str, ...]:
    return tuple(mount.target for mount in mounts if mount.treatment == treatment)


def _is_file(source: str) -> bool:
    return source.startswith("/") and not source.startswith(("/dev/", "//"))


def _is_bind(entry: FstabEntry) -> bool:
    return bool({"bind", "rbind"} & {*entry.options})


def _mapped(volume: CrypttabEntry) -> str:
    return f"/dev/mapper/{volume.name}"


def logical_volume(device: BlockDevice) -> tuple[str, str] | None:
    """Its group and its name. The mapper doubles the dashes within each."""
    match = re.fullmatch(r"/dev/mapper/((?:[^-]|--)+)-(.+)", device.path)
    if match and device.kind == "lvm":
        return match[1].replace("--", "-"), match[2].replace("--", "-")
    return None


class OldStorage:
    """A device goes if something in it is replaced, and nothing in it is still wanted."""

    def __init__(
        self, machine: Machine, mounts: tuple[MountPlan, ...], exclude: tuple[str, ...] = ()
    ) -> None:
        self._machine, self._exclude = machine, set(exclude)
        self._mounts = {mount.target: mount for mount in mounts}
        self._kept = set(treated(mounts, "keep"))
        self._swaps = [entry.source for entry in machine.fstab if entry.filesystem == "swap"]
        own_disks = system_disks(machine, ("/",))
        self._on_old_disk = {d.path for disk, d in machine.devices() if disk.path in own_disks}

    @cached_property
    def retired(self) -> tuple[str, ...]:
        """Devices in fstab or crypttab that the new system must no longer use."""
        return tuple(sorted({*self._replaced, *self.retired_for_their_names}))

    @cached_property
    def nameless(self) -> set[str]:
        return nameless_sources(self._machine)

    @cached_property
    def stable_names(self) -> dict[str, str]:
        names = stable_names(self._machine).items()
        return {name: stable for name, stable in names if stable and name not in self.retired}

    @cached_property
    def retired_for_their_names(self) -> set[str]:
        """They could be another disk at the next boot. A mount goes or stays by its treatment."""
        machine, found = self._machine, set[str]()
        needed = {entry.source for entry in machine.fstab if entry.target in self._kept}
        for volume in (v for v in machine.crypttab if v.source in self.nameless):
            # From a rescue shell, it may only be untraceable, and hold what the boot waits for.
            is_in_use = machine.rescue or _mapped(volume) in needed or self._named(_mapped(volume))
            if is_formatted_at_boot(volume) or not is_in_use:
                found |= {volume.source, _mapped(volume)}
        found |= {
            entry.source
            for entry in machine.fstab
            if entry.source in self.nameless
            if entry.filesystem == "swap" or is_formatted_at_boot(entry)
        }
        # A swap unit is named after its device, so it cannot be given another.
        swaps = (unit.source for unit in machine.units.values() if unit.filesystem == "swap")
        return {*found, *filter(can_shift, swaps)} - set(self._replaced)

    @cached_property
    def _replaced(self) -> tuple[str, ...]:
        volumes = [volume for volume in self._machine.crypttab if self._volume_goes(volume)]
        # Swap in a volume that is locked now, or gets a new key at each boot, has no device.
        closed = set(map(_mapped, volumes))
        spaces = (s for s in self._swaps if s in closed or self._named(s) & self._going)
        sources = (volume.source for volume in volumes if volume.source not in self.swap_files)
        return tuple(sorted({*sources, *spaces}))

    @cached_property
    def swap_files(self) -> tuple[str, ...]:
        """Those on filesystems that move to ZFS, where they do not work, encrypted or not."""
        machine = self._machine
        paths = [
            *(swap.path for swap in machine.swaps if swap.is_file and not machine.rescue),
            *self._swaps,
            *(volume.source for volume in machine.crypttab if self._holds_swap(volume)),
        ]
        holders = {path: self._holder(path) for path in paths if _is_file(path)}
        return tuple(sorted(p for p, m in holders.items() if m and m.treatment == "copy"))

    @cached_property
    def dispensable(self) -> tuple[str, ...]:
        """What stays in fstab or crypttab, but may be missing once the old disk is."""
        machine, gone = self._machine, {*self.retired, *self.swap_files}
        volumes = [volume for volume in machine.crypttab if volume.source not in gone]
        used = [e.source for e in machine.fstab if e.target in self._kept and not _is_bind(e)]
        sources = {*used, *self._swaps, *(volume.source for volume in volumes)} - gone
        found = {source for source in sources if self._named(source) & self._on_old_disk}
        if any(volume.source in found and self._is_locked(volume) for volume in volumes):
            elsewhere = {_mapped(v) for v in volumes if self._named(v.source) - self._on_old_disk}
            unseen = (s for s in sources if s.startswith(_DEVICE_NAMES) and not self._named(s))
            found |= set(unseen) - elsewhere
        absent = self._absent_places(found)
        files = {s for s in sources if _is_file(s) and self._is_left_behind(s, absent)}
        for volume in (volume for volume in volumes if volume.source in files):
            files |= {source for source in sources if self._is_inside(source, volume)}
        return tuple(sorted(found | files))

    @cached_property
    def orphaned(self) -> tuple[str, ...]:
        """Mounts that need a folder which the new system lacks, or has only with the old disk."""
        absent = self._absent_places(self.dispensable)
        optional = {place for place in absent if place in self._kept}
        return tuple(
            entry.target
            for entry in self._machine.fstab
            if entry.target not in absent
            if (_is_bind(entry) and self._is_left_behind(entry.source, absent))
            or enclosing(entry.target, optional)
        )

    @cached_property
    def retired_arrays(self) -> tuple[str, ...]:
        members = (d for _, d in self._machine.devices() if d.filesystem == "linux_raid_member")
        uuids = {plain_uuid(d.uuid) for d in members if d.uuid and d.path in self._going}
        return tuple(sorted(uuids))

    @cached_property
    def staying_names(self) -> tuple[str, ...]:
        """What a kernel line may go on naming: UUIDs, volume groups and their volumes."""
        return tuple(sorted({*self._kernel_names(), *self.unlisted_luks}))

    @cached_property
    def unlisted_luks(self) -> set[str]:
        """The UUIDs of volumes that are wanted on the old disk, and that crypttab does not open."""
        listed = {path for volume in self._machine.crypttab for path in self._named(volume.source)}
        return {
            plain_uuid(device.uuid)
            for _, device in self._machine.devices()
            if device.filesystem == "crypto_LUKS" and device.uuid and device.path not in listed
            if device.path in self._on_old_disk and device.path in self._wanted
        }

    def _kernel_names(self) -> Iterator[str]:
        """Not those on the old disk: the initramfs would wait for them."""
        for _, device in self._machine.devices():
            if device.path in self._going or device.path in self._on_old_disk:
                continue
            if device.filesystem in ("crypto_LUKS", "linux_raid_member") and device.uuid:
                yield plain_uuid(device.uuid)
            if names := logical_volume(device):
                yield from (names[0], "/".join(names))

    @cached_property
    def _wanted(self) -> set[str]:
        machine, pools = self._machine, (*self._machine.zfs.imported, *self._machine.zfs.cached)
        guids = {pool.guid for pool in pools}
        spaces = {path for source in self._swaps for path in self._named(source)}
        locked = (v for v in machine.crypttab if self._is_locked(v) and self._may_hide_files(v))
        return self._with_all_beneath(
            self._devices_at(self._kept)
            | (spaces - self._on_old_disk)
            | {path for volume in locked for path in self._named(volume.source)}
            | {device.path for _, device in machine.devices() if device.uuid in guids}
        )

    @cached_property
    def _going(self) -> set[str]:
        machine, mounts = self._machine, tuple(self._mounts.values())
        locked = (volume.source for volume in machine.crypttab if self._is_locked(volume))
        left = self._devices_at(set(treated(mounts, "skip")) & {e.target for e in machine.fstab})
        left |= {path for source in (*self._swaps, *locked) for path in self._named(source)}
        left |= {device.path for _, device in machine.devices() if device.filesystem == "swap"}
        replaced = self._devices_at({*treated(mounts, "copy"), *EFI_MOUNTS})
        return self._with_all_beneath(replaced | (left & self._on_old_disk)) - self._wanted

    def _volume_goes(self, volume: CrypttabEntry) -> bool:
        if volume.source in self.swap_files:
            return True
        # A volume in a file is known by its own device, and so is one whose source has no alias.
        devices = self._named(volume.source) or self._named(_mapped(volume))
        is_scratch = self._holds_swap(volume) and devices & self._on_old_disk
        return bool(is_scratch or devices & self._going)

    def _holds_swap(self, volume: CrypttabEntry) -> bool:
        opened = self._named(_mapped(volume))
        return "swap" in volume.options or any(
            source == _mapped(volume) or self._named(source) & opened for source in self._swaps
        )

    def _is_locked(self, volume: CrypttabEntry) -> bool:
        """Whatever its type: plain and TrueCrypt volumes show no signature at all."""
        return any(not device.children for _, device in self._machine.named(volume.source))

    def _may_hide_files(self, volume: CrypttabEntry) -> bool:
        """A locked volume is needed still, unless the tables say that it is swap or is skipped."""
        users = {e.target for e in self._machine.fstab if e.source == _mapped(volume)}
        return not self._holds_swap(volume) and (not users or bool(users & self._kept))

    def _is_inside(self, source: str, volume: CrypttabEntry) -> bool:
        opened = (device for _, device in self._machine.named(_mapped(volume)))
        inside = {inner.path for device in opened for inner in device.tree()}
        return source == _mapped(volume) or bool(self._named(source) & inside)

    def _absent_places(self, dispensable: Iterable[str]) -> set[str]:
        sources = set(dispensable)
        return {
            *(m.target for m in self._mounts.values() if m.treatment == "skip" and not m.virtual),
            *(e.target for e in self._machine.fstab if e.source in sources and e.target[:1] == "/"),
        }

    def _is_left_behind(self, path: str, absent: set[str]) -> bool:
        return enclosing(path, self._mounts) in absent or bool(enclosing(path, self._exclude))

    def _holder(self, path: str) -> MountPlan | None:
        return self._mounts.get(enclosing(path, self._mounts) or "/")

    def _named(self, source: str) -> set[str]:
        return {device.path for _, device in self._machine.named(source)}

    def _devices_at(self, places: set[str]) -> set[str]:
        """What is mounted on them, or would be. A bind mount asks for a folder, not a device."""
        machine = self._machine
        binds = filter(_is_bind, (*machine.fstab, *machine.units.values()))
        places = places - {entry.target for entry in binds}
        mounted = {(m.source, m.number): m for m in machine.mounts if m.target in places}
        sources = {entry.source for entry in machine.fstab if entry.target in places}
        return {
            *(device.path for m in mounted.values() for _, device in machine.devices_of(m)),
            *(path for source in sources for path in self._named(source)),
        }

    def _with_all_beneath(self, paths: set[str]) -> set[str]:
        devices = (device for _, device in self._machine.devices())
        return {d.path for d in devices if any(inner.path in paths for inner in d.tree())}
