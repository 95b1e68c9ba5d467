"""When backups are made, which are kept, and what they carry of their system."""

import random
import time
from datetime import UTC, datetime

import pytest

from steps.backup.description import as_properties, from_properties
from tests.unit.test_restore_planner import TAG, described
from zinstall.model.backup import DESCRIPTION, KEPT, StoredDataset
from zinstall.model.errors import Refused
from zinstall.model.job import History
from zinstall.planner.backup.properties import INERT, original_properties, replica_properties
from zinstall.planner.backup.replication import snapshot_name
from zinstall.planner.backup.retention import BACKUPS_KEPT, keepers
from zinstall.planner.backup.schedule import DAY, is_due, is_overdue

SETTINGS = {
    "canmount": "off",
    "mountpoint": "/srv/my files",
    "compression": "zstd",
    "quota": "1024",
    "sharenfs": "on",
    "keylocation": "prompt",
    "com.sun:auto-snapshot:daily": "false",
    "org.example:note": "a=b",
}


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def local(text):
    return int(time.mktime(datetime.fromisoformat(text).timetuple()))


@pytest.mark.parametrize("seed", range(12))
def test_pruning_after_each_backup_keeps_the_same_as_pruning_once(seed):
    chance, moment, made, kept = random.Random(seed), at("2026-11-20"), [], []
    history = History(**{unit: chance.randrange(6) for unit in History.model_fields})
    for _ in range(40):
        moment += chance.randrange(1, chance.choice([3600, DAY, 4 * DAY, 40 * DAY]))
        made.append(snapshot_name(TAG, moment))
        kept = keepers([*kept, made[-1]], history)
    assert kept == keepers(made, history)
    assert kept[-BACKUPS_KEPT:] == made[-BACKUPS_KEPT:]


def test_the_last_backup_of_each_day_week_and_month_is_kept():
    made = [snapshot_name(TAG, at("2027-01-01") + n * DAY // 2) for n in range(2 * 69)]
    assert [name[-11:-4] for name in keepers(made, History(days=3, weeks=2, months=3))] == [
        *("0131-12", "0228-12", "0307-12", "0308-12"),
        *("0309-00", "0309-12", "0310-00", "0310-12"),
    ]


def test_a_long_absence_costs_no_history():
    made = [snapshot_name(TAG, at("2027-01-01") + day * DAY) for day in (*range(6), 900)]
    assert keepers(made, History()) == made


@pytest.mark.parametrize(
    ("schedule", "last", "now", "due"),
    [
        ("hourly", "2027-01-04 10:00", "2027-01-04 10:59", False),
        ("hourly", "2027-01-04 10:59", "2027-01-04 11:00", True),
        ("hourly", "2027-01-03 10:00", "2027-01-04 10:00", True),
        ("daily", "2027-01-04 00:01", "2027-01-04 23:59", False),
        ("daily", "2027-01-04 23:59", "2027-01-05 00:01", True),
        ("daily", "2031-01-04 12:00", "2027-01-04 12:00", True),
        ("weekly", "2026-12-28 12:00", "2027-01-03 12:00", False),
        ("weekly", "2027-01-03 12:00", "2027-01-04 12:00", True),
        ("daily", None, "2027-01-04 12:00", True),
        ("off", None, "2027-01-04 12:00", False),
    ],
)
def test_a_backup_is_due_once_in_each_period_of_the_calendar(schedule, last, now, due):
    assert is_due(schedule, last and local(last), local(now)) is due


@pytest.mark.parametrize(("schedule", "days"), [("hourly", 2), ("daily", 7), ("weekly", 21)])
def test_a_backup_is_overdue_only_after_some_were_missed(schedule, days):
    last = at("2027-01-04")
    assert not is_overdue(schedule, last, last + days * DAY)
    assert is_overdue(schedule, last, last + days * DAY + 1)
    assert not is_overdue("off", last, last + 900 * DAY)


@pytest.mark.parametrize("is_far", [False, True])
@pytest.mark.parametrize(
    ("fields", "implied"),
    [
        ({"properties": SETTINGS}, {}),
        ({"inherits_key": True}, {"canmount": "on"}),
        ({"is_volume": True, "properties": {"volmode": "dev", "refreservation": "4096"}}, {}),
        ({"path": "", "properties": {"mountpoint": "/", "atime": "off"}}, {}),
    ],
)
def test_a_copy_gives_back_the_properties_of_its_original(fields, implied, is_far):
    original = StoredDataset(**{"path": "srv", **fields})
    copy = original.but(properties=replica_properties(original, is_far))
    assert original_properties(copy, is_far) == original.properties | implied


def test_what_another_machine_sets_for_itself_does_not_come_back():
    sent = replica_properties(StoredDataset(path="srv", properties=SETTINGS), is_far=True)
    assert {k: v for k, v in sent.items() if not k.startswith(KEPT)} == {"canmount": "noauto"}
    copy = StoredDataset(path="srv", properties=sent | INERT | {"readonly": "on"})
    assert original_properties(copy, is_far=True) == SETTINGS


def long_description():
    chance = random.Random(0)
    return described().but(packages={f"p{n}": chance.randbytes(20).hex() for n in range(600)})


def test_a_long_description_comes_back_from_pieces_that_each_fit_a_property():
    pieces = as_properties(long_description())
    assert len(pieces) > 2
    assert max(map(len, pieces.values())) < 8192
    assert from_properties(dict(reversed(pieces.items()))) == long_description()


def test_the_pieces_left_of_a_longer_description_do_no_harm():
    pieces = as_properties(long_description()) | as_properties(described())
    assert from_properties(pieces) == described()


@pytest.mark.parametrize(("number", "piece"), [(0, None), (1, None), (0, "AAAA"), (1, "é")])
def test_a_damaged_description_is_refused(number, piece):
    pieces = as_properties(long_description()) | {f"{DESCRIPTION}{number}": piece}
    with pytest.raises(Refused, match="description of its system cannot be read"):
        from_properties({name: value for name, value in pieces.items() if value})
