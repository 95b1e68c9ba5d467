"""What holds for every plan, on generated machines."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.machines import GIB, debian, disk, mount, part, plan_for, treatments
from zinstall.model.paths import is_within, nearest
from zinstall.planner.source.volumes import plan_volumes

MIB = 1024**2


@given(
    size=st.integers(1, 2**46),
    sector=st.sampled_from([512, 4096]),
    boot_used=st.integers(0, 3 * GIB),
)
@settings(max_examples=150)
def test_partitions_fit_align_and_never_overlap(size, sector, boot_used):
    size = (size + 3 * GIB) // sector * sector
    plan = plan_for(debian(disk("/dev/sdb", size=size, logical_sector=sector), boot_used=boot_used))
    if plan.layout is None:
        assert size < 14 * GIB
        return
    partitions = plan.layout.disks[0].partitions
    assert all(p.start % MIB == p.size % MIB == 0 and p.size > 0 for p in partitions)
    assert all(a.start + a.size <= b.start for a, b in itertools.pairwise(partitions))
    assert size - 16 * MIB < partitions[-1].start + partitions[-1].size <= size - 34 * sector
    assert partitions[2].size >= max(2 * GIB, 2 * boot_used)
    assert len({p.guid for p in partitions}) == 4


PLACES = [
    "/home",
    "/home/root",
    "/home/a b",
    "/home/a_b",
    "/var",
    "/var/log",
    "/var/lib/mysql",
    "/usr",
    "/boot",
    "/srv",
    "/srv/x",
    "/mnt/x",
    "/ROOT",
    "/root/keys",
    "/new\nline",
]


@st.composite
def machines(draw):
    """Some of PLACES, mounted directly or through LVM; and the disks that this puts in use."""
    children, mounts, fstab = {letter: [] for letter in "abcd"}, [], []
    for number, place in enumerate(
        draw(st.lists(st.sampled_from(PLACES), unique=True, max_size=7)), 3
    ):
        letter, filesystem = (
            draw(st.sampled_from("abcd")),
            draw(st.sampled_from(["ext4", "xfs", "ext4", "vfat"])),
        )
        device = holder = part(f"/dev/sd{letter}{number}", filesystem)
        if draw(st.booleans()):
            device = part(f"/dev/mapper/lv{number}", filesystem, kind="lvm")
            holder = holder.but(filesystem="LVM2_member", children=(device,), uuid=None)
        children[letter].append(holder)
        mounts.append(mount(place, device.path, filesystem))
        if draw(st.booleans()) and place.isascii() and place.split() == [place]:
            fstab.append(f"UUID={device.uuid} {place} {filesystem}")
    spare = [disk(f"/dev/sd{letter}", *children[letter]) for letter in "bcd"]
    used = {"/dev/sda", *(f"/dev/sd{letter}" for letter in "bcd" if children[letter])}
    return debian(
        *spare, disk("/dev/sde"), own=children["a"], mounts=mounts, fstab="\n".join(fstab)
    ), used


@given(machines())
@settings(max_examples=80)
def test_no_source_disk_is_ever_a_target(case):
    machine, used = case
    for whole, device in machine.devices():
        plan = plan_for(machine, device.path)
        assert (plan.layout is not None) == (device is whole and whole.path not in used)


@given(
    machines(),
    st.dictionaries(st.sampled_from(PLACES), st.sampled_from(["copy", "keep", "skip"])),
    st.lists(st.sampled_from(["/srv", "/home/a b", "/var/log/big", "/home"]), max_size=2),
)
@settings(max_examples=150)
def test_every_mount_and_path_is_accounted_for(case, choices, exclude):
    machine, _ = case
    plan = plan_for(machine, "/dev/sde", source={"mounts": choices, "exclude": exclude})
    decided = treatments(plan)
    assert sorted(m.target for m in plan.selection.mounts) == sorted(
        m.target for m in machine.mounts
    )
    assert all(m.reason for m in plan.selection.mounts)
    assert all(decided.get(place, "copy") == "copy" for place in ("/", "/boot", "/usr", "/var"))

    names = [dataset.name for dataset in plan.layout.datasets]
    assert len(set(names)) == len(names)
    assert all(
        name.count("/") == 1 or name.rpartition("/")[0] in names[:index]
        for index, name in enumerate(names)
    )
    assert [name for name in names if name.startswith("rpool/ROOT/")] == ["rpool/ROOT/debian"]
    assert all(decided[nearest(place, decided)] == "copy" for place in plan.layout.mounted_datasets)

    volumes = plan_volumes(plan.job, plan.selection)
    for path in (
        f"{place}/file" for place in (*PLACES, "/etc", "/var/log/big", "/var/lib/zinstall")
    ):
        if decided[nearest(path, decided)] == "copy":
            carriers = [
                volume
                for volume in volumes
                if is_within(path, volume.name)
                and not any(
                    is_within(path, volume.shown(other))
                    for other in (*volume.untouched, *volume.left_out)
                )
            ]
            left_out = any(is_within(path, folder) for folder in (*exclude, "/var/lib/zinstall"))
            assert len(carriers) == (0 if left_out else 1), path
