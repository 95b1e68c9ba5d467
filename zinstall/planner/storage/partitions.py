import itertools
import uuid
from collections.abc import Iterable

from zinstall.model.layout import Layout, Partition, Role, TargetDisk
from zinstall.model.sizes import GIB, MIB

SMALLEST_ROOT_POOL = GIB
LUKS_HEADER = 16 * MIB
# Room for the backup GPT, and for a replacement disk that is slightly smaller.
_TAIL = 8 * MIB


def fixed_sizes(boot_used: int, swap: int) -> dict[Role, int]:
    # Snapshots pin old kernels, and every initramfs is written a second time.
    boot_pool = max(2, -(-boot_used * 4 // GIB)) * GIB
    sizes: dict[Role, int] = {"bios": MIB, "efi": 512 * MIB, "bpool": boot_pool}
    return sizes | {"swap": swap} if swap else sizes


def smallest_disk(boot_used: int, swap: int = 0) -> int:
    return MIB + sum(fixed_sizes(boot_used, swap).values()) + SMALLEST_ROOT_POOL + _TAIL


def plan_partitions(
    disk_size: int, boot_used: int, seed: str, swap: int = 0
) -> tuple[Partition, ...]:
    """In bytes, on MiB boundaries, which suits every sector size."""
    return _laid_out(fixed_sizes(boot_used, swap), disk_size, SMALLEST_ROOT_POOL, seed)


def matching_partitions(model: TargetDisk, disk_size: int, seed: str) -> tuple[Partition, ...]:
    """For a disk that joins `model`. It must have at least `smallest_match` bytes."""
    return _laid_out(sizes_beside_root(model), disk_size, model.partition("rpool").size, seed)


def similar_partitions(model: TargetDisk, disk_size: int, seed: str) -> tuple[Partition, ...]:
    """Like those of `model`, with a root pool of whatever is left."""
    return _laid_out(sizes_beside_root(model), disk_size, SMALLEST_ROOT_POOL, seed)


def sizes_beside_root(model: TargetDisk) -> dict[Role, int]:
    sizes: dict[Role, int] = {"bios": MIB}
    return sizes | {p.role: p.size for p in model.partitions if p.role != "rpool"}


def smallest_match(model: TargetDisk) -> int:
    return MIB + room_taken(model) + MIB


def room_taken(model: TargetDisk) -> int:
    """With the BIOS partition, whose place is kept free where there is none yet."""
    return sum(sizes_beside_root(model).values()) + model.partition("rpool").size


def _laid_out(
    fixed: dict[Role, int], disk_size: int, least_root: int, seed: str
) -> tuple[Partition, ...]:
    rest = usable_end(disk_size) - MIB - sum(fixed.values())
    return in_a_row({**fixed, "rpool": max(rest, least_root)}, MIB, itertools.count(1), seed)


def usable_end(disk_size: int) -> int:
    return (disk_size - _TAIL) // MIB * MIB


def in_a_row(
    sizes: dict[Role, int], start: int, numbers: Iterable[int], seed: str
) -> tuple[Partition, ...]:
    partitions = []
    for (role, size), number in zip(sizes.items(), numbers, strict=False):
        guid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{seed}/{role}"))
        partitions.append(Partition(role=role, number=number, start=start, size=size, guid=guid))
        start += size
    return tuple(partitions)


def usable_space(size: int) -> int:
    """What a pool can store: ZFS holds back 1/32, and loses up to one metaslab to rounding."""
    rounding = min(max(size // 200, min(size // 16, 512 * MIB)), 16 * GIB)
    return size - rounding - max(size // 32, 128 * MIB)


def root_pool_room(layout: Layout) -> int:
    """Every member counts as much as the smallest."""
    member = min(disk.partition("rpool").size for disk in layout.disks)
    is_raidz = layout.topology.startswith("raidz")
    data_disks = len(layout.disks) - int(layout.topology[-1]) if is_raidz else 1
    return usable_space((member - LUKS_HEADER * layout.luks) * data_disks)
