"""Decides for every mount whether it is copied, kept where it is, or skipped."""

from zinstall.model.answers import Source, Treatment
from zinstall.model.harmless import harmless_source
from zinstall.model.machine import Machine, Mount
from zinstall.model.paths import enclosing, is_within, is_within_any, lineage
from zinstall.model.plan import MountPlan, Selection
from zinstall.model.systems import COPYABLE, SYSTEM_MOUNTS
from zinstall.planner.source.device_names import nameless_sources
from zinstall.planner.source.mount_options import carried_quotas
from zinstall.planner.source.old_storage import EFI_MOUNTS as EFI_MOUNTS
from zinstall.planner.source.old_storage import OldStorage, treated
from zinstall.planner.source.subvolumes import sort_subvolumes
from zinstall.planner.storage.disks import boot_is_encrypted, system_disks

_NETWORK = ("nfs", "nfs4", "cifs", "smb3", "ceph", "glusterfs", "9p", "virtiofs", "afs")
_TRANSIENT = ("/mnt", "/media", "/run", "/tmp")
_IDLE = "in /etc/fstab, but not mounted now"
_NAMELESS = "not mounted now, and its name in /etc/fstab can mean another disk"
_OWN_EFI = "the new disk gets an EFI partition of its own"

Verdict = tuple[Treatment, str, tuple[Treatment, ...]]


def select(machine: Machine, source: Source) -> Selection:
    mounts = plan_mounts(machine, source)
    storage = OldStorage(machine, mounts, source.exclude)
    return Selection(
        exclude=source.exclude,
        mounts=tuple(m.but(source=harmless_source(m.source, m.filesystem)) for m in mounts),
        swap_files=storage.swap_files,
        omitted=omitted_paths(machine, treated(mounts, "copy")),
        dispensable=storage.dispensable,
        orphaned=storage.orphaned,
        stable_names=storage.stable_names,
        quotas=carried_quotas(machine, treated(mounts, "copy")),
    )


def omitted_paths(machine: Machine, copied: tuple[str, ...]) -> tuple[str, ...]:
    subvolumes = sort_subvolumes(machine, copied)
    # They may hold the keys to the old disk, and the boot pool is in the clear.
    has_keys = any(volume.key_path for volume in machine.crypttab)
    images = machine.boot_images if has_keys or boot_is_encrypted(machine) else ()
    return (*subvolumes.snapshots, *subvolumes.second_views, *images)


def plan_mounts(machine: Machine, source: Source) -> tuple[MountPlan, ...]:
    defaults, excluded = _Defaults(machine), set(source.exclude)
    in_fstab = {entry.target for entry in machine.fstab}
    # An idle automount stands for a real filesystem, and is listed as that.
    visible = {
        m.target: m
        for m in machine.mounts
        if not m.covered and (m.filesystem != "autofs" or m.target not in in_fstab)
    }
    plans: dict[str, MountPlan] = {}
    for target, mount in sorted(visible.items()):
        treatment, reason, choices = defaults.of(mount)
        if "copy" in choices:
            parent = plans.get(enclosing(target, plans) or "/")
            if enclosing(target, excluded):
                choices = ("keep", "skip")
                if treatment == "copy":
                    treatment, reason = "skip", "excluded"
            elif parent and parent.treatment != "copy":
                choices = ("keep", "skip")
                if treatment == "copy":
                    treatment, reason = (
                        "keep",
                        f"it lies inside {parent.target}, which is not copied",
                    )
        if (chosen := source.mounts.get(target, treatment)) != treatment and chosen in choices:
            treatment, reason = chosen, "your choice"
        plans[target] = MountPlan(
            target=target,
            source=mount.source,
            filesystem=mount.filesystem,
            used=mount.used,
            treatment=treatment,
            reason=reason,
            choices=choices,
            virtual=target not in SYSTEM_MOUNTS and _is_virtual(mount),
        )
    hidden = {
        m.target: _covered_plan(m, source, m.target in in_fstab)
        for m in machine.mounts
        if m.covered and m.target not in visible and not _is_virtual(m)
    }
    idle = _not_mounted(machine, source, {*visible, *hidden})
    return (*plans.values(), *hidden.values(), *idle)


def _covered_plan(mount: Mount, source: Source, in_fstab: bool) -> MountPlan:
    stays = in_fstab and mount.target not in EFI_MOUNTS
    return MountPlan(
        target=mount.target,
        source=mount.source,
        filesystem=mount.filesystem,
        used=None,
        treatment="keep" if stays and source.mounts.get(mount.target) != "skip" else "skip",
        reason="a later mount hides it",
        choices=("keep", "skip") if stays else (),
    )


def unreachable_mounts(machine: Machine) -> list[Mount]:
    """Those that would be copied, but whose files no path leads to."""
    defaults = _Defaults(machine)

    def is_seen_elsewhere(mount: Mount) -> bool:
        views = (m for m in machine.mounts if m.number == mount.number and not m.covered)
        return any(is_within(mount.subtree, view.subtree) for view in views)

    return [
        mount
        for mount in machine.mounts
        if mount.covered and not _is_virtual(mount) and not is_seen_elsewhere(mount)
        if defaults.of(mount)[0] == "copy"
    ]


def _is_virtual(mount: Mount) -> bool:
    is_fuse = mount.filesystem == "fuse" or mount.filesystem.startswith(("fuse.", "fuseblk"))
    stores_files = mount.filesystem in (*COPYABLE, *_NETWORK, "zfs") or is_fuse
    return not stores_files and not mount.source.startswith("/dev/")


class _Defaults:
    """Looks over the machine once, since it may have thousands of mounts."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._own_disks = machine, system_disks(machine, ("/",))
        self._at_boot = {*machine.mount_units, *(entry.target for entry in machine.fstab)}
        self._origins = _bind_origins(machine)

    def of(self, mount: Mount) -> Verdict:
        at_boot, origin = mount.target in self._at_boot, self._origins.get(mount)
        return _default(self._machine, mount, self._own_disks, at_boot, origin)


def _default(
    machine: Machine, mount: Mount, own_disks: set[str], at_boot: bool, origin: Mount | None
) -> Verdict:
    stays: Treatment = "keep" if at_boot else "skip"
    keep_or_skip: tuple[Treatment, ...] = ("keep", "skip") if at_boot else ()
    if mount.target in SYSTEM_MOUNTS:
        return "copy", "part of the system", ()
    if _is_virtual(mount):
        in_memory = mount.filesystem in ("tmpfs", "ramfs")
        return "skip", "held in memory only" if in_memory else "made by the kernel or a program", ()
    if mount.target in EFI_MOUNTS:
        return "skip", _OWN_EFI, ()
    if origin:
        return stays, f"a second view of files under {origin.target}", keep_or_skip
    if mount.filesystem == "zfs":
        return "keep", "already on ZFS", ()
    if mount.filesystem in _NETWORK:
        return stays, "a network filesystem", keep_or_skip
    if mount.filesystem not in COPYABLE:
        return stays, f"{mount.filesystem} stays where it is", keep_or_skip
    is_on_own_disk = any(disk.path in own_disks for disk, _ in machine.devices_of(mount))
    if mount.source.startswith("/dev/loop") and not is_on_own_disk:
        return stays, "the view of an image file", keep_or_skip
    choices: tuple[Treatment, ...] = ("copy", "keep", "skip")
    if is_on_own_disk:
        return "copy", "on the system's own disk", choices
    if not at_boot and is_within_any(mount.target, _TRANSIENT):
        return "skip", "mounted by hand", choices
    return "keep", "data on another disk", choices


def _bind_origins(machine: Machine) -> dict[Mount, Mount]:
    """For each second view of some files, the earliest mount that shows them too."""
    first_views: dict[tuple[str, str], tuple[int, Mount]] = {}
    origins = {}
    for position, mount in enumerate(machine.mounts):
        is_subvolume = f"subvol={mount.subtree}" in mount.options and mount.subtree != "/"
        subtrees = [mount.subtree] if is_subvolume else lineage(mount.subtree)
        views = filter(None, (first_views.get((mount.number, subtree)) for subtree in subtrees))
        if others := [view for view in views if view[1].target != mount.target]:
            origins[mount] = min(others)[1]
        if mount.number and not mount.covered:
            first_views.setdefault((mount.number, mount.subtree), (position, mount))
    return origins


def _not_mounted(machine: Machine, source: Source, mounted: set[str]) -> list[MountPlan]:
    entries = {
        e.target: e for e in machine.fstab if e.target.startswith("/") and e.filesystem != "swap"
    }
    nameless = nameless_sources(machine)
    # Such a line could mount another disk at the next boot.
    defaults = {target: "skip" for target, entry in entries.items() if entry.source in nameless}
    causes = dict.fromkeys(defaults, _NAMELESS) | (
        machine.rescue.unmounted if machine.rescue else {}
    )
    return [
        MountPlan(
            target=target,
            source=entry.source,
            filesystem=entry.filesystem,
            used=None,
            treatment="skip"
            if target in EFI_MOUNTS or source.mounts.get(target, defaults.get(target)) == "skip"
            else "keep",
            reason=_OWN_EFI if target in EFI_MOUNTS else causes.get(target, _IDLE),
            choices=() if target in EFI_MOUNTS else ("keep", "skip"),
        )
        for target, entry in entries.items()
        if target not in mounted
    ]
