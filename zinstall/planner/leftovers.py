"""What becomes of the old storage: what is retired, what stays in use, what is left behind."""

from collections.abc import Iterable

from zinstall.model.answers import Treatment
from zinstall.model.disk import EFI_TYPES, BlockDevice
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within_any, nearest
from zinstall.model.plan import MountPlan
from zinstall.model.tables import CrypttabEntry, plain_uuid
from zinstall.planner.disks import stack_under, system_disks

_DEVICE_NAMES = ("UUID=", "LABEL=", "/dev/")
_NOT_THE_OWNERS = ("swap", "LVM2_member")


def treated(mounts: tuple[MountPlan, ...], treatment: Treatment) -> tuple[str, ...]:
    return tuple(mount.target for mount in mounts if mount.treatment == treatment)


def old_storage(
    machine: Machine, mounts: tuple[MountPlan, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """fstab and crypttab sources on the old disk: those to retire, and those that stay."""
    own_disks = system_disks(machine, ("/",))
    kept, copied = set(treated(mounts, "keep")), set(treated(mounts, "copy"))
    needed = {e.source for e in machine.fstab if e.target in kept}
    staying = {source for source in needed if machine.disks_behind(source) & own_disks}
    retired = {
        e.source
        for e in machine.fstab
        if e.filesystem == "swap" and machine.disks_behind(e.source) & own_disks
    }
    for entry in machine.crypttab:
        inside = [d for _, holder in machine.named(entry.source) for d in holder.tree()]
        places = {place for device in inside for place in device.mountpoints}
        is_own = bool(machine.disks_behind(entry.source) & own_disks)
        if places & kept or any(d in inside for s in staying for _, d in machine.named(s)):
            staying |= {entry.source} if is_own else set()
        elif is_own and _may_hide_files(machine, entry, kept):
            unseen = (s for s in needed if s.startswith(_DEVICE_NAMES) and not machine.named(s))
            staying |= {entry.source, *unseen}
        elif is_own or places & copied:
            retired.add(entry.source)
    # Swap in a volume that is locked now, or gets a new key at each boot, has no device to find.
    closed = {f"/dev/mapper/{e.name}" for e in machine.crypttab if e.source in retired}
    retired |= {e.source for e in machine.fstab if e.filesystem == "swap" and e.source in closed}
    return tuple(sorted(retired)), tuple(sorted(staying))


def _may_hide_files(machine: Machine, entry: CrypttabEntry, kept: set[str]) -> bool:
    """A locked volume is needed still, unless the tables say that it is swap or is skipped."""
    users = [e.target for e in machine.fstab if e.source == f"/dev/mapper/{entry.name}"]
    is_locked = any(
        device.filesystem == "crypto_LUKS" and not device.children
        for _, device in machine.named(entry.source)
    )
    return is_locked and "swap" not in entry.options and (not users or bool(kept & {*users}))


def orphaned_binds(
    machine: Machine, mounts: tuple[MountPlan, ...], exclude: tuple[str, ...]
) -> tuple[str, ...]:
    """Bind mounts of folders that the new system lacks, or has only with the old disk."""
    staying, plans = old_storage(machine, mounts)[1], {mount.target: mount for mount in mounts}
    absent = {
        *(mount.target for mount in mounts if mount.treatment == "skip" and not mount.virtual),
        *(entry.target for entry in machine.fstab if entry.source in staying),
    }
    return tuple(
        entry.target
        for entry in machine.fstab
        if {"bind", "rbind"} & {*entry.options} and entry.target not in absent
        if nearest(entry.source, plans) in absent or is_within_any(entry.source, exclude)
    )


def unlisted_volumes(machine: Machine) -> tuple[str, ...]:
    """What is on the system's own disks and in none of its tables, such as a guest's disk."""
    own_disks = system_disks(machine, ("/",))
    names = [*(e.source for e in machine.fstab), *(e.source for e in machine.crypttab)]
    known = [device for name in names for _, device in machine.named(name)]
    known += [device for mount in machine.mounts for _, device in machine.devices_of(mount)]
    uuids = {device.uuid for device in known if device.uuid}
    uuids |= {pool.guid for pool in (*machine.zfs.imported, *machine.zfs.cached)}
    found = {
        device.path
        for disk, device in machine.devices()
        if disk.path in own_disks and not (device.children or device.mountpoints)
        if device not in known and device.uuid not in uuids
        if device.partition_type not in EFI_TYPES
        if (device.filesystem or device.kind == "lvm") and device.filesystem not in _NOT_THE_OWNERS
    }
    return tuple(sorted(found))


def retired_arrays(machine: Machine, mounts: tuple[MountPlan, ...]) -> tuple[str, ...]:
    """The UUIDs of md arrays from which the new system mounts nothing."""

    def arrays(devices: Iterable[BlockDevice]) -> set[str]:
        members = (d for d in devices if d.filesystem == "linux_raid_member")
        return {plain_uuid(member.uuid) for member in members if member.uuid}

    def holding(sources: Iterable[str]) -> set[str]:
        used = [device for source in sources for _, device in machine.named(source)]
        return arrays(d for _, d in machine.devices() if any(i in used for i in d.tree()))

    def under(places: Iterable[str]) -> set[str]:
        return arrays(device for place in places for device in stack_under(machine, place))

    kept = treated(mounts, "keep")
    replaced = under(treated(mounts, "copy")) | holding(old_storage(machine, mounts)[0])
    needed = under(kept) | holding(e.source for e in machine.fstab if e.target in kept)
    return tuple(sorted(replaced - needed))
