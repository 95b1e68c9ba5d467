"""Machines with one disk, as installers lay it out, and the same machines once converted."""

import uuid

from tests.support.machines import (
    ATTACH_ID,
    GIB,
    MIB,
    PACKAGES,
    debian,
    disk,
    mount,
    part,
    plan_for,
)
from zinstall.model.disk import BIOS_BOOT_TYPE, EFI_TYPES
from zinstall.model.job import room_of
from zinstall.model.machine import Member, PhysicalVolume, Pool, Soundness, Zfs
from zinstall.model.system_record import SystemRecord
from zinstall.model.tables import CrypttabEntry, fstab_entries
from zinstall.planner.room.reclaim import EfiUse, plan_reclaim

DISK, SIZE, USED, EXTENT = "/dev/sda", 100 * GIB, 10 * GIB, 4 * MIB
POOL_GUIDS = {"rpool": "1001", "bpool": "1002"}
OWN_LOADERS, SHARED_LOADERS = EfiUse(True, others=False), EfiUse(True, others=True)
_RESERVED = "e3c9e316-0b5c-4db8-817d-f92df00215ae"


def guid(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def partition(number, size, filesystem=None, *places, **fields):
    path = f"{DISK}{number}"
    ids = {"uuid": filesystem and guid(path), "partition_uuid": guid(f"partition {number}")}
    own = {"size": size, "partition_number": number, "mountpoints": places}
    return part(path, filesystem, **ids | own | fields)


def efi(number=1, size=512 * MIB):
    return partition(number, size, "vfat", "/boot/efi", partition_type=EFI_TYPES[0])


def bios_boot(number, size=MIB):
    return partition(number, size, partition_type=BIOS_BOOT_TYPE)


def swap(number, size=GIB):
    return partition(number, size, "swap", "[SWAP]")


def mapped(name, kind, size, filesystem, *places, **fields):
    own = {"kind": kind, "size": size, "uuid": guid(name), "mountpoints": places}
    return part(f"/dev/mapper/{name}", filesystem, **own, **fields)


def in_lvm(number, size, root_size, filesystem="ext4", encrypted=False):
    volumes = (
        mapped("my--vg-root", "lvm", root_size, filesystem, "/"),
        mapped("my--vg-swap_1", "lvm", GIB, "swap", "[SWAP]"),
    )
    if not encrypted:
        return partition(number, size, "LVM2_member", children=volumes)
    opened = mapped(f"sda{number}_crypt", "crypt", size - 16 * MIB, "LVM2_member", children=volumes)
    return partition(number, size, "crypto_LUKS", children=(opened,))


def laid_out(*items, size=SIZE, table="gpt", used=USED, **changes):
    """Partitions in a row from the first MiB. A number among them is a gap of that many bytes."""
    parts, start = [], MIB
    for item in items:
        parts += [] if isinstance(item, int) else [item.but(start=start)]
        start += item if isinstance(item, int) else item.size
    assert start <= size
    table_uuid = guid("table") if table == "gpt" else "1234abcd"
    own = disk(DISK, *parts, size=size, table=table, table_uuid=table_uuid)
    in_use = {place: device for device in own.tree() for place in device.mountpoints}
    mounts = [
        mount(place, d.path, d.filesystem, used=used if d.size > 2 * GIB else 100 * MIB)
        for place, d in sorted(in_use.items())
        if place != "[SWAP]"
    ]
    lines = (
        f"UUID={d.uuid} {place.replace('[SWAP]', 'none')} {d.filesystem} defaults\n"
        for place, d in sorted(in_use.items())
    )
    machine = debian().but(
        disks=(own,),
        mounts=(*mounts, mount("/proc", "proc", "proc")),
        fstab=fstab_entries("".join(lines)),
        crypttab=tuple(
            CrypttabEntry(name=inner.path.split("/")[-1], source=f"UUID={outer.uuid}")
            for outer in parts
            for inner in outer.children
            if inner.kind == "crypt"
        ),
        soundness={
            m.target: Soundness(errors=0, least=m.used + 512 * MIB)
            for m in mounts
            if m.filesystem in ("ext4", "btrfs")
        },
        physical_volumes=tuple(_physical(d) for d in own.tree() if d.filesystem == "LVM2_member"),
        packages=PACKAGES | dict.fromkeys(("grub-pc-bin", "cryptsetup"), "2.12-9"),
        memory=4 * GIB,
    )
    return machine.but(**changes)


def _physical(device):
    allocated = sum(volume.size for volume in device.children)
    places = {"extent": EXTENT, "first_extent_at": MIB, "allocated": allocated}
    return PhysicalVolume(path=device.path, group="my-vg", is_simple=True, **places)


def default_layout(filesystem="ext4", **changes):
    return laid_out(efi(), partition(2, 100862 * MIB, filesystem, "/"), swap(3), **changes)


def separate_home(**changes):
    root, home = partition(2, 28 * GIB, "ext4", "/"), partition(4, 72190 * MIB, "ext4", "/home")
    return laid_out(efi(), root, swap(3), home, **changes)


def lvm_layout(root_size=100328 * MIB, filesystem="ext4", encrypted=True, **changes):
    volumes = in_lvm(3, 101374 * MIB, root_size, filesystem, encrypted)
    return laid_out(efi(), partition(2, 512 * MIB, "ext4", "/boot"), volumes, **changes)


def mbr_layout(swap_size=GIB, **changes):
    """The swap is a logical partition, and lsblk gives the frame around that 1 KiB."""
    root = partition(1, SIZE - swap_size - 3 * MIB, "ext4", "/")
    frame = partition(2, 1024, partition_type="0x5")
    changes = {"table": "dos", "firmware": "bios", **changes}
    return laid_out(root, MIB - 1024, frame, swap(5, swap_size), **changes)


def cloud_image(**changes):
    root = partition(1, SIZE - 128 * MIB - 33 * 512, "ext4", "/")
    return laid_out(bios_boot(14, 3 * MIB), efi(15, 124 * MIB), root, **changes)


def beside_windows(debian_size=30 * GIB, free=25 * GIB, **changes):
    """The free space lies behind Debian, and before Windows's recovery partition."""
    return laid_out(
        efi(),
        partition(2, 16 * MIB, partition_type=_RESERVED),
        partition(3, 97 * GIB - debian_size - free, "ntfs"),
        partition(5, debian_size, "ext4", "/"),
        swap(6),
        free,
        partition(4, GIB, "ntfs", label="Recovery"),
        **changes,
    )


def with_spare_partitions(**changes):
    spare = partition(3, 20 * GIB, "ext4"), partition(4, 10 * GIB), partition(5, 9 * GIB, "xfs")
    return laid_out(efi(), partition(2, 40 * GIB, "ext4", "/"), *spare, **changes)


def with_disk(machine, **changes):
    return machine.but(disks=(machine.disks[0].but(**changes), *machine.disks[1:]))


def sharing(machine, space="shrink", partitions=(), **tables):
    target = {"space": space, "partitions": [f"{DISK}{number}" for number in partitions]}
    return plan_for(machine, DISK, target=target | tables.pop("target", {}), **tables)


def places(target):
    """Each partition's number, start and size, in MiB."""
    return {p.role: (p.number, p.start / MIB, p.size / MIB) for p in target.partitions}


def _idle(device):
    """The new system mounts nothing of the old one, and leaves its LUKS volumes locked."""
    inside = (_idle(child) for child in device.children if child.kind != "crypt")
    return device.but(mountpoints=(), children=tuple(inside))


def _made(device, target):
    kinds = {"efi": "vfat", "bios": None, "swap": "swap"}
    return [
        part(
            f"{device.path}{p.number}",
            kinds.get(p.role, "zfs_member"),
            uuid=POOL_GUIDS.get(p.role),
            partition_uuid=p.guid,
            partition_label=f"zinstall-{p.role}",
            partition_type={"efi": EFI_TYPES[0], "bios": BIOS_BOOT_TYPE}.get(p.role),
            partition_number=p.number,
            start=p.start,
            size=p.size,
        )
        for p in target.partitions
    ]


def staying(device, room):
    """The partitions that were there, as they are once the room is made."""
    parts = [p for p in device.partitions if not any(at.is_at(p) for at in room.erased)]
    shrink = room.shrink
    return [
        p.but(size=shrink.partition_size) if shrink and shrink.partition.is_at(p) else p
        for p in parts
    ]


def _running(machine, layout, kept):
    """`kept` has the partitions that stay on each disk of the layout, by the disk's name."""
    targets = {target.device: target for target in layout.disks}
    disks = [
        d.but(children=(*kept.get(d.path, ()), *_made(d, targets[d.path])), table="gpt")
        if d.path in targets
        else d
        for d in machine.disks
    ]

    def pool(role):
        members = (
            Member(path=target.partition(role).path, guid=f"{POOL_GUIDS[role]}{n}", state="ONLINE")
            for n, target in enumerate(layout.disks)
        )
        return Pool(name=role, guid=POOL_GUIDS[role], members=tuple(members))

    return machine.but(
        disks=tuple(map(_idle, disks)),
        mounts=(mount("/", layout.environment.root, "zfs"),),
        zfs=Zfs(loaded=True, imported=tuple(map(pool, POOL_GUIDS))),
        fstab=(),
        crypttab=(),
        soundness={},
    )


def converted(machine, plan):
    """The machine as it runs from the plan's pools, and its record."""
    job, room = plan.require_job(), room_of(plan.job)
    kept = {DISK: staying(machine.disks[0], room)} if room else {}
    if room and room.gpt_uuid:
        free = min(set(range(1, 6)) - {p.partition_number for p in kept[DISK]})
        kept[DISK].append(bios_boot(free, MIB // 2).but(start=MIB // 2))
        machine = with_disk(machine, table_uuid=room.gpt_uuid)
    sources = {
        place: tuple(d.uuid for d in machine.disks[0].tree() if d.uuid and _holds(d, place))
        for place in job.origin.copied_mounts
    }
    record = SystemRecord(
        layout=job.layout, origin=job.origin, pool_guids=POOL_GUIDS, sources=sources
    )
    return _running(machine, job.layout, kept), record


def _holds(device, place):
    return any(place in inner.mountpoints for inner in device.tree())


def reclaiming(machine, record, loaders=OWN_LOADERS):
    old = (p for p in machine.disks[0].partitions if not p.partition_label)
    uses = {p.path: loaders for p in old if p.partition_type in EFI_TYPES and loaders}
    return plan_reclaim(machine, record, DISK, uses, ATTACH_ID)


def reclaimed(machine, record, plan):
    """The same once the plan's reclaim is done."""
    job = plan.require_job()
    others = (p for p in machine.disks[0].partitions if not p.partition_label)
    kept = [p for p in others if not any(at.is_at(p) for at in job.reclaiming.going)]
    return _running(machine, job.layout, {DISK: kept}), record.but(layout=job.layout)
