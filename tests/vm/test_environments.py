"""An upgrade brings a kernel and breaks the system, and is undone in every way."""

import dataclasses
import random
import shutil
import statistics

import pytest

from tests.lab import mok
from tests.lab.flavours import KEPT_OLD, KEPT_SECURE, KEPT_UEFI
from tests.lab.guest import SHARE
from tests.vm import checks, packages
from tests.vm.released import released_zipapp
from tests.vm.undoing import APT, DIARY, NO_INIT, NO_MOUNT, SETTLED, SHOW_THE_MENU, TIDIED, Owner

pytestmark = pytest.mark.vm
PASSPHRASE = "takes it back"
WITH_ENVIRONMENTS = {"boot_environments": True}
MIB = 2**20
APT_RUNS, TIMED_RUNS = 50, 5
# The program does its work, and then never returns.
HANG_AFTER = """
    cp /sbin/{program} /run/real
    printf '%s\\n' '#!/bin/sh' '/run/real "$@" || exit' \\
        'case "$*" in {words}) echo CUT >/dev/ttyS0; sleep 999 ;; esac' >/run/hanging
    chmod +x /run/hanging; mount -o remount,exec /run; mount --bind /run/hanging /sbin/{program}
"""


def convert_onto_a_mirror(bench):
    owner = Owner(bench, [bench.new, bench.blank_disk("NEW2", "8G")], PASSPHRASE)
    guest = bench.boot_source(bench.old, *owner.disks)
    convert = checks.write_answers(
        guest,
        *(disk.by_id for disk in owner.disks),
        target={"topology": "mirror"},
        pool={"encryption": "native", "compression": "lz4"},
        upkeep=WITH_ENVIRONMENTS,
    )
    guest.run(f"{SHOW_THE_MENU}\n{convert} {owner.secret}")
    expected = checks.source_manifest(guest)
    guest.power_off()
    bench.boot(*owner.disks, owner.vault, passphrase=PASSPHRASE)
    checks.assert_new_system(bench.guest)
    checks.assert_matches(bench.guest, expected)
    assert bench.guest.output("findmnt -no SOURCE /srv") == "rpool/srv"
    return owner


def time_the_snapshot(guest):
    """Empty packages are installed with and without it, in turns."""
    seconds = {"with": [], "without": []}
    for run in range(2 * TIMED_RUNS):
        kind = "without" if run % 2 else "with"
        package = packages.offer_package(guest, "empty", version=run + 1)
        hook = "/etc/apt/apt.conf.d/90zinstall-states"
        away, back = (f"mv {hook} /run/hook", f"mv /run/hook {hook}") if run % 2 else (":", ":")
        timed = f"TIMEFORMAT=%R; time {APT} install {package} >/dev/null 2>&1"
        seconds[kind].append(float(guest.output(f"{away}; {timed}; {back}; {TIDIED}")))
    (guest.share.parent / "apt-seconds.txt").write_text(f"{seconds}\n")
    with_snapshot, without = map(statistics.median, seconds.values())
    assert with_snapshot - without <= without, seconds


def manage_states(owner):
    guest = owner.guest
    guest.run("echo before >/etc/mark; zinstall snapshot mine --keep; echo after >/etc/mark")
    assert "M /etc/mark" in guest.output("zinstall snapshots diff mine")
    assert "kept for good" in guest.run("zinstall snapshots destroy mine --yes", expect=3).output
    guest.run("rm /etc/mark; zinstall versions /etc/mark --restore mine; grep before /etc/mark")
    guest.run("zinstall snapshots keep --undo mine; zinstall snapshots destroy mine --yes")
    guest.run("zfs snapshot rpool/home@earlier")
    owner.write_diary()
    found = guest.run(f"zinstall versions {DIARY} --json").json()
    assert [version["is_current"] for version in found] == [False]
    guest.run("zfs destroy rpool/home@earlier")
    assert "mine" not in owner.states()


def put_a_database_in_the_root(owner):
    guest, data = owner.guest, "/var/lib/postgresql"
    guest.run(f"{APT} install {packages.offer_package(guest, 'database')}; {TIDIED}")
    (fallback,) = (name for name, state in owner.states().items() if state["fallback"])
    guest.run(f"mkdir {data}; echo row >{data}/table; systemctl restart zinstall-states")
    assert not owner.states()[fallback]["fallback"]
    said = guest.output(f"zinstall rollback {fallback} --dry-run; rm -r {data}")
    assert f"Caution: {data} (PostgreSQL) lies in the root dataset" in said


def destroy_the_first(owner):
    """Its snapshots go to an heir, and the backups still go on."""
    owner.guest.run("zinstall snapshots destroy debian --yes")
    states = owner.states()
    assert ("debian" in states, states["install"]["environment"] != "debian") == (False, True)
    owner.back_up()


def replace_the_first_disk(owner):
    bench = owner.bench
    spare = bench.blank_disk("SPARE", "8G")
    owner.disks.append(spare)
    name = owner.reboot()
    owner.guest.run(f"zinstall attach {spare.by_id} --erase {spare.by_id} {owner.secret}")
    owner.guest.power_off()
    owner.disks[:] = [spare]
    return name


def roll_back_from_outside(owner, left):
    guest = owner.bench.boot_source(owner.bench.old, *owner.disks)
    mounting = (
        f"zinstall recover mount rpool --at /r --write --force --accept-damage {owner.secret}"
    )
    assert f"rpool/ROOT/{left} is open" in guest.output(mounting)
    guest.run(f"zinstall recover rollback {owner.snapshot} --yes {owner.secret}")
    wanted = guest.output("findmnt -no SOURCE /r").removeprefix("rpool/ROOT/")
    guest.run("zinstall recover release")
    owner.bench.guest.power_off()
    assert owner.boot() == wanted != left
    owner.assert_undone()


def test_undoing_on_an_encrypted_mirror_without_its_first_disk(make_bench):
    owner = convert_onto_a_mirror(make_bench(KEPT_UEFI))
    time_the_snapshot(owner.guest)
    owner.back_up(is_first=True)
    del owner.disks[0]
    owner.undo_in_every_way(NO_INIT)
    assert owner.guest.output("zpool list -Ho health rpool bpool").split() == ["DEGRADED"] * 2
    owner.upgrade_well()
    destroy_the_first(owner)
    roll_back_from_outside(owner, replace_the_first_disk(owner))


def convert_under_secure_boot(bench):
    owner = Owner(bench, [bench.new])
    guest = bench.boot(bench.old)
    guest.run(f"""{SHOW_THE_MENU}
        mokutil --generate-hash=enrol >/run/hash
        mokutil --import /var/lib/dkms/mok.pub --hash-file /run/hash
    """)
    guest.power_off()
    mok.enrol(bench.start(bench.old), "enrol")
    guest = bench.boot(bench.old, bench.new)
    options = {"pool": {"compression": "lz4"}, "upkeep": WITH_ENVIRONMENTS}
    guest.run(f"{checks.write_answers(guest, bench.new.by_id, **options)} --install-missing")
    assert owner.reboot() == "debian"
    return owner


def start_the_backup(owner):
    wanted = owner.guest.output("findmnt -no SOURCE /").replace("rpool", "rpool-backup")
    owner.guest.power_off()
    guest = owner.bench.boot(owner.bench.old, owner.vault)
    guest.run("""
        zinstall recover mount rpool-backup --at /r --write
        zinstall recover repair --boots-here --yes
        zinstall recover release
    """)
    guest.power_off()
    guest = owner.bench.boot(owner.vault)
    checks.assert_running(guest)
    assert guest.output("findmnt -no SOURCE /; uname -r").split() == [wanted, owner.new_kernel]
    checks.assert_next_boot_works(guest)


def test_undoing_under_secure_boot(make_bench):
    owner = convert_under_secure_boot(make_bench(KEPT_SECURE))
    owner.back_up(is_first=True)
    owner.undo_in_every_way(NO_MOUNT)
    owner.upgrade_well()
    assert owner.guest.output("mokutil --sb-state") == "SecureBoot enabled"
    assert "[none]" not in owner.guest.output("cat /sys/kernel/security/lockdown")
    start_the_backup(owner)


def enable_after_the_first_release(bench):
    owner = Owner(bench, [bench.new])
    shutil.copy(released_zipapp(), bench.folder / "share/bin/released")
    guest = bench.boot_source(bench.old, bench.new)
    convert = checks.write_answers(guest, bench.new.by_id, pool={"compression": "lz4"})
    guest.run(f"{SHOW_THE_MENU}\n{convert.replace('zinstall', 'released', 1)}")
    assert owner.reboot() == "debian"
    owner.back_up(is_first=True)
    owner.guest.run("zinstall snapshots enable")
    return owner


def crowd_the_boot_pool(owner):
    """Each run replaces a file in /boot, and together they write far more than there is room."""
    guest, noise = owner.guest, random.Random(19)
    room = int(guest.output("zfs get -Hpo value available bpool")) - 150 * MIB
    guest.run(f"zfs create -o mountpoint=none -o refreservation={room} bpool/ballast")
    for run in range(APT_RUNS):
        files = {"boot/payload": noise.randbytes(8 * MIB)}
        package = packages.offer_package(guest, "payload", run + 1, files)
        assert "undoes this run" in guest.output(f"{APT} install {package}; rm {package}")
    guest.run(TIDIED)
    taken = [state for state in owner.states().values() if "payload" in state["packages"]]
    assert 2 <= len(taken) <= 11
    assert taken[0]["fallback"]


def cut_the_power_in_rollbacks(owner):
    owner.disks[:] = [dataclasses.replace(disk, volatile=True) for disk in owner.disks]
    owner.guest.run("zfs destroy -r bpool/ballast; zinstall snapshot calm")
    name = owner.reboot()
    cuts = {("zfs", "clone*"): False, ("zpool", "'sync rpool'"): False}
    for (program, words), has_switched in (cuts | {("zpool", "'sync bpool'"): True}).items():
        guest = owner.guest
        guest.run(SETTLED + HANG_AFTER.format(program=program, words=words.replace("'", '"')))
        guest.console.sendline(f"{SHARE}/bin/zinstall rollback calm --yes")
        guest.console.expect("CUT", timeout=300)
        guest.cut_power()
        booted = owner.boot()
        assert booted.startswith("debian-calm") if has_switched else booted == name


def return_to_the_first_release(owner):
    owner.guest.run("zinstall rollback install --yes")
    assert owner.reboot() == "debian-install"
    owner.assert_undone()
    owner.guest.run(f"cmp /usr/local/sbin/zinstall {SHARE}/bin/zinstall")
    checks.assert_running(owner.guest)
    checks.assert_next_boot_works(owner.guest)


def test_undoing_on_debian_12_from_the_first_release(make_bench):
    owner = enable_after_the_first_release(make_bench(KEPT_OLD, unpacked=False))
    owner.undo_in_every_way(NO_INIT)
    manage_states(owner)
    put_a_database_in_the_root(owner)
    crowd_the_boot_pool(owner)
    owner.upgrade_well()
    cut_the_power_in_rollbacks(owner)
    return_to_the_first_release(owner)
