"""What a destination offers, and the restore that is planned from it."""

import pytest

from tests.support.machines import (
    ATTACH_ID,
    GIB,
    MIB,
    PACKAGES,
    blank_disks,
    codes,
    debian,
    disk,
    found,
    levels,
    part,
    plan_for,
)
from zinstall.control.runs import new_journal
from zinstall.engine.formats import decode, encode
from zinstall.model.backup import BOOTS, COMPLETE, Description, Snapshot, StoredDataset
from zinstall.model.errors import BadInput, Refused
from zinstall.model.far import parse_address
from zinstall.model.job import BackupSource
from zinstall.model.journal import Journal
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.machine import Pool, Zfs
from zinstall.planner.backup.catalog import Catalog, Offer, with_default_root
from zinstall.planner.backup.included import files_holder, pools_holder
from zinstall.planner.backup.properties import replica_properties, retirement
from zinstall.planner.backup.replication import moment_of, snapshot_name
from zinstall.planner.backup.restore import Order, backup_on, find_backup_disk, plan_restore

TAG = "0123abcd"
FIRST, SECOND, THIRD = (snapshot_name(TAG, 1_936_785_600 + day * 86400) for day in range(3))
BACKUP_DISK = disk(
    "/dev/sdz",
    *(
        part(
            f"/dev/sdz{number}",
            "zfs_member",
            label=f"{role}-backup",
            partition_label=LABEL_PREFIX + role,
            partition_uuid=f"00000000-0000-4000-8000-0000000000b{number}",
        )
        for number, role in ((3, "bpool"), (4, "rpool"))
    ),
)
ON_DISK = backup_on(BACKUP_DISK)
OVER_SSH = BackupSource(description="nas.invalid:tank/b", far=parse_address("nas.invalid:tank/b"))


def described(**tables):
    job = plan_for(debian(), **tables).job
    return Description(layout=job.layout, origin=job.origin, packages=PACKAGES)


def stored(path, *names, size=MIB, **fields):
    snapshots = tuple(
        Snapshot(name=name, guid=path + name, created=moment_of(name), written=MIB, referenced=size)
        for name in names
    )
    return StoredDataset(path=path, name=f"copy/{path}", snapshots=snapshots, **fields)


def offer_of(*changed, source=ON_DISK, complete=SECOND, boots="debian", **tables):
    """Of a system with two backups. `changed` replaces datasets, or adds some."""
    description = described(**tables)
    pools = {
        "rpool": {"": stored("", properties={COMPLETE: str(moment_of(complete))})},
        "bpool": {"": stored("")},
    }
    for dataset in description.layout.datasets:
        role, _, path = dataset.name.partition("/")
        place = {"mountpoint": dataset.mountpoint} if dataset.mountpoint else {}
        original = stored(path, properties=place | dataset.properties)
        properties = replica_properties(original, bool(source.far))
        pools[role][path] = stored(path, FIRST, SECOND, properties=properties)
    for copy in changed:
        pools["bpool" if copy.path.startswith("BOOT") else "rpool"][copy.path] = copy
    return Offer(Catalog(source, pools, f"ROOT/{boots}"), description)


def rescuer(*disks, imported=(), **changes):
    zfs = Zfs(loaded=True, version="2.3.2", imported=imported)
    return debian(*(disks or blank_disks(3)), BACKUP_DISK, zfs=zfs, **changes)


def restoring(*letters, offer=None, machine=None, snapshot=SECOND, **order):
    order = Order([f"/dev/sd{letter}" for letter in letters], snapshot, install=True, **order)
    return plan_restore(machine or rescuer(), offer or offer_of(), order, ATTACH_ID)


def paths(catalog, snapshot, role="rpool"):
    return {copy.path for copy in catalog.system(role, snapshot)}


def rolled_back():
    """Between the two backups, to a clone of the first."""
    clones = (
        stored(f"{parent}/undone", SECOND, origin=f"{parent}/debian", origin_snapshot=FIRST)
        for parent in ("ROOT", "BOOT")
    )
    return offer_of(*clones, boots="undone")


def test_a_backup_that_was_cut_short_is_not_offered():
    cut = (stored(path, FIRST, SECOND, THIRD) for path in ("ROOT/debian", "BOOT/debian"))
    catalog = offer_of(*cut).catalog
    assert (catalog.backups, catalog.chosen(None)) == ([FIRST, SECOND], SECOND)


def test_a_backup_without_its_boot_dataset_or_for_another_destination_is_not_offered():
    assert offer_of(stored("BOOT/debian", SECOND)).catalog.backups == [SECOND]
    foreign = FIRST.replace(TAG, "ffffffff")
    both = (stored(path, foreign, SECOND) for path in ("ROOT/debian", "BOOT/debian"))
    assert offer_of(*both).catalog.backups == [SECOND]


def test_a_destination_where_no_backup_has_finished_is_refused():
    with pytest.raises(Refused, match="has ever finished"):
        offer_of(complete="").catalog.chosen(None)


def test_an_unknown_snapshot_is_answered_with_the_backups():
    catalog = offer_of().catalog
    assert catalog.chosen(f"@{FIRST}") == FIRST
    with pytest.raises(BadInput, match=f"no snapshot monday.*{SECOND}.*{FIRST}"):
        catalog.chosen("monday")


@pytest.mark.parametrize(("snapshot", "name"), [(FIRST, "debian"), (SECOND, "undone")])
def test_only_the_boot_environment_of_that_time_is_restored(snapshot, name):
    offer = rolled_back()
    everything = paths(offer.catalog, snapshot) | paths(offer.catalog, snapshot, "bpool")
    assert {path for path in everything if "OOT/" in path} == {f"ROOT/{name}", f"BOOT/{name}"}
    layout = restoring("b", offer=offer, snapshot=snapshot).require_job().layout
    assert tuple(layout.environment) == (f"rpool/ROOT/{name}", f"bpool/BOOT/{name}")
    assert layout.mounted_datasets.keys() == offer.description.layout.mounted_datasets.keys()


def test_a_clone_of_what_stays_behind_is_sent_whole():
    streams = rolled_back().catalog.streams("rpool", SECOND)
    assert [(s.snapshot, s.base) for s in streams if "ROOT/" in s.copy.path] == [(SECOND, "")]


def test_a_clone_follows_its_origin_and_takes_only_its_own_room():
    clone = stored("guest", SECOND, size=GIB, origin="image", origin_snapshot="gold")
    image = stored("image", FIRST, "gold", SECOND, THIRD, size=GIB)
    streams = offer_of(clone, image).catalog.streams("rpool", SECOND)
    assert [(s.copy.path, *s[1:]) for s in streams if s.copy in (clone, image)] == [
        ("image", "gold", "", GIB),
        ("image", SECOND, "copy/image@gold", MIB),
        ("guest", SECOND, "copy/image@gold", MIB),
    ]


def test_data_pools_and_other_filesystems_are_left_out_but_can_be_fetched():
    pools, files = pools_holder(TAG), files_holder(TAG)
    properties = replica_properties(stored("tank"))
    offer = offer_of(
        *(stored(holder, SECOND) for holder in (pools, files)),
        stored(f"{pools}/tank", SECOND, size=900 * GIB, properties=properties),
    )
    assert paths(offer.catalog, SECOND) == paths(offer_of().catalog, SECOND)
    plan = restoring("b", offer=offer)
    assert (codes(plan, "blocker"), levels(plan, "included")) == ([], ["note"])
    assert offer.catalog.places(SECOND)["/tank"].path == f"{pools}/tank"


@pytest.mark.parametrize("source", [ON_DISK, OVER_SSH])
def test_each_mount_point_leads_to_its_dataset(source):
    offer = offer_of(source=source)
    places = {place: copy.path for place, copy in offer.catalog.places(SECOND).items()}
    assert places.keys() == offer.description.layout.mounted_datasets.keys()
    assert (places["/"], places["/var/log"]) == ("ROOT/debian", "var/log")


def test_a_snapshot_of_a_part_of_the_system_is_refused():
    plan = restoring("b", offer=offer_of(stored("home", "mine", SECOND)), snapshot="mine")
    ((level, text),) = found(plan, "part-only")
    assert (plan.job, level) == (None, "blocker")
    assert "zinstall fetch" in text


def test_a_dataset_that_came_later_is_named_as_absent():
    plan = restoring("b", offer=offer_of(stored("var/log", SECOND)), snapshot=FIRST)
    assert "/var/log" in found(plan, "absent")[0][1]
    assert "/var/log" not in plan.require_job().layout.mounted_datasets


@pytest.mark.parametrize(
    ("size", "data", "blockers"),
    [(20 * GIB, 5 * GIB, []), (20 * GIB, 30 * GIB, ["too-small"]), (GIB, MIB, ["disk-unusable"])],
)
def test_a_smaller_disk_does_if_the_data_fits(size, data, blockers):
    offer = offer_of(stored("home", SECOND, size=data))
    plan = restoring("b", offer=offer, machine=rescuer(disk("/dev/sdb", size=size)))
    assert codes(plan, "blocker") == blockers


@pytest.mark.parametrize(
    ("letters", "cause"),
    [("z", "holds the backup"), ("bz", "holds the backup"), ("a", "running"), ("bb", "twice")],
)
def test_some_disks_are_never_a_target(letters, cause):
    plan = restoring(*letters)
    assert (plan.job, plan.erased) == (None, ())
    assert cause in str(plan.findings[0])


def test_a_raidz_holds_what_a_mirror_of_the_same_disks_cannot():
    offer = offer_of(stored("home", SECOND, size=120 * GIB))
    mirror, raidz = (restoring(*"bcd", offer=offer, topology=kind) for kind in (None, "raidz1"))
    assert (mirror.layout.topology, codes(mirror, "blocker")) == ("mirror", ["too-small"])
    assert raidz.require_job().layout.topology == "raidz1"
    assert codes(restoring(*"bc", topology="raidz2"), "blocker") == ["topology"]


def test_no_new_partition_has_the_guid_of_another_or_of_a_lost_one():
    disks = (*restoring(*"bc").layout.disks, *described().layout.disks)
    guids = [partition.guid for each in disks for partition in each.partitions]
    assert len(guids) == len({*guids})


def test_a_pool_name_that_is_taken_here_is_avoided():
    plan = restoring("b", machine=rescuer(imported=(Pool(name="rpool", guid="1"),)))
    job = plan.require_job()
    assert {d.name.partition("/")[0] for d in job.layout.datasets} == {"rpool2", "bpool"}
    assert job.restoring.pools == {"rpool": "rpool", "bpool": "bpool"}
    assert levels(plan, "pool-name") == ["warning"]


def test_a_pool_on_the_disk_that_is_erased_does_not_keep_its_name_taken():
    used = disk("/dev/sdb", part("/dev/sdb1", "zfs_member", label="rpool"))
    assert restoring("b", machine=rescuer(used)).layout.root_pool.name == "rpool"


@pytest.mark.parametrize("source", [ON_DISK, OVER_SSH])
@pytest.mark.parametrize("encryption", ["none", "native", "luks"])
def test_the_job_reads_back_from_its_journal(source, encryption):
    offer = offer_of(source=source, pool={"encryption": encryption})
    journal = new_journal(restoring(*"bc", offer=offer, boots_here=True), ATTACH_ID)
    assert decode(Journal, encode(journal).decode()) == journal
    assert (journal.workflow, journal.job.restoring.source) == ("restore", source)


def test_the_backup_disk_is_found_by_its_name_or_its_pool():
    for name in ("/dev/sdz", "rpool-backup"):
        assert find_backup_disk(rescuer(), name) == ON_DISK
    with pytest.raises(BadInput, match=r"/dev/sdb is no backup disk.*/dev/sdz"):
        find_backup_disk(rescuer(), "/dev/sdb")


def test_the_last_copy_of_an_environment_makes_no_backup_of_its_own():
    expired = snapshot_name(TAG, moment_of(FIRST) - 86400)
    old = (stored(f"{parent}/old", expired) for parent in ("ROOT", "BOOT"))
    offer = offer_of(*old)
    assert offer.catalog.backups == [FIRST, SECOND]
    assert [*codes(restoring("b", offer=offer, snapshot=expired), "blocker")] == ["part-only"]


def test_a_backup_restores_under_its_own_names_after_its_datasets_were_set_aside():
    catalog, aside = offer_of().catalog, "_old-20310101-120000"
    pool, before = catalog.pools["rpool"], paths(catalog, FIRST)
    for path in [path for path in pool if path.startswith(("ROOT", "home"))]:
        top, slash, rest = path.partition("/")
        copy = pool.pop(path).but(path=top + aside + slash + rest)
        pool[copy.path] = copy.but(properties=copy.properties | retirement(copy))
    assert (catalog.backups, paths(catalog, FIRST)) == ([FIRST, SECOND], before)
    assert catalog.properties(catalog.places(FIRST)["/home"])["canmount"] == "on"


def test_each_backup_restores_the_environment_that_was_the_default_then():
    others = (stored(f"{parent}/other", FIRST, SECOND) for parent in ("ROOT", "BOOT"))
    catalog, noted = offer_of(*others).catalog, "-"
    for name, root in ((FIRST, "ROOT/other"), (SECOND, "ROOT/debian"), (THIRD, "ROOT/debian")):
        noted = with_default_root(noted, moment_of(name), root)
    catalog.pools["rpool"][""].properties[BOOTS] = noted
    assert ([*map(catalog.environment, (FIRST, SECOND))], noted.count("=")) == (
        ["other", "debian"],
        2,
    )
