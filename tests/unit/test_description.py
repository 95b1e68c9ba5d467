"""What another machine is told of a system, and how a restore gets the rest back."""

import pytest

from steps.backup.description import as_properties, for_strangers, from_properties
from steps.common.moving_in import record_of, with_own_settings
from steps.common.system_record import RECORD, described_by, write_record
from tests.support.machines import ATTACH_ID, PACKAGES, debian, plan_for
from tests.unit.test_restore_planner import OVER_SSH, offer_of, restoring
from zinstall.control.runs import new_journal
from zinstall.engine.formats import encode
from zinstall.model.answers import RunOptions, Upkeep
from zinstall.model.backup import Description
from zinstall.model.origin import RescueSource
from zinstall.model.paths import STATE_FOLDER
from zinstall.planner.upkeep import ZED, with_mail_address
from zinstall.system.tree import Tree

JOURNAL = f"{STATE_FOLDER}/journal.json"
UPKEEP = Upkeep(mail="secret@example.org", scrub="weekly", snapshots=True)


@pytest.fixture
def conversion():
    plan = plan_for(debian())
    layout, origin = plan.job.layout, plan.job.origin
    disk = layout.disks[0].but(
        path="/dev/secret",
        device="/dev/disk/by-id/secret",
        description="secret",
        serial="secret",
        wwn="secret",
        signatures=("ext4:secret",),
    )
    origin = origin.but(
        copied_mounts=("/", "/srv/secret"),
        retired=("LABEL=secret",),
        run=RunOptions(keep_running=("secret.service",)),
        retired_arrays=("secret",),
        staying_names=("secret/lv",),
        uncopied=("/dev/mapper/secret",),
    )
    job = plan.job.but(layout=layout.but(disks=(disk,), upkeep=UPKEEP), origin=origin)
    guids = {"rpool": "1", "bpool": "2"}
    return new_journal(plan, ATTACH_ID).but(job=job, pool_guids=guids)


def sent(journal):
    return from_properties(as_properties(for_strangers(journal.layout, journal.origin, PACKAGES)))


def whole(journal):
    stored = Description(layout=journal.layout, origin=journal.origin, packages=PACKAGES)
    return from_properties(as_properties(stored))


def restore_from(description):
    return restoring("b", offer=offer_of(source=OVER_SSH)._replace(description=description))


def test_nothing_personal_is_sent(conversion):
    origin = conversion.origin.but(rescue=RescueSource(subvolume="secret"))
    journal = conversion.but(job=conversion.job.but(origin=origin))
    assert b"secret" in encode(whole(journal))
    assert b"secret" not in encode(sent(journal))


@pytest.mark.parametrize("kept_in", [RECORD, JOURNAL])
def test_a_restore_comes_out_as_from_a_whole_description(scratch, conversion, kept_in):
    tree = Tree(scratch)
    tree.write(kept_in, encode(described_by(conversion) if kept_in == RECORD else conversion))
    plan, expected = restore_from(sent(conversion)), restore_from(whole(conversion))
    job = with_own_settings(tree, plan.job)
    assert plan.but(job=job) == expected
    record = record_of(tree, job.layout, job.origin, conversion.pool_guids)
    assert (record.layout.upkeep, record.origin) == (UPKEEP, conversion.origin)
    write_record(tree, record)
    tree.remove(JOURNAL)
    assert with_own_settings(tree, plan.job) == job


def test_the_journal_of_an_unfinished_restore_does_not_hide_the_settings(scratch, conversion):
    tree, plan = Tree(scratch), restore_from(sent(conversion))
    write_record(tree, described_by(conversion))
    tree.write(JOURNAL, encode(new_journal(plan, ATTACH_ID)))
    assert with_own_settings(tree, plan.job).layout.upkeep == UPKEEP


def test_without_a_record_the_old_disk_is_still_known(scratch, conversion):
    tree, job = Tree(scratch), restore_from(sent(conversion)).job
    tree.write(RECORD, "{")
    assert with_own_settings(tree, job) == job
    (leftover,) = record_of(tree, job.layout, job.origin, conversion.pool_guids).leftovers
    assert {*leftover.uuids} == conversion.origin.root_uuids != set()


@pytest.mark.parametrize(
    ("written", "mail"), [(UPKEEP.mail, UPKEEP.mail), ("root", None), ("$ONE $OTHER", None)]
)
def test_a_snapshot_from_before_the_record_has_the_address_in_zed(
    scratch, conversion, written, mail
):
    tree, job = Tree(scratch), restore_from(sent(conversion)).job
    tree.write(ZED, with_mail_address("", written))
    assert with_own_settings(tree, job).layout.upkeep == UPKEEP.but(mail=mail)
