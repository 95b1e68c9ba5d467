"""What a backup removes from its disk, and what it never does without an answer."""

import itertools
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fakes.replication import Stored
from tests.workflows.test_backup import DISK, HOME, OTHER_ID, assert_replicated, converted
from zinstall.model.backup import (
    CHANGED,
    KEPT_CANMOUNT,
    NO_ROOM,
    TAG,
    Pair,
    Snapshot,
    StoredDataset,
)
from zinstall.model.job import History
from zinstall.planner.backup import replication, retention
from zinstall.system.runner import Result

MIB = 2**20
NOON = 1_750_248_000  # The history goes by the calendar, so no test may cross midnight.
PREFIX = "backup-0a1b2c3d-"


@pytest.fixture(autouse=True)
def ticking(monkeypatch):
    monkeypatch.setattr(time, "time", itertools.count(NOON).__next__)


def kinds(zfs, dataset=HOME):
    return [name.partition("-")[0] for name in zfs.names(dataset)]


def on_disk(zfs):
    return {(name, *s) for name, d in zfs.stored.items() if "-backup" in name for s in d.snapshots}


def snapshot_of(zfs, name, size):
    zfs.zfs_snapshot(name)
    zfs.sizes[zfs.stored[name.partition("@")[0]].snapshots[-1][1]] = size


async def test_the_disk_keeps_four_backups_and_all_that_the_system_has_lost(computer, control):
    zfs, backups = await converted(computer)
    zfs.stored |= {"rpool/doomed": Stored(), "rpool/remade": Stored()}
    await backups.back_up(DISK)
    lookalike = zfs.names(HOME)[0][:16] + "mine"
    zfs.zfs_snapshot("rpool/home@brief", f"rpool/home@{lookalike}")
    await backups.back_up(DISK)
    assert lookalike in zfs.names("rpool/home")
    last_copies = [zfs.names(f"rpool-backup/{path}") for path in ("doomed", "remade")]
    zfs.zfs_destroy(f"rpool/home@brief,{lookalike}")
    del zfs.stored["rpool/doomed"]
    zfs.stored["rpool/remade"] = Stored()
    for _ in range(5):
        assert (await backups.back_up(DISK)).outcome == "done"
    assert (zfs.names(HOME)[:2], kinds(zfs)[2:]) == (["brief", lookalike], ["backup"] * 4)
    (aside,) = [name for name in zfs.stored if "remade_old" in name]
    assert [zfs.names("rpool-backup/doomed"), zfs.names(aside)] == last_copies
    assert zfs.stored["rpool-backup/doomed"].properties[KEPT_CANMOUNT] == "noauto"
    assert "keeps rpool-backup/doomed" in str(backups.state.load().private.findings[-1])


async def test_the_history_thins_out_with_age_as_it_was_last_set(computer, control, monkeypatch):
    zfs, backups = await converted(computer)
    for day in range(0, 50, 5):
        monkeypatch.setattr(time, "time", lambda day=day: NOON + day * 86400)
        history = {} if day else {"days": 0, "weeks": 0, "months": 3}
        assert (await backups.back_up(DISK, history=history)).outcome == "done"
    assert [name[-11:-7] for name in zfs.names(HOME)] == ["0628", "0718", "0723", "0728", "0802"]


async def test_a_snapshot_whose_name_is_used_again_stays_under_another(computer, control):
    zfs, backups = await converted(computer)
    for _ in range(3):
        zfs.zfs_snapshot("rpool/home@nightly")
        assert (await backups.back_up(DISK)).outcome == "done"
        zfs.zfs_destroy("rpool/home@nightly")
    assert [kind for kind in kinds(zfs) if kind != "backup"] == [*["nightly_old"] * 2, "nightly"]


@pytest.mark.parametrize(("answer", "survives"), [("keep", True), ("discard", False)])
async def test_a_receive_rolls_no_last_copy_of_a_snapshot_back(computer, control, answer, survives):
    zfs, backups = await converted(computer)
    await backups.back_up(DISK)
    zfs.stored[HOME].snapshots.append(("sent-before-a-cut", 999, 1))
    end = await backups.back_up(DISK)
    assert (end.question.key, "sent-before-a-cut" in end.question.details[0]) == (CHANGED, True)
    assert (await backups.go_on(answer=answer)).outcome == "done"
    assert any(name == "sent-before-a-cut" for _, name, *_ in on_disk(zfs)) == survives
    assert ("sent-before-a-cut" in str(backups.state.load().private.findings)) != survives
    assert_replicated(computer, zfs)


async def test_another_disks_backups_do_not_pile_up(computer, control):
    zfs, backups = await converted(computer)
    computer.add_disk("/dev/vdd")
    for disk, run_id in [("/dev/vdd", OTHER_ID.replace("9", "8")), (DISK, OTHER_ID)] * 3:
        await backups.back_up(disk, run_id)
    assert len(zfs.names(HOME)) == 3


async def test_failed_attempts_push_no_backup_off_the_disk(computer, control):
    zfs, backups = await converted(computer)
    await backups.back_up(DISK)
    (first,) = zfs.names(HOME)
    computer.on_command = lambda argv: Result(2) if {"syncoid", "receive"} & {*argv} else None
    for _ in range(4):
        assert (await backups.back_up(DISK)).outcome == "failed"
    computer.on_command = lambda argv: None
    await backups.back_up(DISK)
    assert zfs.names(HOME)[:-1] == [first]


async def full_disk(computer, control, due):
    """Four backups of 10 MiB each, a lost snapshot of 100, and a lost dataset of 200."""
    zfs, backups = await converted(computer)
    zfs.stored |= {"rpool/doomed": Stored(), "rpool/spare": Stored()}
    snapshot_of(zfs, "rpool/home@brief", 100 * MIB)
    snapshot_of(zfs, "rpool/doomed@all", 200 * MIB)
    for _ in range(4):
        await backups.back_up(DISK)
    zfs.sizes |= {guid: 10 * MIB for _, guid, _ in zfs.stored[HOME].snapshots[1:]}
    zfs.zfs_destroy("rpool/home@brief")
    del zfs.stored["rpool/doomed"]
    snapshot_of(zfs, "rpool/home@new", due * MIB)
    zfs.room = 0
    return zfs, backups


async def test_no_more_backups_go_than_the_send_needs(computer, control):
    zfs, backups = await full_disk(computer, control, 15)
    before = zfs.names(HOME)
    assert (await backups.back_up(DISK)).outcome == "done"
    assert zfs.names(HOME)[:-1] == ["brief", *before[3:], "new"]
    assert "rpool-backup/doomed" in zfs.stored


async def test_nothing_goes_for_a_send_that_cannot_fit(computer, control):
    zfs, backups = await full_disk(computer, control, 500)
    before = on_disk(zfs)
    end = await backups.back_up(DISK)
    assert (end.question.key, [choice.key for choice in end.question.choices]) == (NO_ROOM, ["try"])
    assert "disk is full" in (await backups.go_on(answer="try")).text
    assert on_disk(zfs) >= before


@pytest.mark.parametrize(
    ("due", "offered", "left"),
    [
        (50, ["discard-snapshots", "discard-datasets"], (False, True)),
        (150, ["discard-datasets"], (True, False)),
        (250, ["discard-all"], (False, False)),
    ],
)
async def test_last_copies_make_room_only_by_consent(computer, control, due, offered, left):
    zfs, backups = await full_disk(computer, control, due)
    before = on_disk(zfs)
    end = await backups.back_up(DISK)
    assert [choice.key for choice in end.question.choices] == [*offered, "try"]
    assert (await backups.go_on()).outcome == "waiting"
    assert on_disk(zfs) == before
    assert (await backups.go_on(answer=offered[0])).outcome == "done"
    assert ("brief" in zfs.names(HOME), "rpool-backup/doomed" in zfs.stored) == left
    assert kinds(zfs).count("backup") == 4
    assert "discarded-for-room" in [f.code for f in backups.state.load().private.findings]


async def test_consent_covers_only_what_was_listed(computer, control):
    zfs, backups = await full_disk(computer, control, 150)
    await backups.back_up(DISK)
    del zfs.stored["rpool/spare"]
    end = await backups.go_on(answer="discard-datasets")
    assert "rpool-backup/spare" in "".join(end.question.details)
    assert "rpool-backup/doomed" in zfs.stored


async def test_a_disk_that_is_changed_and_full_asks_each_question_once(computer, control):
    zfs, backups = await full_disk(computer, control, 150)
    zfs.stored[HOME].snapshots.append(("made-on-the-disk", 999, 1))
    assert (await backups.back_up(DISK)).question.key == CHANGED
    assert (await backups.go_on(answer="discard")).question.key == NO_ROOM
    assert (await backups.go_on(answer="discard-datasets")).outcome == "done"


async def test_a_held_snapshot_is_not_counted_as_room(computer, control):
    zfs, backups = await full_disk(computer, control, 25)
    zfs.held.add(f"{HOME}@{zfs.names(HOME)[1]}")
    before = on_disk(zfs)
    assert (await backups.back_up(DISK)).outcome == "waiting"
    assert on_disk(zfs) == before


def backup(day, **fields):
    return Snapshot(name=f"{PREFIX}202501{day:02}-000000", guid=str(day), created=day, **fields)


def pool(*datasets):
    return {d.path: d for d in (StoredDataset(path=""), *datasets)}


@pytest.mark.parametrize(
    "days", [(1, 2, 3, 4, 5), (8, 9, 3, 1, 2)], ids=["in order", "clock set back"]
)
def test_the_last_whole_backup_outlasts_those_that_were_cut_short(days):
    copy = StoredDataset(path="home", snapshots=tuple(map(backup, days)))
    pair = Pair(pool(copy.but(snapshots=copy.snapshots[-1:])), pool(copy))
    removal = retention.expired(pair, PREFIX, backup(3).name, History(), most=1)
    first, second = (backup(day).name for day in days[:2])
    assert removal.snapshots == {"home": {first, second}}
    assert retention.ranges(copy, removal.snapshots["home"]) == [f"{first}%{second}"]
    assert retention.expired(pair, PREFIX, backup(7).name, History(), most=1).snapshots == {}


def test_what_apt_took_leaves_the_disk_once_the_system_has_pruned_it():
    names = ("apt-1-1", "apt-1-2", "apt-1-3", "apt-1-4", "apt-mine")
    taken = [Snapshot(name=n, guid=n, created=0, is_held=n == "apt-1-2") for n in names]
    copy = StoredDataset(path="root", snapshots=(*taken, backup(1)))
    clone = StoredDataset(path="left", origin="root", origin_snapshot="apt-1-3")
    pair = Pair(pool(copy.but(snapshots=(taken[3], backup(1)))), pool(copy, clone))
    assert retention.expired(pair, PREFIX, backup(1).name, History()).snapshots == {
        "root": {"apt-1-1"}
    }
    assert retention.lost_snapshots(pair).snapshots == {"root": {"apt-mine"}}


@given(st.data())
def test_discarding_lost_datasets_takes_no_other_along(data):
    replica, source = pool(), pool()
    for number in range(data.draw(st.integers(1, 7))):
        parent, origin = (data.draw(st.sampled_from(list(replica))) for _ in range(2))
        fate = data.draw(st.sampled_from(["lost", "lost", "living", "held", "made on the disk"]))
        snapshots = () if fate == "made on the disk" else (backup(1, is_held=fate == "held"),)
        path = f"{parent}/d{number}".lstrip("/")
        replica[path] = StoredDataset(path=path, origin=origin, snapshots=snapshots)
        source |= {path: replica[path]} if fate == "living" and parent in source else {}
    doomed = set(retention.lost_datasets(Pair(source, replica)).datasets)
    for path, copy in replica.items():
        is_lost = path not in source and copy.snapshots == (backup(1),)
        dependents = {
            d.path for d in replica.values() if path in (d.origin, replication.parent_of(d.path))
        }
        assert (path in doomed) == (is_lost and dependents <= doomed)


@pytest.mark.parametrize(
    ("changes", "due"),
    [
        ({}, 900),
        ({"snapshots": (backup(1, referenced=20),)}, 1800),
        ({"is_partial": True, "used_by_children": 700}, 200),
        ({"is_partial": True, "snapshots": (), "used": 700}, 300),
    ],
)
def test_the_estimate_allows_for_larger_sectors_and_for_what_has_arrived(changes, due):
    snapshots = backup(1, written=100, referenced=10), backup(2, written=900)
    original = StoredDataset(path="home", snapshots=snapshots)
    copy = original.but(**{"snapshots": snapshots[:1]} | changes)
    assert replication.bytes_to_send(Pair(pool(original), pool(copy))) == due


def test_what_sanoid_has_pruned_is_thinned_by_age_and_nothing_else_is():
    def snapshot(name, hour):
        return Snapshot(name=name, guid=name, created=NOON + hour * 3600)

    hourly = [snapshot(f"autosnap_{hour}_hourly", hour) for hour in (0, 1, 24, 25, 48, 49)]
    last = snapshot(f"{PREFIX}20250620-140000", 50)
    on_system = StoredDataset(path="home", snapshots=(hourly[4], last))
    copy = StoredDataset(path="home", snapshots=(snapshot("mine", -1), *hourly, last))
    pair, history = Pair({"home": on_system}, {"home": copy}), History(days=2, weeks=0, months=0)
    gone = retention.expired(pair, PREFIX, last.name, history).snapshots
    assert gone == {"home": {f"autosnap_{hour}_hourly" for hour in (0, 1, 24)}}


async def test_an_excluded_pool_keeps_the_backups_that_came_to_it_over_ssh(computer, control):
    zfs, backups = await converted(computer)
    zfs.add_pool("tank", "tank/own", "tank/rpool", "tank/rpool/home")
    await backups.back_up(DISK, decisions={"tank": "exclude"})
    name = zfs.names(HOME)[0]
    zfs.stored["tank/rpool"].properties[TAG] = "0a1b2c3d"
    zfs.zfs_snapshot(f"tank/own@{name}", f"tank/rpool/home@{name}")
    assert (await backups.back_up(DISK)).outcome == "done"
    assert (zfs.names("tank/own"), zfs.names("tank/rpool/home")) == ([], [name])


def test_only_the_snapshot_of_a_stream_that_was_cut_is_needed_for_it():
    first, second, third = (Snapshot(name=name, guid=name, created=0) for name in "abc")
    original = StoredDataset(path="home", snapshots=(first, second, third))
    copy = StoredDataset(path="home", snapshots=(first,), is_partial=True)
    assert [*replication.half_sent(Pair({"home": original}, {"home": copy}))] == [second]
