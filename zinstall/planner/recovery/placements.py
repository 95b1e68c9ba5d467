"""Where each filesystem of a recovered system belongs."""

from collections.abc import Iterable, Iterator, Sequence

from zinstall.model.disk import EFI_TYPES, BlockDevice, Disk
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.paths import is_within, is_within_any
from zinstall.model.recovery import FoundDataset, Placement
from zinstall.model.tables import FstabEntry
from zinstall.planner.source.old_storage import EFI_MOUNTS

MOST_PLACELESS = 200
_HOSTS_OWN = ("/", "/boot", *EFI_MOUNTS, "/run/live/medium")
_UNIQUE_TAGS = ("UUID=", "PARTUUID=", "/dev/disk/by-uuid/", "/dev/disk/by-partuuid/")
_OTHER_TAGS = ("LABEL=", "PARTLABEL=", "/dev/disk/")


def root_candidates(datasets: Sequence[FoundDataset], boots: str) -> list[str]:
    """The one that the pool says it boots comes first."""
    names = [
        dataset.name
        for dataset in datasets
        if dataset.canmount != "off"
        and (
            dataset.mountpoint == "/"
            or (dataset.name == boots and dataset.mountpoint != "none")
            or (dataset.mountpoint == "legacy" and _is_environment(dataset.name))
        )
    ]
    return sorted(names, key=lambda name: name != boots)


def _is_environment(name: str) -> bool:
    return name.split("/")[1:-1] == ["ROOT"]


def place_datasets(
    datasets: Sequence[FoundDataset], root: str, fstab: Sequence[FstabEntry]
) -> tuple[list[Placement], dict[str, str]]:
    """Those to mount after the root, and the others with the reason why not."""
    rivals = [name for name in root_candidates(datasets, root) if not is_within(root, name)]
    in_fstab = {entry.source: entry.target for entry in fstab if entry.filesystem == "zfs"}
    own_name = root.rpartition("/")[2]
    parents = {dataset.name.rpartition("/")[0] for dataset in datasets}
    # Otherwise those that fstab leaves out are a program's, such as Docker's thousands of layers.
    may_miss_files = not fstab or any(d.name == root and d.mountpoint == "legacy" for d in datasets)

    def preference(dataset: FoundDataset) -> tuple[bool, ...]:
        is_namesake = own_name in dataset.name.split("/")
        return not is_within(dataset.name, root), not is_namesake, dataset.canmount != "on"

    placed: dict[str, Placement] = {}
    skipped, placeless = {}, []
    for dataset in sorted(datasets, key=preference):
        place = in_fstab.get(dataset.name, dataset.mountpoint)
        belongs = dataset.name in in_fstab or place == "/boot" or is_within(dataset.name, root)
        is_idle = place == "none" and (dataset.name in parents or not may_miss_files)
        if dataset.name == root or dataset.canmount == "off" or is_idle:
            continue
        if place == "/" or is_within_any(dataset.name, rivals):
            skipped[dataset.name] = "it belongs to another root dataset"
        elif not place.startswith("/") and not may_miss_files:
            skipped[dataset.name] = "it has a legacy mount point, and no line in fstab"
        elif dataset.canmount == "noauto" and root and not belongs and place.startswith("/"):
            skipped[dataset.name] = "its system does not mount it at boot"
        elif place in placed:
            skipped[dataset.name] = f"{placed[place].source} is on {place}"
        elif dataset.is_locked:
            skipped[dataset.name] = f"the key of {dataset.encryption_root} is not loaded"
        elif place.startswith("/"):
            placed[place] = placement(dataset, place)
        else:
            placeless.append(dataset)
    placeless = shallowest_first(placeless)
    for dataset in placeless[MOST_PLACELESS:]:
        skipped[dataset.name] = f"it has no place, and {MOST_PLACELESS} such datasets are the most"
    aside = (set_aside(placement(dataset, "")) for dataset in placeless[:MOST_PLACELESS])
    return [*placed.values(), *aside], skipped


def shallowest_first(datasets: Iterable[FoundDataset]) -> list[FoundDataset]:
    return sorted(datasets, key=lambda dataset: dataset.name.count("/"))


def set_aside(wanted: Placement) -> Placement:
    """Not nested, since no folder can be made in a read-only one. No dataset has a plus sign."""
    return wanted.but(place=f"/datasets/{wanted.source.replace('/', '+')}", is_aside=True)


def placement(dataset: FoundDataset, place: str) -> Placement:
    options = () if dataset.mountpoint == "legacy" else ("zfsutil",)
    return Placement(source=dataset.name, place=place, options=options)


def efi_partitions(disks: Sequence[Disk]) -> list[tuple[Disk, BlockDevice]]:
    """On a disk that zinstall shares, the other one is the old system's, or Windows's."""

    def on(disk: Disk) -> list[BlockDevice]:
        found = [part for part in disk.children if part.partition_type in EFI_TYPES]
        return [part for part in found if part.partition_label == f"{LABEL_PREFIX}efi"] or found

    return [(disk, part) for disk in disks for part in on(disk)]


def starts_this_machine(disk: Disk) -> bool:
    """A pool can share a disk with the running system, whose loaders are not the pool's."""
    return any(place in _HOSTS_OWN for device in disk.tree() for place in device.mountpoints)


def place_partitions(
    fstab: Sequence[FstabEntry], own_disks: Sequence[Disk], all_disks: Sequence[Disk]
) -> Iterator[Placement]:
    """/boot and the EFI partition. Never by a name like /dev/sda1: that is another disk here."""
    wanted = [e for e in fstab if is_within_any(e.target, ("/boot", *EFI_MOUNTS))]
    has_efi = False
    for entry in (entry for entry in wanted if entry.filesystem != "zfs"):
        if "bind" in entry.options:
            yield Placement(source=entry.source, place=entry.target, filesystem="bind")
        elif (device := device_for(entry, own_disks, all_disks)) and device.filesystem:
            has_efi |= entry.target in EFI_MOUNTS
            yield Placement(source=device.path, place=entry.target, filesystem=device.filesystem)
    # The one in fstab may be on the half of a mirror that is gone.
    apart = [disk for disk in own_disks if not starts_this_machine(disk)]
    usable = [part for _, part in efi_partitions(apart) if part.filesystem == "vfat"]
    if usable and not has_efi:
        place = next((e.target for e in wanted if e.target in EFI_MOUNTS), EFI_MOUNTS[0])
        yield Placement(source=usable[0].path, place=place, filesystem="vfat")


def device_for(
    entry: FstabEntry, own_disks: Sequence[Disk], all_disks: Sequence[Disk]
) -> BlockDevice | None:
    def on(disks: Sequence[Disk]) -> list[BlockDevice]:
        return [d for disk in disks for d in disk.tree() if d.answers_to(entry.source)]

    if entry.source.startswith((*_UNIQUE_TAGS, *_OTHER_TAGS)) and (own := on(own_disks)):
        return own[0]
    elsewhere = on(all_disks) if entry.source.startswith(_UNIQUE_TAGS) else []
    return elsewhere[0] if len(elsewhere) == 1 and not elsewhere[0].mountpoints else None
