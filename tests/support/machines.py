"""Machines and answers for the planner's tests."""

from pathlib import Path

from steps.workflows import stages_of
from zinstall.model.answers import Answers
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.machine import (
    Distribution,
    Kernel,
    Machine,
    Member,
    Mount,
    Pool,
    Rescue,
    Session,
    Zfs,
)
from zinstall.model.tables import fstab_entries
from zinstall.planner.plan import make_plan

MIB, GIB = 1024**2, 1024**3
RUN_ID = "00000000-0000-4000-8000-000000000001"
ATTACH_ID = "00000000-0000-4000-8000-000000000002"
PACKAGES = {
    "zfs-dkms": "2.3.2-2",
    "zfsutils-linux": "2.3.2-2",
    "zfs-initramfs": "2.3.2-2",
    "linux-image-amd64": "6.12.1",
    "linux-headers-amd64": "6.12.1",
    "grub2-common": "2.12-9",
    "grub-efi-amd64-bin": "2.12-9",
    "initramfs-tools": "0.148",
    "efibootmgr": "18-2",
    "sanoid": "2.2.0-2",
}


def part(path, filesystem=None, **fields):
    fields = {"kind": "part", "size": 20 * GIB, "uuid": f"uuid-{Path(path).name}", **fields}
    return BlockDevice(path=path, filesystem=filesystem, **fields)


def disk(path, *children, **fields):
    fields = {"size": 100 * GIB, "serial": Path(path).name.upper(), "logical_sector": 512, **fields}
    return Disk(path=path, kind="disk", children=children, **fields)


def mount(target, source, filesystem="ext4", **fields):
    return Mount(
        target=target,
        source=source,
        filesystem=filesystem,
        **{"number": source, "used": GIB, **fields},
    )


def debian(*spare_disks, mounts=(), own=(), fstab="", **changes):
    """Debian 13 on /dev/sda with all it needs. Without `spare_disks`, /dev/sdb is blank."""
    system = disk("/dev/sda", part("/dev/sda1", "vfat"), part("/dev/sda2", "ext4"), *own)
    machine = Machine(
        distribution=Distribution(id="debian", version="13", codename="trixie", name="Debian 13"),
        session=Session(is_root=True),
        running_kernel="6.12.1-amd64",
        kernels=(Kernel(version="6.12.1-amd64", has_zfs=True, has_headers=True),),
        packages=PACKAGES,
        programs=("zpool", "zfs", "sgdisk", "mkfs.vfat", "rsync"),
        has_contrib=True,
        zfs=Zfs(loaded=True),
        disks=(system, *(spare_disks or [disk("/dev/sdb")])),
        mounts=(
            mount("/", "/dev/sda2"),
            mount("/boot/efi", "/dev/sda1", "vfat"),
            mount("/proc", "proc", "proc"),
            *mounts,
        ),
        fstab=fstab_entries(
            f"UUID=uuid-sda2 / ext4 defaults 0 1\nUUID=uuid-sda1 /boot/efi vfat defaults\n{fstab}"
        ),
        folders={
            folder: folder for folder in ("/home", "/root", "/var/log", "/var/cache", "/var/tmp")
        },
    )
    return machine.but(**changes)


def without(*packages):
    return {name: version for name, version in PACKAGES.items() if name not in packages}


def rescued(machine, zfs="2.3.2", feature_sets=(), **fields):
    """The same system, opened from a rescue shell."""
    return machine.but(
        rescue=Rescue(root="/dev/sda2", **fields),
        zfs=Zfs(loaded=True, version=zfs, feature_sets=feature_sets),
        programs=(*machine.programs, "udevadm"),
    )


def vault(path, name, *places, filesystem="ext4"):
    """A partition with an open LUKS volume in it."""
    inside = part(f"/dev/mapper/{name}", filesystem, kind="crypt", mountpoints=places)
    return part(path, "crypto_LUKS", children=(inside,))


def blank_disks(count, **fields):
    return [disk(f"/dev/sd{letter}", **fields) for letter in "bcdefgh"[:count]]


def answers_for(target_disk="/dev/sdb", **tables):
    target = {"disks": [target_disk], **tables.pop("target", {})}
    return Answers.model_validate({"version": 1, "target": target, **tables})


def plan_for(machine, target_disk="/dev/sdb", **tables):
    return make_plan(machine, answers_for(target_disk, **tables), RUN_ID)


def plan_onto_all(machine, topology=None, **tables):
    """Onto every disk but the first, with whatever that needs installed."""
    names = [spare.path for spare in machine.disks[1:]]
    topology = topology or ("mirror" if len(names) > 1 else "single")
    if machine.rescue:
        tables["source"] = {"root": machine.rescue.root, **tables.get("source", {})}
    target = {"disks": names, "topology": topology}
    return plan_for(machine, target=target, prerequisites={"install": True}, **tables)


def pools_of(layout, device):
    """As they are imported from the layout's only disk, whose name is `device`."""
    (own,) = layout.disks
    return tuple(
        Pool(
            name=pool.name,
            guid=str(number),
            devices=(f"{device}{own.partition(pool.role).number}",),
            members=(Member(path=layout.member_path(own, pool.role), guid="7", state="ONLINE"),),
        )
        for number, pool in enumerate(layout.pools)
    )


def commands_of(plan, node):
    return [
        str(command)
        for stage in stages_of(plan)
        if stage.node == node
        for command in stage.commands
    ]


def found(plan, code):
    """The level and text of each finding with this code."""
    return [(f.level, str(f)) for f in plan.findings if f.code == code]


def levels(plan, code):
    return [level for level, _ in found(plan, code)]


def codes(plan, level):
    return [finding.code for finding in plan.findings if finding.level == level]


def treatments(plan):
    return {m.target: m.treatment for m in plan.selection.mounts}
