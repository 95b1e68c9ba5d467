"""Backups, with the real nodes on the pretend computer."""

import time

import pytest
from pydantic import SecretStr

from steps.backup.nodes import NODES
from tests.support.fakes.control import FakeBackupControl
from tests.support.fakes.conversions import converted_once
from tests.support.fakes.replication import Replicating, Stored
from tests.workflows.test_conversion import SECRET
from zinstall.control.backups import control_in_charge
from zinstall.model.backup import CHANGED, KEPT, KEPT_CANMOUNT
from zinstall.model.errors import BadInput, Refused
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.system.runner import Result

DISK, HOME = "/dev/vdc", "rpool-backup/home"
OTHER_ID = "99999999-2222-4333-8444-555555555555"
KEY = SecretStr(SECRET)


async def converted(computer, encryption="none"):
    packages = ["cryptsetup", "cryptsetup-initramfs", "keyutils"]
    pool = {"encryption": encryption}
    computer.become(await converted_once(packages, passphrase=SECRET, pool=pool))
    computer.boot_converted()
    computer.add_disk(DISK)
    return Replicating(computer), FakeBackupControl(computer)


def assert_replicated(computer, zfs, name="backup"):
    originals = [d for d in zfs.stored if d.startswith(("rpool/", "bpool/"))]
    assert len(originals) > 4
    for original in originals:
        copy = original.replace("/", f"-{name}/", 1)
        own = [s for s in zfs.stored[copy].snapshots if s[0].startswith("backup-")][-1]
        assert own in zfs.stored[original].bookmarks
        assert zfs.stored[copy].properties["canmount"] == "noauto"
    assert [n for n, pool in computer.pools.items() if pool.imported] == ["rpool", "bpool"]


@pytest.mark.parametrize("encryption", ["none", "native", "luks"])
async def test_the_second_backup_sends_only_what_is_new(computer, control, encryption):
    zfs, backups = await converted(computer, encryption)
    assert (await backups.back_up(DISK, passphrase=KEY)).outcome == "done"
    first = list(zfs.sent)
    again = await backups.back_up(DISK, passphrase=KEY if encryption == "luks" else None)
    assert again.outcome == "done"
    assert_replicated(computer, zfs)
    assert len(zfs.sent) == len({*zfs.sent}) == 2 * len(first)
    assert computer.count("--zap-all", DISK) == 1
    assert (len(zfs.marks("rpool/home")), len(zfs.names(HOME))) == (1, 2)
    assert time.time() - backups.replicas()[0].last_backup < 60
    assert "recover repair" in computer.on_efi("zinstall/RECOVERY.txt", DISK).read_text()
    assert not computer.on_efi("EFI", DISK).exists()
    assert (await control.status()).journal.workflow == "convert"
    assert SECRET not in "".join(path.read_text() for path in backups.state.folder.iterdir())


@pytest.mark.parametrize("encryption", ["native", "luks"])
async def test_another_passphrase_erases_nothing(computer, control, encryption):
    _, backups = await converted(computer, encryption)
    end = await backups.back_up(DISK, passphrase=SecretStr("not the same"))
    assert (end.outcome, end.question.key) == ("refused", "passphrase")
    assert computer.count("--zap-all", DISK) == 0


INSIDE = {"partition": "mkfs.vfat", "pools": "bpool-backup", "snapshot": "snapshot"}
INSIDE |= {"replicate": HOME, "verify": "sync", "prune": "-Hpr", "export": "export"}
USUAL = [node.name for node in NODES if node.name not in ("destination", "rekey")]


@pytest.mark.parametrize(
    ("node", "moment"),
    [*((node, "inside") for node in INSIDE), *((node, "after") for node in USUAL)],
)
async def test_a_power_cut_anywhere_is_resumed(computer, control, node, moment):
    zfs, backups = await converted(computer)
    backups.crash_at(node, moment, INSIDE.get(node))
    assert (await backups.back_up(DISK)).outcome == "interrupted"
    computer.boot_converted()
    assert (await control_in_charge(control)).state == backups.state
    assert (await backups.go_on()).outcome == "done"
    assert_replicated(computer, zfs)
    assert computer.count("create", "rpool-backup") == 1
    assert len(zfs.sent) == len({*zfs.sent})
    assert await control_in_charge(control) is control


async def test_work_on_the_replica_is_discarded_only_when_told_to(computer, control):
    zfs, backups = await converted(computer)
    await backups.back_up(DISK)
    zfs.stored[HOME].written = 4096
    end = await backups.back_up(DISK)
    assert (end.question.key, end.question.details) == (
        CHANGED,
        (f"{HOME}: 4.0 KiB written on the disk",),
    )
    zfs.stored[HOME].written = 8192
    assert (await backups.go_on(answer="discard")).outcome == "waiting"
    assert zfs.stored[HOME].written
    assert (await backups.go_on(answer="discard")).outcome == "done"
    assert not zfs.stored[HOME].written


async def test_a_replica_that_has_booted_is_never_rolled_back(computer, control):
    zfs, backups = await converted(computer)
    await backups.back_up(DISK)
    zfs.stored["rpool-backup"].properties[BOOTED_PROPERTY] = "yes"
    sent = len(zfs.sent)
    assert (await backups.back_up(DISK)).outcome == "refused"
    with pytest.raises(Refused, match="holds finished backups"):
        await backups.abort(print, wipe=True, even_if_booted=True)
    assert len(zfs.sent) == sent
    with pytest.raises(BadInput, match="Known are: rpool-backup"):
        await backups.forget("rpool")
    await backups.forget("rpool-backup")
    assert (backups.replicas(), zfs.names("rpool/home"), zfs.marks("rpool/home")) == ((), [], [])
    assert (await backups.status()).state == "aborted"
    with pytest.raises(Refused, match="--erase-other-systems"):
        await backups.back_up(DISK, OTHER_ID)


async def test_a_known_disk_is_never_partitioned_again(computer, control):
    _, backups = await converted(computer)
    await backups.back_up(DISK)
    computer.spares[0]["children"][1].update(fstype=None, uuid=None)
    await backups.back_up(DISK)
    assert computer.count("mkfs.vfat") == 1
    assert computer.count("create", "rpool-backup") == 1


async def test_a_dataset_that_was_made_anew_costs_no_earlier_backup(computer, control):
    zfs, backups = await converted(computer)
    await backups.back_up(DISK)
    earlier = zfs.names(HOME)
    zfs.stored["rpool/home"] = Stored()
    assert (await backups.back_up(DISK)).outcome == "done"
    (aside,) = [
        name for name in zfs.stored if name.startswith(f"{HOME}_old") and name.count("/") == 1
    ]
    assert (zfs.names(aside), zfs.stored[aside].properties[KEPT_CANMOUNT]) == (earlier, "noauto")
    assert_replicated(computer, zfs)


async def test_two_disks_take_turns(computer, control):
    zfs, backups = await converted(computer)
    computer.add_disk("/dev/vdd")
    for disk, run_id in [(DISK, OTHER_ID), ("/dev/vdd", OTHER_ID.replace("9", "8"))] * 2:
        assert (await backups.back_up(disk, run_id)).outcome == "done"
    assert [replica.name for replica in backups.replicas()] == ["rpool-backup", "rpool-backup2"]
    assert len(zfs.marks("rpool/home")) == 2
    assert_replicated(computer, zfs, "backup2")


@pytest.mark.parametrize(
    ("program", "result", "words"),
    [
        ("receive", Result(0), "lacks the snapshot"),
        ("receive", Result(1, err="out of space"), "disk is full"),
        ("receive", Result(1, err="cannot receive: I/O error"), "I/O error"),
        ("syncoid", Result(0), "lacks the snapshot"),
        ("syncoid", Result(2, err="out of space"), "disk is full"),
        ("syncoid", Result(2, out="cannot receive: I/O error", err="CRITICAL ERROR"), "I/O error"),
    ],
)
async def test_a_send_that_does_not_arrive_is_no_backup(computer, control, program, result, words):
    zfs, backups = await converted(computer)
    await backups.back_up(DISK)
    before = backups.replicas()[0].summary
    if program == "syncoid":
        zfs.zfs_snapshot("rpool/home@between")
    computer.on_command = lambda argv: result if program in argv and HOME in argv else None
    end = await backups.back_up(DISK)
    assert (end.outcome, words in end.text) == ("failed", True)
    assert backups.replicas()[0].summary == before
    assert not computer.pools["rpool-backup"].imported


async def test_an_unfinished_backup_does_not_hold_up_an_attachment(computer, control):
    _, backups = await converted(computer)
    backups.crash_at("replicate", "inside", HOME)
    await backups.back_up(DISK, OTHER_ID)
    computer.boot_converted()
    computer.add_disk("/dev/vdd")
    assert (await control.attach("/dev/vdd", until="partition")).outcome == "paused"
    assert [replica.name for replica in backups.replicas()] == ["rpool-backup"]


async def test_limits_wait_and_their_counts_are_left_alone(computer, control):
    zfs, backups = await converted(computer)
    own = zfs.stored["rpool/home"].properties
    own |= {"snapshot_limit": "9", "snapshot_count": "2", "filesystem_count": "1"}
    own |= {"context": "none", "zoned": "on"}
    assert (await backups.back_up(DISK)).outcome == "done"
    del own["context"]
    zfs.stored[HOME].properties |= {"snapshot_limit": "5", "snapshot_count": "1"}
    assert (await backups.back_up(DISK)).outcome == "done"
    assert zfs.stored[HOME].properties == {
        "canmount": "noauto",
        KEPT_CANMOUNT: "on",
        f"{KEPT}snapshot_limit": "9",
        f"{KEPT}zoned": "on",
        "snapshot_count": "1",
    }


@pytest.mark.parametrize("earlier", [[], ["one", "two"]])
async def test_a_plain_dataset_in_an_encrypted_pool_arrives_whole(computer, control, earlier):
    zfs, backups = await converted(computer, "native")
    zfs.stored["rpool/plain"] = Stored()
    zfs.zfs_snapshot(*(f"rpool/plain@{name}" for name in earlier))
    assert (await backups.back_up(DISK, passphrase=KEY)).outcome == "done"
    assert zfs.names("rpool-backup/plain")[:-1] == earlier
    assert (await backups.back_up(DISK)).outcome == "done"
    assert_replicated(computer, zfs)


async def test_a_plain_dataset_that_does_not_arrive_is_a_failure(computer, control):
    zfs, backups = await converted(computer, "native")
    zfs.stored["rpool/plain"] = Stored()
    broken = Result(2, err="Input/output error")
    computer.on_command = lambda argv: (
        broken if argv[0] == "syncoid" and "rpool/plain" in argv else None
    )
    end = await backups.back_up(DISK, passphrase=KEY)
    assert (end.outcome, "Input/output error" in end.text) == ("failed", True)


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        ("One or more devices are configured to use a non-native block size.", "done"),
        ("One or more devices has experienced an unrecoverable error.", "failed"),
        ("Something that no release has said yet, however healthy.", "failed"),
    ],
)
async def test_only_a_fault_of_the_disk_fails_the_backup(computer, control, status, outcome):
    zfs, backups = await converted(computer)
    zfs.statuses["rpool-backup"] = status
    end = await backups.back_up(DISK)
    assert (end.outcome, bool(backups.replicas()[0].last_backup)) == (outcome, outcome == "done")
