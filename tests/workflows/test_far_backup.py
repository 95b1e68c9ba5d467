"""Backups over SSH, to an unprivileged user of a pretend machine."""

import copy
import os
import re

import pytest

from steps.backup.description import for_strangers, from_properties
from tests.support.fakes.far import ADDRESS, DATASET, Far
from tests.workflows.test_backup import OTHER_ID, converted
from tests.workflows.test_backup_retention import ticking
from zinstall.model.backup import KEPT, NO_ROOM, TAG
from zinstall.model.errors import Refused
from zinstall.model.event import Request
from zinstall.planner.backup.properties import INERT

__all__ = ["ticking"]
TOP, HOME = f"{DATASET}/rpool", f"{DATASET}/rpool/home"
CHANGES_NOTHING = re.compile(r"id|zfs (list|get|allow) .*|zpool (get|status|sync|wait) .*")


@pytest.fixture
def reach(computer, control, monkeypatch):
    monkeypatch.setattr(os, "chown", lambda *_: None)

    async def reach(encryption="none"):
        zfs, backups = await converted(computer, encryption)
        return zfs, Far(zfs), backups

    return reach


def changes(far):
    return [words for words in far.commands if not CHANGES_NOTHING.fullmatch(" ".join(words))]


def assert_arrived(zfs, far):
    originals = [name for name in zfs.stored if name.startswith(("rpool/", "bpool/"))]
    assert len(originals) > 4
    for name in originals:
        original, arrived = zfs.stored[name], far.stored[f"{DATASET}/{name}"]
        assert arrived.snapshots[-1:] == original.bookmarks != []
        assert arrived.is_encrypted == original.is_encrypted
    assert len(far.sent) == len({*far.sent})


@pytest.mark.parametrize("encryption", ["none", "native"])
async def test_it_arrives_whole_and_inert_and_touches_nothing_else(computer, reach, encryption):
    zfs, far, backups = await reach(encryption)
    zfs.stored["rpool/home"].properties |= {"mountpoint": "/etc", "sharenfs": "on"}
    others = copy.deepcopy(far.stored)
    for _ in range(6):
        end = await backups.back_up_over_ssh(ADDRESS)
        assert end.outcome == "done", end.text
    assert_arrived(zfs, far)
    assert (len(far.names(HOME)), zfs.names("rpool/home")) == (4, [])
    assert {words[1] for words in changes(far)} == {"create", "set", "receive", "destroy"}
    for words in changes(far):
        named = [word for word in words if word.startswith("vault")]
        assert named == [words[-1]]
        assert re.fullmatch(f"{DATASET}/[rb]pool(/.*)?", words[-1])
    assert {name: far.stored[name] for name in others} == others
    assert INERT.items() <= far.stored[TOP].properties.items()
    own = far.stored[HOME].properties
    assert {k: v for k, v in own.items() if not k.startswith(KEPT)} == {"canmount": "noauto"}
    assert own[f"{KEPT}mountpoint"] == "/etc"
    system = await backups.existing_system()
    told = from_properties(far.stored[TOP].properties)
    assert told == for_strangers(system.layout, system.origin, told.packages)
    assert (computer.count("wipefs"), computer.count("load-key"), far.is_connected) == (0, 0, False)


async def test_a_system_in_luks_leaves_only_by_consent_which_is_remembered(reach):
    zfs, far, backups = await reach("luks")
    with pytest.raises(Refused, match="--allow-unencrypted"):
        await backups.back_up_over_ssh(ADDRESS)
    assert (changes(far), backups.replicas()) == ([], ())
    assert (await backups.back_up_over_ssh(ADDRESS, may_be_clear=True)).outcome == "done"
    assert (await backups.back_up_over_ssh(ADDRESS)).outcome == "done"
    assert_arrived(zfs, far)


@pytest.mark.parametrize("properties", [{}, {TAG: "0badcafe"}])
async def test_another_systems_backups_are_left_alone(reach, properties):
    _, far, backups = await reach()
    planned = await backups.plan_over_ssh(ADDRESS, OTHER_ID)
    far.add_backups_of_another(**properties)
    with pytest.raises(Refused, match="not this system's"):
        await backups.back_up_over_ssh(ADDRESS)
    await backups.begin(planned, OTHER_ID, Request())
    end = await backups.ending()
    assert (end.outcome, "not this system's" in end.text) == ("refused", True)
    assert (changes(far), backups.replicas()) == ([], ())


async def test_what_is_lacking_there_comes_with_the_line_that_mends_it(reach):
    _, far, backups = await reach()
    far.allowed = "create,mount"
    with pytest.raises(Refused, match=rf"zfs allow -u keeper \S*receive\S* '{DATASET}'"):
        await backups.back_up_over_ssh(ADDRESS)
    del far.stored[DATASET]
    with pytest.raises(Refused, match=f"zfs create .* '{DATASET}'"):
        await backups.back_up_over_ssh(ADDRESS)
    assert changes(far) == []


@pytest.mark.parametrize("earlier", [0, 1])
async def test_a_lost_connection_is_named_and_the_stream_is_taken_up(computer, reach, earlier):
    zfs, far, backups = await reach("native")
    zfs.zfs_snapshot("rpool/home@install")
    for _ in range(earlier):
        await backups.back_up_over_ssh(ADDRESS)
    before, far.cuts_at = [replica.last_backup for replica in backups.replicas()], HOME
    end = await backups.back_up_over_ssh(ADDRESS)
    assert (end.outcome, "connection to nas.invalid was lost" in end.text) == ("failed", True)
    assert [replica.last_backup for replica in backups.replicas()] == (before or [None])
    assert "does not answer" in (await backups.go_on()).text
    far.complaint = ""
    assert (await backups.go_on()).outcome == "done"
    assert_arrived(zfs, far)
    assert sum(words[:3] == ("zfs", "send", "-t") for words in computer.history) == earlier


async def test_half_a_stream_whose_snapshot_is_gone_is_dropped(reach):
    zfs, far, backups = await reach()
    await backups.back_up_over_ssh(ADDRESS)
    zfs.zfs_snapshot("rpool/home@brief")
    before, far.cuts_at = far.names(HOME), HOME
    await backups.back_up_over_ssh(ADDRESS)
    zfs.zfs_destroy("rpool/home@brief")
    far.complaint = ""
    assert (await backups.go_on()).outcome == "done"
    assert_arrived(zfs, far)
    assert (("zfs", "receive", "-A", HOME) in far.commands, far.names(HOME)[:1]) == (True, before)


async def test_a_full_destination_says_so_and_loses_nothing(reach):
    _, far, backups = await reach()
    await backups.back_up_over_ssh(ADDRESS)
    before, far.room = far.names(HOME), 0
    assert (await backups.back_up_over_ssh(ADDRESS)).question.key == NO_ROOM
    assert f"{ADDRESS} is full" in (await backups.go_on(answer="try")).text
    assert far.names(HOME) == before


async def test_a_limit_on_the_rate_is_remembered_and_covers_both_kinds_of_stream(computer, reach):
    zfs, far, backups = await reach()
    await backups.back_up_over_ssh(ADDRESS, rate=2048)
    await backups.back_up_over_ssh(ADDRESS)
    assert_arrived(zfs, far)
    limited = computer.count("--source-bwlimit=2k"), computer.count("mbuffer", "2k")
    assert limited == (len(far.sent) // 2,) * 2
