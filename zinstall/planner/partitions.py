import uuid

from zinstall.model.plan import Partition, Role

MIB = 1024**2
GIB = 1024**3
SMALLEST_ROOT_POOL = GIB
# Room for the backup GPT, and for a replacement disk that is slightly smaller.
_TAIL = 8 * MIB


def _fixed_sizes(boot_used: int) -> dict[Role, int]:
    # Snapshots pin old kernels, and every initramfs is written a second time.
    boot_pool = max(2, -(-boot_used * 4 // GIB)) * GIB
    return {"bios": MIB, "efi": 512 * MIB, "bpool": boot_pool}


def smallest_disk(boot_used: int) -> int:
    return MIB + sum(_fixed_sizes(boot_used).values()) + SMALLEST_ROOT_POOL + _TAIL


def plan_partitions(disk_size: int, boot_used: int, seed: str) -> tuple[Partition, ...]:
    """In bytes, on MiB boundaries, which suits every sector size."""
    sizes = _fixed_sizes(boot_used)
    sizes["rpool"] = (disk_size - _TAIL) // MIB * MIB - MIB - sum(sizes.values())
    partitions, start = [], MIB
    for number, (role, size) in enumerate(sizes.items(), 1):
        guid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{seed}/{role}"))
        partitions.append(Partition(role=role, number=number, start=start, size=size, guid=guid))
        start += size
    return tuple(partitions)


def usable_space(partition: Partition) -> int:
    """What a pool can store: ZFS holds back 1/32, and loses up to one metaslab to rounding."""
    rounding = min(max(partition.size // 200, min(partition.size // 16, 512 * MIB)), 16 * GIB)
    return partition.size - rounding - max(partition.size // 32, 128 * MIB)
