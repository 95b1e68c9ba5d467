"""Backups, health and scrubs on Debian 12's ZFS 2.1, with small pools and no conversion."""

import json
import shutil
from pathlib import PurePath

import pytest

from tests.lab.flavours import FILES, KEPT_OLD
from tests.lab.guest import SHARE
from zinstall.model.paths import TARGET_ROOT
from zinstall.planner.upkeep import SCRUB_DROP_IN, SCRUB_SETTINGS

pytestmark = pytest.mark.vm
TUNABLES = "/sys/module/zfs/parameters"
BACK_UP = f"PYTHONPATH=$(echo /dev/shm/zinstall-app-0/*) unshare -m python3 {SHARE}/back-up-pool.py"
ANEW = "for pool in $(zpool list -Ho name); do zpool destroy $pool; rm /dev/shm/$pool; done"
# The replica's device has larger sectors than its pool.
TWO_POOLS = f"""
    cd /dev/shm; truncate -s 256M main copy; echo 'a passphrase' >key
    locked='-O encryption=on -O keyformat=passphrase -O keylocation=file:///dev/shm/key'
    echo 9 >{TUNABLES}/vdev_file_physical_ashift
    zpool create -o ashift=12 -o cachefile=none -O canmount=off $locked main $PWD/main
    echo 14 >{TUNABLES}/vdev_file_physical_ashift
    zpool create -o ashift=12 -R {TARGET_ROOT} -O canmount=off $locked copy $PWD/copy
    zfs unload-key copy
"""
SOON_LOST = """
    zfs create main/home; head -c 8M /dev/urandom >/main/home/bulk; echo early >/main/home/file
    zfs snapshot main/home@brief; zfs snapshot main/home@nightly
    zfs create main/doomed; head -c 24M /dev/urandom >/main/doomed/bulk
    echo last >/main/doomed/file
"""
LOSSES = """
    rm /main/home/*; zfs destroy main/home@brief,nightly; zfs snapshot main/home@nightly
    zfs destroy -r main/doomed
"""
OTHER_DATA = """
    cd /dev/shm; truncate -s 128M tank; zpool create -o ashift=12 -o cachefile=none tank $PWD/tank
    echo top >/tank/file; zfs snapshot tank@base
    zfs clone -o mountpoint=/srv/twin tank@base tank/twin
    zfs create main/home; mkfs.ext4 -q {disk}; mount -m {disk} /srv/kept
    head -c 30M /dev/urandom >/srv/kept/bulk; echo first >/srv/kept/file
    mount -m --bind /srv/kept/lost+found /srv/view
"""
LIMITED = """
    zfs create -u -o snapshot_limit=50 -o filesystem_limit=5 -o context=none main/limited
    zfs create -u -o mountpoint=/srv/inner main/limited/inner; zfs set zoned=on main/limited
"""
PLAIN = """
    zfs create -o encryption=off main/plain; echo one >/main/plain/file; zfs snapshot main/plain@one
    echo two >/main/plain/file
"""
# A clone, and two first receives that were cut short, one of a snapshot that is gone since.
LATECOMERS = """
    zfs inherit -S context main/limited
    zfs clone main/plain@one main/twin; zfs snapshot main/twin@own
    for name in cut lost; do
        zfs create -o encryption=off main/$name; head -c 2M /dev/urandom >/main/$name/file
        zfs snapshot main/$name@first
        ! zfs send -Lce main/$name@first | head -c 1M | zfs receive -su -o encryption=off copy/$name
    done
    zfs destroy main/lost@first; zfs snapshot main/lost@second
"""
# The damage in `group` is beyond its parity, and its disks' counters are cleared afterwards.
TROUBLED_POOLS = f"""
    cd /dev/shm; truncate -s 80M a1 a2 a3 b1 b2 c1 c2 c3
    zpool create -o cachefile=none -O compression=off group raidz $PWD/a?
    yes 'sound as written' | head -c 8M >/group/file; zpool sync group
    for name in a?; do
        for place in $(grep -abom 40000 'sound as written' $name | sed -n '1~2000s/:.*//p'); do
            printf $name | dd of=$name bs=1 seek=$place conv=notrunc status=none
        done
    done
    zpool scrub -w group; sleep 2; for name in a?; do zpool clear group $PWD/$name; done
    zpool create -o cachefile=none rebuilt $PWD/b1; zpool attach -sw rebuilt $PWD/b1 $PWD/b2
    zpool sync rebuilt; zpool wait rebuilt
    zpool create -o cachefile=none renewed mirror $PWD/c1 $PWD/c2; zpool offline renewed $PWD/c2
    echo 1 >{TUNABLES}/zfs_scan_suspend_progress
    zpool replace renewed $PWD/c2 $PWD/c3
    zpool status
"""


def values(guest, name, *datasets):
    return guest.output(f"zfs get -Ho value {name} {' '.join(datasets)}").split()


def own_snapshots(guest):
    return {name for name in snapshots(guest) if "@backup-" not in name}


def back_up(guest, options="", **expectation):
    return guest.run(f"{BACK_UP} main copy {options}", **expectation).output


def choices(guest):
    question = json.loads(back_up(guest, expect=4).split("\n")[-1])
    return [choice["key"] for choice in question["choices"]]


def snapshots(guest, dataset="copy"):
    return guest.output(f"zfs list -Hrt snapshot -s createtxg -o name {dataset}").split()


def read(guest, source):
    """The key is unloaded again, since a backup of datasets must do without it."""
    options = "ro" if "@" in source else "ro,zfsutil"
    return guest.output(f"""
        holder=$(zfs get -Ho value encryptionroot {source})
        [ $holder = - ] || zfs load-key -L file:///dev/shm/key $holder
        mount -m -t zfs -o {options} {source} /mnt/read; cat /mnt/read/file; umount /mnt/read
        [ $holder = - ] || zfs unload-key $holder
    """)


def rewrite(guest, megabytes):
    guest.run(f"head -c {megabytes}M /dev/urandom >/main/home/bulk")


def leave_room(guest, megabytes):
    guest.run(f"""
        zpool wait -t free copy; zpool sync; free=$(zfs get -Hpo value available copy)
        zfs create -u -o encryption=off -o refreservation=$((free - {megabytes << 20})) copy/filler
    """)


def keep_what_the_system_loses(guest):
    guest.run(ANEW + TWO_POOLS + SOON_LOST)
    back_up(guest)
    guest.run(LOSSES)
    for _ in range(4):
        rewrite(guest, 4)
        back_up(guest)
    kinds = [name.partition("@")[2].partition("-")[0] for name in snapshots(guest, "copy/home")]
    assert kinds == ["brief", "nightly_old", "nightly", *["backup"] * 4]
    assert (read(guest, "copy/home@brief"), read(guest, "copy/doomed")) == ("early", "last")


def free_room_only_for_what_fits(guest):
    """Each backup frees 4 MiB, the lost snapshots 8 together, and the lost dataset 24."""
    leave_room(guest, 2)
    before = snapshots(guest, "copy/home")
    rewrite(guest, 8)
    back_up(guest)
    assert snapshots(guest, "copy/home")[:-1] == before[:3] + before[5:]
    before = snapshots(guest)
    rewrite(guest, 56)
    assert (choices(guest), snapshots(guest)) == (["try"], before)
    rewrite(guest, 14)
    assert choices(guest) == ["discard-snapshots", "discard-datasets", "try"]
    assert snapshots(guest) == before
    back_up(guest, "--answer discard-datasets")
    assert snapshots(guest)[:-1] == [name for name in before if "/doomed@" not in name]


def include_other_data(guest, disk):
    guest.run(ANEW + TWO_POOLS + OTHER_DATA.format(disk=disk.by_id))
    assert "lacking: /srv/kept" in back_up(guest, "--include tank").split("\n")
    tank, both = "copy/pools-0a1b2c3d/tank", "--include tank --include /srv/kept"
    assert values(guest, "keystatus", "copy") == ["unavailable"]
    assert values(guest, "origin,mountpoint", f"{tank}/twin") == [
        f"{tank}@base",
        f"{TARGET_ROOT}/included/pools/tank/twin",
    ]
    assert "lacking:" in back_up(guest, both).split("\n")
    guest.run("echo second >/srv/kept/file; zfs unload-key copy")
    leave_room(guest, 10)
    back_up(guest, both)
    first, second = snapshots(guest, "copy/files-0a1b2c3d")
    assert values(guest, "encryptionroot", second) == ["copy"]
    assert int(guest.output(f"zfs get -Hpo value written {second}")) < 2**20
    guest.run("zfs unload-key copy")
    assert [read(guest, source) for source in (first, second, tank)] == ["first", "second", "top"]
    guest.run("umount /srv/view /srv/kept")


def back_up_odd_datasets(guest):
    guest.run(ANEW + TWO_POOLS + LIMITED + PLAIN)
    assert "non-native block size" in guest.output("zpool status -x copy")
    back_up(guest)
    assert values(guest, "snapshot_limit,org.zinstall:kept:snapshot_limit", "copy/limited") == [
        "none",
        "50",
    ]
    guest.run(LATECOMERS)
    back_up(guest)
    assert own_snapshots(guest) == {
        *("copy/plain@one", "copy/twin@own", "copy/cut@first", "copy/lost@second")
    }
    plain = (f"copy/{name}" for name in ("plain", "twin", "cut", "lost"))
    assert values(guest, "encryption", *plain) == ["off"] * 4
    # The manual names this limit: a plain clone under an encrypted dataset is stored whole.
    assert values(guest, "origin", "copy/twin") == ["-"]
    assert guest.output("zfs get -Ho source context copy/limited") == "default"
    guest.run(f"zfs mount -o ro copy/plain; grep two {TARGET_ROOT}/copy/plain/file")


def findings(report, pool):
    return {f["code"]: f for f in report["findings"] if f" {pool} " in f" {f['message']} "}


def judge_troubled_pools(guest):
    guest.run(TROUBLED_POOLS)
    report = guest.run("zinstall health --json", expect=1).json()
    assert set(findings(report, "group")) == {"data-errors"}
    assert findings(report, "rebuilt") == {}
    (rebuilt,) = [pool for pool in report["pools"] if pool["name"] == "rebuilt"]
    assert [line.split()[0] for line in rebuilt["scan"].split("\n")] == ["scrub", "resilvered"]
    renewed = findings(report, "renewed")
    assert set(renewed) == {"resilvering", "device-gone"}
    assert "/dev/shm/c3 is taking over" in renewed["device-gone"]["advice"]
    assert findings(report, "copy")["block-size"]["level"] == "note"


def scrub_through_a_reboot(bench, guest, stock, mended):
    """An empty drop-in of the same name leaves one pool with Debian's own unit."""
    drop_in = PurePath(SCRUB_DROP_IN)
    masking = drop_in.parent.with_name("zfs-scrub@stock.service.d") / drop_in.name
    (guest.share / "drop-in").write_text(SCRUB_SETTINGS)
    guest.run(f"""
        install -Dm644 {SHARE}/drop-in {drop_in}; install -Dm644 /dev/null {masking}
        systemctl daemon-reload; echo 1 >{TUNABLES}/zfs_scan_suspend_progress
        zpool create stock {stock.by_id}; zpool create mended {mended.by_id}
        for pool in stock mended; do
            systemctl start zfs-scrub@$pool
            until zpool status $pool | grep 'scrub in progress'; do sleep 1; done
        done
    """)
    guest.power_off()
    guest = bench.boot_source(bench.old, stock, mended)
    guest.run("systemctl is-system-running --wait || true; zpool wait mended; zpool status")
    report = guest.run("zinstall health --json").json()
    assert findings(report, "mended") == {}
    assert "`zpool scrub stock`" in findings(report, "stock")["scrub-paused"]["advice"]
    assert "scrub repaired" in guest.output("zpool scrub -w stock; zpool status stock")


def test_small_pools(make_bench, subtests):
    bench = make_bench(KEPT_OLD)
    kept, *disks = (bench.blank_disk(serial, "256M") for serial in ("KEPT", "STOCK", "MENDED"))
    guest = bench.boot_source(bench.old, kept, *disks)
    shutil.copy(FILES / "back-up-pool.py", guest.share)
    guest.run("apt-get install -y --no-install-recommends sanoid; modprobe zfs")
    with subtests.test("pruning"):
        keep_what_the_system_loses(guest)
        free_room_only_for_what_fits(guest)
    with subtests.test("other data"):
        include_other_data(guest, kept)
    with subtests.test("odd datasets"):
        back_up_odd_datasets(guest)
    with subtests.test("health"):
        judge_troubled_pools(guest)
    scrub_through_a_reboot(bench, guest, *disks)
