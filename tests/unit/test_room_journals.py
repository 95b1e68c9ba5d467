"""The journals of a conversion on a shared disk, a reclaim and a growth."""

import json

import pytest

from tests.support.machines import GIB, RUN_ID, disk, plan_for
from tests.support.one_disk import (
    POOL_GUIDS,
    SHARED_LOADERS,
    beside_windows,
    cloud_image,
    converted,
    default_layout,
    lvm_layout,
    mbr_layout,
    reclaiming,
    sharing,
    with_disk,
    with_spare_partitions,
)
from zinstall.control.runs import new_journal
from zinstall.engine.formats import decode, encode
from zinstall.model.journal import Journal
from zinstall.model.machine import Machine
from zinstall.model.system_record import SystemRecord
from zinstall.planner.room.grow import plan_grow


def after(machine, *choices, **tables):
    return converted(machine, sharing(machine, *choices, **tables))


def growth():
    machine, record = after(cloud_image())
    return plan_grow(with_disk(machine, size=150 * GIB), record)


def retirement():
    machine = default_layout()
    machine = machine.but(disks=(*machine.disks, disk("/dev/sdb")))
    return reclaiming(*converted(machine, plan_for(machine)))


PLANS = {
    "shrink": lambda: sharing(lvm_layout(), target={"has_backup": False}),
    "mbr": lambda: sharing(mbr_layout()),
    "free": lambda: sharing(beside_windows(), "free"),
    "named": lambda: sharing(with_spare_partitions(), None, (3, 4)),
    "move": lambda: reclaiming(*after(default_layout(), pool={"encryption": "native"})),
    "move under BIOS": lambda: reclaiming(*after(mbr_layout())),
    "move beside Windows": lambda: reclaiming(*after(beside_windows(), "free"), SHARED_LOADERS),
    "retire": retirement,
    "grow": growth,
}


def journal_of(name):
    journal = new_journal(PLANS[name](), RUN_ID)
    return journal if journal.workflow == "convert" else journal.but(pool_guids=POOL_GUIDS)


@pytest.mark.parametrize("name", PLANS)
def test_a_journal_and_its_record_read_back_as_they_were(name):
    journal = journal_of(name)
    record = SystemRecord(layout=journal.layout, origin=journal.origin, pool_guids=POOL_GUIDS)
    for stored in (journal, journal.public(), record):
        assert decode(type(stored), encode(stored).decode()) == stored


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("shrink", "prerequisites shrink partition pools"),
        ("mbr", "prerequisites gpt shrink partition pools"),
        ("free", "prerequisites partition pools"),
        ("grow", "grow"),
    ],
)
def test_a_journal_has_only_the_steps_that_apply(name, steps):
    names = [node.name for node in journal_of(name).nodes]
    assert names[: len(steps.split())] == steps.split()


def test_a_machine_file_keeps_what_a_shrink_is_planned_from():
    assert decode(Machine, encode(lvm_layout()).decode()) == lvm_layout()


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("free", lambda job: job.pop("room"), "how room is made"),
        ("free", lambda job: job["disks"][0].pop("is_shared"), "how room is made"),
        ("shrink", lambda job: job["room"]["shrink"].update(uuid="$(reboot)"), "uuid is not valid"),
        ("shrink", lambda job: job["room"]["shrink"]["volume"].update(name="-f"), "name is not"),
        ("shrink", lambda job: job["room"]["shrink"]["size"].update(after=0), "after is not"),
        ("move", lambda job: job.update(position=1), "which of its disks"),
        ("move", lambda job: job.update(position=None), "which of its disks"),
        ("move", lambda job: job["reclaiming"]["members"].pop("bpool"), "lacks a member"),
        ("retire", lambda job: job.update(position=0), "which of its disks"),
    ],
)
def test_a_journal_that_contradicts_itself_is_damaged(name, damage, cause):
    document = json.loads(encode(journal_of(name)))
    damage(document["layout"])
    with pytest.raises(ValueError, match=cause):
        decode(Journal, json.dumps(document))
