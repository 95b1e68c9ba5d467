"""Changing the passphrase of a system, and then that of its backups."""

import itertools

import pytest
from pydantic import SecretStr

from steps.backup.vault import VAULT, Vault
from tests.support.fakes.computer import Crash
from tests.support.fakes.far import ADDRESS, DATASET
from tests.support.fakes.replication import Replicating, Stored
from tests.workflows.test_attaching import NEW, boot
from tests.workflows.test_backup import DISK, HOME, KEY, OTHER_ID, converted
from tests.workflows.test_far_backup import reach
from zinstall.control.passphrase import change_passphrase, encrypted_layout
from zinstall.model.errors import BadInput, Refused
from zinstall.system.luks import as_typed

__all__ = ["boot", "reach"]
SECOND, THIRD = SecretStr("a second secret"), SecretStr("a third secret")


async def change(control, old=KEY, new=SECOND):
    return await change_passphrase(control, await encrypted_layout(control), old, new)


def slots(computer):
    return [list(volume["passphrases"]) for volume in computer.volumes.values()]


def passphrases(computer, zfs):
    """All that open anything."""
    encrypted = (name for name, dataset in zfs.stored.items() if dataset.is_encrypted)
    return {*map(zfs.passphrase_of, encrypted), *itertools.chain(*slots(computer))}


def cut_at(computer, number, *words):
    """Before that one of the commands which have any of the words."""
    seen = itertools.count()

    def on_command(argv):
        if {*words} & {*argv} and next(seen) == number:
            computer.on_command = lambda argv: None
            raise Crash

    computer.on_command = on_command


@pytest.mark.parametrize("encryption", ["native", "luks"])
async def test_each_disk_gets_the_newest_one_when_it_is_next_seen(computer, control, encryption):
    zfs, backups = await converted(computer, encryption)
    computer.add_disk("/dev/vdd")
    zfs.stored["rpool/doomed"] = Stored(is_encrypted=encryption == "native")
    await backups.back_up(DISK, passphrase=KEY)
    del zfs.stored["rpool/doomed"]
    assert [replica.name for replica in await change(control)] == ["rpool-backup"]
    await backups.back_up("/dev/vdd", OTHER_ID, passphrase=SECOND)
    await change(control, SECOND, THIRD)
    for disk in ("/dev/vdd", DISK):
        assert await backups.has_kept_passphrase()
        end = await backups.back_up(disk)
        assert end.outcome == "done", end.text
    assert passphrases(computer, zfs) == {as_typed(THIRD)}
    assert not any(replica.has_earlier_passphrase for replica in backups.replicas())
    assert [name for name in zfs.stored if VAULT in name] == []
    files = [path for path in computer.folder.rglob("*") if path.is_file()]
    assert [path for path in files if b"third secret" in path.read_bytes()] == []
    assert "third secret" not in repr(computer.history)


@pytest.mark.parametrize("encryption", ["native", "luks"])
async def test_a_wrong_or_unchanged_one_changes_nothing(computer, control, encryption):
    zfs, backups = await converted(computer, encryption)
    await backups.back_up(DISK, passphrase=KEY)
    for old, new, complaint in [(THIRD, SECOND, "not this system's"), (KEY, KEY, "the same")]:
        with pytest.raises(BadInput, match=complaint):
            await change(control, old, new)
    assert passphrases(computer, zfs) == {as_typed(KEY)}
    assert not await backups.has_kept_passphrase()


async def test_a_system_without_encryption_has_none_to_change(computer, control):
    await converted(computer)
    with pytest.raises(Refused, match="not encrypted"):
        await change(control)


async def test_a_missing_member_stops_it(computer, control, boot):
    await boot(degraded=True)
    with pytest.raises(Refused, match="would keep the old passphrase"):
        await change(control)
    assert slots(computer) == [[as_typed(KEY)]] * 2


@pytest.mark.parametrize("number", range(4))
async def test_after_a_cut_one_passphrase_opens_every_member(computer, control, boot, number):
    await boot()
    await control.attach(NEW, passphrase=KEY)
    Replicating(computer)
    cut_at(computer, number, "luksAddKey", "luksRemoveKey")
    with pytest.raises(Crash):
        await change(control)
    assert set.intersection(*map(set, slots(computer)))
    await change(control)
    assert slots(computer) == [[as_typed(SECOND)]] * 2


@pytest.mark.parametrize(("encryption", "word"), [("native", "change-key"), ("luks", "luksAddKey")])
async def test_a_change_that_was_cut_short_never_reaches_the_disk(
    computer, control, encryption, word
):
    zfs, backups = await converted(computer, encryption)
    await backups.back_up(DISK, passphrase=KEY)
    cut_at(computer, 0, word)
    with pytest.raises(Crash):
        await change(control)
    assert (await backups.back_up(DISK)).outcome == "done"
    assert passphrases(computer, zfs) == {as_typed(KEY)}


@pytest.mark.parametrize(
    ("encryption", "word"),
    [
        ("native", "change-key"),
        ("luks", "luksAddKey"),
        ("luks", "luksRemoveKey"),
        ("luks", "destroy"),
    ],
)
async def test_a_cut_in_the_disks_change_is_made_up(computer, control, encryption, word):
    zfs, backups = await converted(computer, encryption)
    await backups.back_up(DISK, passphrase=KEY)
    await change(control)
    backups.crash_at("rekey", "inside", word)
    assert (await backups.back_up(DISK)).outcome == "interrupted"
    computer.boot_converted()
    assert (await backups.go_on()).outcome == "done"
    assert passphrases(computer, zfs) == {as_typed(SECOND)}
    assert not await backups.has_kept_passphrase()


async def test_a_disk_whose_passphrase_is_lost_says_so_and_still_gets_its_backup(computer, control):
    zfs, backups = await converted(computer, "native")
    await backups.back_up(DISK, passphrase=KEY)
    await change(control)
    await Vault(computer.host, "rpool").write([as_typed(SECOND)])
    assert ((await backups.back_up(DISK)).outcome, len(zfs.names(HOME))) == ("done", 2)
    assert "earlier-passphrase" in [f.code for f in backups.state.load().private.findings]
    await change(control)
    await backups.back_up(DISK)
    assert passphrases(computer, zfs) == {as_typed(SECOND)}


async def test_forgetting_the_last_disk_drops_what_was_kept_for_it(computer, control):
    _, backups = await converted(computer, "native")
    await backups.back_up(DISK, passphrase=KEY)
    await change(control)
    await backups.forget("rpool-backup")
    assert not await backups.has_kept_passphrase()


async def test_over_ssh_the_streams_bring_it_along_and_none_is_kept(control, reach):
    _, far, backups = await reach("native")
    await backups.back_up_over_ssh(ADDRESS)
    assert [replica.name for replica in await change(control)] == [ADDRESS]
    assert not await backups.has_kept_passphrase()
    assert (await backups.back_up_over_ssh(ADDRESS)).outcome == "done"
    assert far.passphrase_of(f"{DATASET}/rpool/home") == as_typed(SECOND)
    assert not backups.replicas()[0].has_earlier_passphrase
