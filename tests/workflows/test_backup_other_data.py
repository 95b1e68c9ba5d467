"""Data pools and kept filesystems: each is included, excluded on record, or named as lacking."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from tests.support.fakes.replication import Stored
from tests.support.machines import debian
from tests.workflows.test_backup import DISK, KEY, converted
from zinstall.cli.backup import backup
from zinstall.cli.console.following import follow_to_the_end
from zinstall.control.health import check_health
from zinstall.model.backup import CHANGED, NO_ROOM
from zinstall.model.errors import BadInput, Refused
from zinstall.model.machine import Mount, Pool, Zfs
from zinstall.model.tables import fstab_entries
from zinstall.planner.backup.included import ORIGINAL_PLACE
from zinstall.planner.backup.other_data import other_data
from zinstall.planner.health.findings import health_findings


def copy_of(zfs, ending):
    (name,) = [n for n in zfs.stored if n.startswith("rpool-backup/") and ending(n)]
    return name


def kept_copies(zfs):
    return [name for name in zfs.stored if "/srv-data-" in name]


async def complaints(computer):
    findings = health_findings(await check_health(computer.host))
    return [(f.level, f.message) for f in findings if f.code == "backup-incomplete"]


async def ending_of_the_command(backups, as_json):
    with pytest.raises(SystemExit) as stop:
        await follow_to_the_end(backups, as_json)
    return stop.value.code


async def test_a_backup_is_incomplete_until_each_is_decided(computer, control, capsys):
    zfs, backups = await converted(computer)
    zfs.add_pool("tank")
    zfs.add_filesystem("/srv/data")
    assert (await backups.back_up(DISK)).outcome == "done"
    assert await ending_of_the_command(backups, as_json=False) == 1
    assert "The backup is incomplete: it lacks /srv/data, tank." in capsys.readouterr().out
    assert await ending_of_the_command(backups, as_json=True) == 1
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["lacking"] == ["/srv/data", "tank"]
    ((level, message),) = await complaints(computer)
    assert (level, message.endswith("lacks /srv/data, tank.")) == ("warning", True)

    await backups.back_up(DISK, decisions={"tank": "exclude", "/srv/data": "exclude"})
    await backups.back_up(DISK)
    assert backups.state.load().job.replica_of.excluded == ("/srv/data", "tank")
    assert (await ending_of_the_command(backups, False), await complaints(computer)) == (0, [])
    assert zfs.names("tank") == []
    zfs.add_pool("newer")
    assert (await complaints(computer))[0][1].endswith("lacks newer.")


@pytest.mark.parametrize("encryption", ["none", "native"])
async def test_an_included_pool_arrives_whole_and_away_from_its_places(
    computer, control, encryption
):
    zfs, backups = await converted(computer, encryption)
    await backups.back_up(DISK, passphrase=KEY)
    zfs.add_pool("tank", "tank/films")
    zfs.stored["tank/films"].properties["mountpoint"] = "/home"
    zfs.stored["tank/secret"] = Stored(is_encrypted=True)
    assert (await backups.back_up(DISK, decisions={"tank": "include"})).outcome == "done"
    for _ in range(5):
        assert (await backups.back_up(DISK)).outcome == "done"
    for original in ("tank", "tank/films", "tank/secret"):
        copy = copy_of(zfs, lambda name, original=original: name.endswith(original))
        assert (len(zfs.names(copy)), zfs.names(copy)[-1:]) == (4, zfs.marks(original))
        assert zfs.stored[copy].is_encrypted == zfs.stored[original].is_encrypted
    films = zfs.stored[copy_of(zfs, lambda name: name.endswith("films"))].properties
    assert (films.get("mountpoint"), films[ORIGINAL_PLACE]) == (None, "/home")
    assert await complaints(computer) == []
    await backups.forget("rpool-backup")
    assert (zfs.names("tank"), zfs.marks("tank")) == ([], [])


async def test_an_absent_pool_is_lacking_and_its_copy_stays(computer, control):
    zfs, backups = await converted(computer)
    zfs.add_pool("tank")
    assert (await backups.back_up(DISK, decisions={"tank": "include"})).text == ""
    copy = copy_of(zfs, lambda name: name.endswith("/tank"))
    before = zfs.names(copy)
    zfs.zpool_export("tank")
    computer.publish()
    for _ in range(5):
        assert (await backups.back_up(DISK)).outcome == "done"
    assert (await ending_of_the_command(backups, False), len(await complaints(computer))) == (1, 1)
    computer.pools["tank"].imported = True
    computer.publish()
    await backups.back_up(DISK, decisions={"tank": "exclude"})
    assert (zfs.names(copy), zfs.names("tank")) == (before, [])


async def test_an_inclusion_counts_for_health_only_once_it_is_on_the_disk(computer, control):
    zfs, backups = await converted(computer)
    await backups.back_up(DISK)
    zfs.add_pool("tank")
    zfs.room = 0
    assert (await backups.back_up(DISK, decisions={"tank": "include"})).outcome == "waiting"
    assert (backups.replicas()[0].original.included, len(await complaints(computer))) == (
        ("tank",),
        1,
    )
    zfs.zpool_export("tank")
    computer.publish()
    assert "includes tank, which is not there" in (await backups.go_on()).text


@pytest.mark.parametrize("encryption", ["none", "native"])
async def test_an_included_filesystem_is_copied_and_has_four_backups(computer, control, encryption):
    zfs, backups = await converted(computer, encryption)
    files = zfs.add_filesystem("/srv/data")
    (files / "removed").write_text("soon")
    await backups.back_up(DISK, passphrase=KEY, decisions={"/srv/data": "include"})
    (files / "removed").unlink()
    for number in range(4):
        (files / "diary").write_text(f"day {number}")
        assert (await backups.back_up(DISK, passphrase=KEY)).outcome == "done"
    (copy,) = kept_copies(zfs)
    assert {f.name: f.read_text() for f in zfs.files_of(copy).iterdir()} == {"diary": "day 3"}
    assert (len(zfs.names(copy)), zfs.stored[copy].is_encrypted) == (4, encryption == "native")
    assert not list(backups.state.folder.rglob("*.sqlite"))
    assert await complaints(computer) == []


async def test_another_filesystem_in_the_same_place_replaces_no_copy(computer, control):
    zfs, backups = await converted(computer)
    files = zfs.add_filesystem("/srv/data")
    (files / "thesis").write_text("the only copy")
    await backups.back_up(DISK, decisions={"/srv/data": "include"})
    (files / "thesis").unlink()
    computer.spares[-1]["uuid"] = "a new disk"
    await backups.back_up(DISK)
    old, new = map(zfs.files_of, kept_copies(zfs))
    assert ((old / "thesis").read_text(), list(new.iterdir())) == ("the only copy", [])


async def test_work_in_a_filesystems_copy_is_asked_about_but_a_cut_copy_is_not(computer, control):
    zfs, backups = await converted(computer)
    (file := zfs.add_filesystem("/srv/data") / "file").write_text("text")
    file.with_name("twin").hardlink_to(file)  # which takes rsync
    backups.crash_at("replicate", "inside", "rsync")
    await backups.back_up(DISK, decisions={"/srv/data": "include"})
    computer.boot_converted()
    (copy,) = kept_copies(zfs)
    zfs.stored[copy].written = 4096
    assert (await backups.go_on()).outcome == "done"
    zfs.stored[copy].written = 4096
    assert (await backups.back_up(DISK)).question.key == CHANGED


@pytest.mark.parametrize(("changed", "outcome"), [(10, "done"), (200_000, "waiting")])
async def test_only_a_filesystems_changes_need_room(computer, control, changed, outcome):
    zfs, backups = await converted(computer)
    files = zfs.add_filesystem("/srv/data")
    (files / "bulk").write_bytes(b"x" * 500_000)
    await backups.back_up(DISK, decisions={"/srv/data": "include"})
    (files / "new").write_bytes(b"x" * changed)
    zfs.room = 100_000
    end = await backups.back_up(DISK)
    assert (end.outcome, end.question and end.question.key) in [(outcome, None), (outcome, NO_ROOM)]


async def test_an_encrypted_filesystem_does_not_land_in_the_clear(computer, control):
    zfs, backups = await converted(computer)
    zfs.add_filesystem("/srv/data", children=[{"name": "/dev/mapper/data", "type": "crypt"}])
    computer.other_mounts = ["4 1 253:7 / /srv/data rw - ext4 /dev/mapper/data rw"]
    computer.publish()
    with pytest.raises(Refused, match="/srv/data is encrypted, and its copy"):
        await backups.back_up(DISK, decisions={"/srv/data": "include"})
    assert computer.count("--zap-all", DISK) == 0


async def test_a_name_that_means_nothing_is_bad_input(computer, control):
    zfs, backups = await converted(computer)
    zfs.add_pool("tank")
    with pytest.raises(BadInput, match=r"tnak is no data pool.*: tank"):
        await backups.back_up(DISK, decisions={"tnak": "exclude"})


def test_the_command_takes_the_choices_and_lists_them(computer, control, monkeypatch):
    zfs, backups = asyncio.run(converted(computer))
    monkeypatch.setattr("zinstall.cli.backup.BackupControl", lambda: backups)
    zfs.add_pool("tank")
    zfs.add_filesystem("/srv/data")

    def run(*words):
        return CliRunner().invoke(backup, words)

    assert "need a DISK" in str(run("--include", "tank").exception)
    assert "cannot be both" in str(run(DISK, "--include", "/a/", "--exclude", "/a").exception)
    first = run(DISK, "--erase", DISK, "--include", "tank")
    assert (first.exit_code, "it lacks /srv/data." in first.output) == (1, True)
    assert "incomplete without /srv/data" in run().output
    assert run(DISK, "--exclude", "/srv/data/").exit_code == 0
    (disk,) = json.loads(run("--json").output)["backups"]
    assert (disk["included"], disk["excluded"], disk["lacking"]) == (["tank"], ["/srv/data"], [])


def test_what_counts_as_other_data():
    def mount(target, source, filesystem="ext4", **fields):
        return Mount(target=target, source=source, filesystem=filesystem, **fields)

    def subvolume(name):
        return mount(
            f"/{name}", "/dev/sde", "btrfs", subtree=f"/@{name}", options=(f"subvol=/@{name}",)
        )

    fstab = """
        /dev/sdc2 /mnt/games ntfs-3g defaults
        UUID=1 /unplugged xfs nofail
        UUID=2 /media/stick vfat noauto
        UUID=3 none swap sw
        server:/share /net nfs defaults
    """
    machine = debian().but(
        mounts=(
            mount("/", "rpool/ROOT/debian", "zfs"),
            mount("/boot/efi", "/dev/sda2", "vfat"),
            mount("/var/www", "/dev/sdb1", subtree="/www"),
            mount("/home", "/dev/sdb1"),
            mount("/mnt/games", "/dev/sdc2", "fuseblk"),
            mount("/mnt/by-hand", "/dev/sdd1"),
            mount("/snap/core", "/dev/loop0", "squashfs"),
            mount("/srv/in-a-volume", "/dev/zd0"),
            mount("/tank", "tank", "zfs"),
            mount("/top", "rpool", "zfs"),
            *map(subvolume, ("photos", "music")),
        ),
        fstab=fstab_entries(fstab),
        zfs=Zfs(
            imported=(Pool(name="rpool", guid="1"), Pool(name="tank", guid="2")),
            cached=(Pool(name="tank", guid="2"), Pool(name="offline", guid="3")),
        ),
    )
    found = {name: data.is_present for name, data in other_data(machine, (), "rpool").items()}
    assert found == {
        **dict.fromkeys(("/home", "/mnt/games", "/music", "/photos", "/top", "tank"), True),
        **dict.fromkeys(("/unplugged", "offline"), False),
    }
