import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.machines import ATTACH_ID, GIB, debian, disk, plan_for
from tests.support.piloting import system_of
from tests.wizard.test_attach import converted
from zinstall.model.backup import KEPT, Pair, Snapshot, StoredDataset
from zinstall.model.finding import blockers
from zinstall.planner.backup import replication, takeover
from zinstall.planner.backup.plan import plan_backup
from zinstall.planner.backup.properties import kept_properties, property_changes
from zinstall.planner.boot import tables
from zinstall.probe.datasets import parse_datasets


def planned(target, system=None, used=None, **options):
    backend = converted(target)
    zfs = backend.machine.zfs
    machine = backend.machine.but(
        zfs=zfs.but(imported=tuple(p.but(used=used) for p in zfs.imported))
    )
    system = system or backend.record
    return plan_backup(machine, system, (), target.path, ATTACH_ID, **{"install": True} | options)


def test_the_replica_shares_no_name_or_id_with_the_system():
    record = system_of(plan_for(debian(), swap={"kind": "partition"}))
    system, replica = record.layout, planned(disk("/dev/sdc"), record).layout
    assert [pool.name for pool in replica.pools] == ["rpool-backup", "bpool-backup"]
    assert replica.mounted_datasets["/boot"] == "bpool-backup/BOOT/debian"
    assert replica.boot_pool.options["compatibility"] == system.boot_pool.options["compatibility"]
    ours, theirs = (layout.disks[0].partitions for layout in (replica, system))
    assert [(p.role, p.size) for p in ours[:-1]] == [(p.role, p.size) for p in theirs[:-1]]
    assert not {p.guid for p in ours} & {p.guid for p in theirs}
    assert replica.swap.uuid != system.swap.uuid


@pytest.mark.parametrize(
    ("size", "used", "options", "code"),
    [
        (8 * GIB, 6 * GIB, {}, "too-small"),
        (2 * GIB, 0, {}, "disk-unusable"),
        (80 * GIB, 0, {"install": False}, "packages-missing"),
    ],
)
def test_what_stands_in_the_way(size, used, options, code):
    plan = planned(disk("/dev/sdc", size=size), used=used, **options)
    assert [finding.code for finding in blockers(plan.findings)] == [code]


def test_the_systems_own_disk_is_no_backup_disk():
    backend = converted()
    plan = plan_backup(backend.machine, backend.record, (), "/dev/sdb", ATTACH_ID)
    assert (plan.layout, "imported pool" in str(plan.findings[0])) == (None, True)


@given(st.data())
def test_parents_are_sent_before_their_children(data):
    paths = [""]
    for number in range(data.draw(st.integers(1, 8))):
        paths.append(f"{data.draw(st.sampled_from(paths))}/d{number}".lstrip("/"))
    source = {p: StoredDataset(path=p, origin=data.draw(st.sampled_from(paths))) for p in paths}
    order = [dataset.path for dataset in replication.to_replicate(source)]
    assert sorted(order) == sorted(paths[1:])
    assert all(replication.parent_of(p) in ("", *order[:n]) for n, p in enumerate(order))


def test_a_clone_follows_its_origin_and_names_only_that():
    clone = StoredDataset(path="a.b c", name="rpool/a.b c", origin="z")
    source = {"": StoredDataset(path=""), clone.path: clone, "z": StoredDataset(path="z")}
    assert [dataset.path for dataset in replication.to_replicate(source)] == ["z", clone.path]
    job = planned(disk("/dev/sdc")).job
    words = replication.syncoid_command(job, clone, "copy/deep/a.b c", "rpool/z").argv
    assert words[-2:] == ("rpool", "copy/deep")
    excluded = re.compile(words[-3].removeprefix("--exclude="))
    names = ["rpool/z", "rpool/a.b c", "rpool/z/child", "rpool/axb c", "rpool/zz", "rpool"]
    assert [name for name in names if not excluded.search(name)] == names[:2]


@pytest.mark.parametrize(
    ("name", "guid", "is_loss"),
    [
        ("autosnap_hourly", "2", True),
        ("renamed-since", "3", False),
        ("backup-11111111-20250101-000000", "2", True),
        ("backup-22222222-20250101-000000", "2", False),
    ],
)
def test_snapshots_that_only_the_replica_has(name, guid, is_loss):
    common = Snapshot(name="first", guid="1", created=10)
    original = StoredDataset(path="home", snapshots=(common, common.but(name="new", guid="3")))
    copy = original.but(snapshots=(common, common.but(name=name, guid=guid)))
    replica = {"home": copy}

    def count():
        return len([*replication.losses(Pair({"home": original}, replica), "backup-11111111-")])

    assert count() == is_loss
    replica["work"] = StoredDataset(path="work", origin="home", origin_snapshot=name)
    assert count() == is_loss + 1


def test_properties_that_would_act_are_kept_for_later():
    settings = {"mountpoint": "/srv", "quota": "9", "sharenfs": "on", "org.example:note": "x"}
    original = StoredDataset(path="srv", properties=settings | {"org.zinstall:booted": "yes"})
    copy = StoredDataset(path="srv", properties={"atime": "off", f"{KEPT}refquota": "1"})
    changes, surplus = property_changes(original, copy)
    acting = {name: value for name, value in changes.items() if not name.startswith(KEPT)}
    assert acting == {"canmount": "noauto", "mountpoint": "/srv", "org.example:note": "x"}
    assert surplus == list(copy.properties)
    copy = copy.but(properties=changes)
    assert kept_properties(copy) == {"canmount": "on", "quota": "9", "sharenfs": "on"}
    assert property_changes(original, copy) == ({}, [])


def test_listings_are_read_with_values_that_span_lines():
    found = parse_datasets(
        "p\tfilesystem\t-\tp\t-\t-\t0\t6\t4\np/a b\tvolume\tp/c@s\tp\t1-ab\tfalse\t7\t4\t3\n",
        "p/a b@s\t5\t100\t9\t8\t1\n",
        "p\tmountpoint\t/alt\np/a b\tmy:note\tone\ttab\n\ntwo\n",
        "/alt",
    )
    assert found[""].properties == {"mountpoint": "/"}
    assert found["a b"] == StoredDataset(
        **dict.fromkeys(("is_volume", "is_encrypted", "inherits_key", "is_partial"), True),
        path="a b",
        name="p/a b",
        origin="c",
        origin_snapshot="s",
        used=4,
        used_by_children=3,
        is_opted_out=True,
        written=7,
        properties={"my:note": "one\ttab\n\ntwo"},
        snapshots=(
            Snapshot(name="s", guid="5", created=100, written=9, referenced=8, is_held=True),
        ),
    )


@pytest.mark.parametrize("encryption", ["none", "luks"])
def test_after_a_takeover_the_tables_name_nothing_of_the_dead_disks(encryption):
    plan = plan_for(debian(), swap={"kind": "partition"}, pool={"encryption": encryption})
    single, replica = plan.layout, planned(disk("/dev/sdc"), system_of(plan)).job
    mirror = single.but(disks=single.disks * 2)
    mine = "rpool/legacy /mnt/rpool zfs defaults 0 0\nrpool2/data /data zfs defaults 0 0\n"
    present = {
        "/etc/fstab": tables.with_own_mounts(mine, mirror),
        "/etc/crypttab": tables.with_own_volumes("", mirror),
        tables.ARRAYS: tables.rewrite_arrays("", mirror),
    }
    move = takeover.Move(replica.replica_of.pools, replica.replica_of.swap, replica.layout)
    files = takeover.rewritten_tables(present, move)
    active = re.sub(r"(?m)^#.*", "", "".join(files.values()))
    for old in (single.swap.uuid, *(partition.guid for partition in single.disks[0].partitions)):
        assert old[:8] not in active
    assert files["/etc/fstab"].startswith(mine.replace("rpool/", "rpool-backup/", 1))
    assert active.count(" swap ") == 1
    assert takeover.rewritten_tables(files, move) == files


def test_a_lifted_quota_is_restored_in_the_form_that_zfs_takes():
    kept = {f"{KEPT}quota": "0", f"{KEPT}refquota": "0", f"{KEPT}snapshot_limit": "0"}
    restored = kept_properties(StoredDataset(path="srv", properties=kept))
    assert restored == {"quota": "none", "refquota": "none", "snapshot_limit": "0"}
