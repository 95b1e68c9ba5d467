"""Life after the conversion: upkeep, benchmarks, backups, a failing disk, and a restore."""

import dataclasses
import re
import time

import pytest

from tests.lab.flavours import KEPT_OLD, KEPT_UEFI
from tests.vm import checks
from tests.vm.converted import AT, PASSPHRASE, repair

pytestmark = pytest.mark.vm
ODD_DATASETS = """
    zfs create -o quota=50M -o org.example:note='two words' -o mountpoint=/srv/vault rpool/vault
    echo first >/srv/vault/file; zfs snapshot rpool/vault@base
    zfs clone -o mountpoint=/srv/copy rpool/vault@base rpool/a-clone
    zfs create -o encryption=off -o mountpoint=/srv/plain rpool/plain; echo open >/srv/plain/file
    zfs create -V 8M rpool/volume
    zfs create -o mountpoint=/mnt/doomed rpool/doomed
    zfs create -o mountpoint=/mnt/remade rpool/remade
    zfs create -o mountpoint=/mnt/private -o syncoid:sync=false rpool/private
"""
CHANGES = """
    echo 'after the first backup' >/home/owner/change; head -c 40M /dev/urandom >/home/owner/bulk
    zfs destroy -r rpool/doomed; zfs destroy -r rpool/remade
    zfs create -o mountpoint=/mnt/remade rpool/remade; echo anew >/mnt/remade/file
    zfs set recordsize=16K rpool/vault; zpool sync
"""


def convert(bench, guest, *disks, beside=(), **tables):
    secret = f"--passphrase-file {checks.write_secret(guest, 'secret', PASSPHRASE)}"
    line = checks.write_answers(guest, *(disk.by_id for disk in disks), **tables)
    guest.run(f"{line} --install-missing {secret}")
    guest.power_off()
    return boot(bench, *disks, *beside), secret


def boot(bench, *disks, **options):
    guest = bench.boot(*disks, passphrase=PASSPHRASE, **options)
    checks.assert_running(guest)
    return guest


def assert_only_own_pools(guest):
    assert guest.output("zpool list -Ho name").split() == ["bpool", "rpool"]
    assert "-backup" not in guest.output("findmnt")


def assert_upkeep(guest, scrub, pools=("rpool", "bpool")):
    timers = " ".join(f"zfs-scrub-{scrub}@{pool}.timer" for pool in pools)
    states = guest.output(f"systemctl is-active {timers} sanoid.timer zfs-zed")
    assert states.split() == ["active"] * 4
    cron = guest.output(f"zfs get -Ho value org.debian:periodic-scrub {' '.join(pools)}")
    assert cron.split() == ["disable"] * 2
    guest.run("systemctl start sanoid.service")
    names = guest.output("zfs list -Ht snapshot -o name").split()
    taken = {name.partition("@")[0] for name in names if "@autosnap_" in name}
    assert {f"{pools[0]}/{path}" for path in ("ROOT/debian", "home", "var/log")} <= taken
    assert not [n for n in taken if n.startswith(pools[1]) or n.endswith(("/cache", "/tmp"))]


def assert_compared(guest):
    report = guest.run("zinstall bench --quick --json 2>/dev/null").json()
    assert [run["filesystem"] for run in report["runs"]] == ["ext4", "zfs"]
    figures = [figure for run in report["runs"] for figure in run["figures"]]
    assert len(figures) == 12
    assert all(figure["read"] > 0 < figure["write"] for figure in figures)
    assert "ZFS's cache" in guest.output("zinstall bench --show")
    assert guest.output("find /var/tmp -name 'zinstall-scratch-*'") == ""


def back_up_through_a_power_cut(bench, guest, disks, backup):
    guest.run(CHANGES)
    guest.slow_down(disks[-1], bps_wr=2_000_000)
    checks.run_until_event(
        guest, backup, kind="command", text=lambda text: re.fullmatch("zfs receive .*/home", text)
    )
    time.sleep(20)
    guest.cut_power()
    guest = boot(bench, *disks)
    assert_only_own_pools(guest)
    status = guest.run("zinstall status --json").json()
    assert (status["workflow"], status["state"]) == ("backup", "interrupted")
    guest.run("zinstall resume")
    tokens = guest.output("zinstall log --backup --full | grep -cE ' [0-9]+-[0-9a-f]+-.*-789c'")
    assert int(tokens) > 0, "the cut was to leave a receive half done"
    return guest


def change_the_replica(guest, backup, secret):
    guest.run("zpool import -o cachefile=none rpool-backup; zfs mount -a; udevadm settle")
    assert "-backup" not in guest.output("findmnt; ls /dev/zvol")
    guest.run(f"""
        zpool export rpool-backup
        zinstall recover mount rpool-backup --at {AT} --write {secret}
        test -e {AT}/home/owner/change; test ! -e {AT}/mnt/doomed/file
        echo scribble >{AT}/home/owner/scribble; zinstall recover release
    """)
    assert "rpool-backup/home: " in guest.run(backup, expect=4).output
    guest.run("zinstall resume --answer discard")


def corrupt_a_mirror_member(guest, disk):
    guest.run("zinstall health")
    guest.run(f"""
        dd if=/dev/urandom of={disk.by_id}-part5 bs=1M seek=8 count=200 oflag=direct
        zpool scrub -w rpool
    """)
    report = guest.run("zinstall health --json", expect=1).json()
    (complaint,) = [f["message"] for f in report["findings"] if f["code"] == "device-errors"]
    assert f"serial {disk.serial}," in complaint
    assert "checksum errors" in complaint
    assert "last backup within the last hour" in guest.run("zinstall health", expect=1).output


def restore(bench, vault, secret):
    guest = bench.rescue(vault)
    assert "rpool-backup" in guest.output(f"zinstall recover list {secret}")
    guest.run(f"zinstall recover mount rpool-backup --at {AT} --write {secret}")
    assert repair(guest) == {"backup"}
    guest.run("zinstall recover release")
    guest.power_off()
    guest = boot(bench, vault, fresh_firmware=True)
    swap = [checks.ENCRYPTED_SWAP] if bench.flavour.uefi else []
    checks.assert_new_system(guest, "rpool-backup", "bpool-backup", swap)
    return guest


def manifest(guest):
    return checks.manifest(guest, "/home /srv /opt")


def test_backup_of_an_encrypted_mirror(make_bench):
    bench = make_bench(KEPT_UEFI)
    mirror = bench.new, bench.blank_disk("NEW2", "8G")
    vault = bench.blank_disk("VAULT", "7G")
    guest = bench.boot_source(bench.old, *mirror)
    guest.run("zinstall bench --quick --install-missing")
    guest, secret = convert(
        bench,
        guest,
        *mirror,
        target={"topology": "mirror"},
        pool={"encryption": "native", "compression": "lz4"},
        swap={"kind": "partition", "size": "128M"},
        upkeep={"scrub": "weekly", "snapshots": True, "mail": "owner@example.org"},
    )
    assert_upkeep(guest, "weekly")
    assert guest.output(". /etc/zfs/zed.d/zed.rc; echo $ZED_EMAIL_ADDR") == "owner@example.org"
    assert_compared(guest)
    guest.run(ODD_DATASETS)
    guest.power_off()

    guest = boot(bench, *mirror, vault)
    backup = f"zinstall backup {vault.by_id}"
    assert "--erase" in guest.run(f"{backup} {secret}", expect=2).output
    wrong = checks.write_secret(guest, "wrong", "not the passphrase")
    guest.run(f"{backup} --erase {vault.by_id} --passphrase-file {wrong}", expect=2)
    assert guest.output(f"wipefs {vault.by_id}") == ""
    assert "leaves out rpool/private" in guest.output(f"{backup} --erase {vault.by_id} {secret}")
    assert_only_own_pools(guest)
    guest = back_up_through_a_power_cut(bench, guest, (*mirror, vault), backup)
    change_the_replica(guest, backup, secret)
    marks = guest.output("zfs list -H -d1 -t snapshot,bookmark -o name rpool/home | grep .backup-")
    assert len(marks.split()) == 1
    expected = manifest(guest)
    corrupt_a_mirror_member(guest, mirror[1])
    guest.power_off()
    assert b"after the first backup" not in vault.path.read_bytes()

    guest = restore(bench, dataclasses.replace(vault, bus="nvme"), secret)
    assert manifest(guest) == expected
    assert guest.output("cat /home/owner/change /mnt/remade/file").split("\n") == [
        "after the first backup",
        "anew",
    ]
    settings = guest.output(
        "zfs get -Ho value quota,recordsize,org.example:note rpool-backup/vault"
    )
    assert settings.split("\n") == ["50M", "16K", "two words"]
    assert (
        guest.output("zfs get -Ho value origin rpool-backup/a-clone") == "rpool-backup/vault@base"
    )
    holders = guest.output("zfs list -Hro encryptionroot rpool-backup")
    assert set(holders.split()) == {"rpool-backup", "-"}
    guest.run("test -b /dev/zvol/rpool-backup/volume; ! mountpoint /mnt/doomed")
    assert "pass the audit" in guest.output("zinstall health")
    assert_upkeep(guest, "weekly", ("rpool-backup", "bpool-backup"))


def test_backup_of_debian_12_in_luks(make_bench):
    bench = make_bench(KEPT_OLD)
    vault, spare = bench.blank_disk("VAULT", "8G"), bench.blank_disk("SPARE", "8G")
    guest, secret = convert(
        bench,
        bench.boot_source(bench.old, bench.new),
        bench.new,
        pool={"encryption": "luks", "compression": "lz4"},
    )
    guest.power_off()
    guest = boot(bench, bench.new, vault)
    backup = f"zinstall backup {vault.by_id} --erase {vault.by_id} {secret}"
    assert "sanoid" in guest.run(backup, expect=3).output
    guest.run(f"{backup} --install-missing; echo changed >/home/owner/change")
    assert "Erasing" not in guest.output(backup)
    assert guest.output(f"lsblk -nro FSTYPE {vault.by_id}-part4") == "crypto_LUKS"
    expected = manifest(guest)
    guest.power_off()

    guest = restore(bench, vault, secret)
    assert manifest(guest) == expected
    guest.power_off()

    # With the dead disk back, each system keeps to its own pools.
    guest = boot(bench, vault, bench.new, spare)
    checks.assert_new_system(guest, "rpool-backup", "bpool-backup")
    guest.run(f"zinstall attach --dry-run {spare.by_id}; zinstall backup --dry-run {spare.by_id}")
    guest.power_off()
    guest = boot(bench, bench.new, vault)
    assert_only_own_pools(guest)
    assert "made to boot" in guest.run(backup, expect=3).output
    guest.run("zinstall backup --forget rpool-backup")
    assert "backup-" not in guest.output("zfs list -t snapshot,bookmark")
