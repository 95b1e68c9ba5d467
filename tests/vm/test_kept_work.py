"""Rollbacks that keep what they leave, and writes since @install, on small hand-made pools."""

import shutil

import pytest

from tests.lab.flavours import FILES, SMALL_BIOS
from tests.lab.guest import SHARE
from tests.vm import checks
from zinstall.model.paths import TARGET_ROOT

pytestmark = pytest.mark.vm
SECRET = f"--passphrase-file {SHARE}/secret"
MOUNT = f"zinstall recover mount rpool --at /r --write {SECRET}"
ROOT = "rpool/ROOT/debian"
STATES = "cat {0}/etc/state {0}/boot/state {0}/var/state {0}/home/state"
SETTINGS = f"""
    zfs get -Hr -t filesystem,volume -o name,property,value \
        mountpoint,canmount,compression,refquota,encryptionroot,lab:note {ROOT} bpool/BOOT/debian |
        grep -v before-rollback | sort
    zpool get -Ho value bootfs rpool
"""
# The root is an encryption root, with a child that goes back and two that do not.
A_SYSTEM = f"""
    disk=/dev/disk/by-id/virtio-SYSTEM
    sgdisk -n1:0:+128M -n2:0:0 $disk; udevadm settle
    zpool create -o compatibility=grub2 -O canmount=off -m /boot -R /made bpool $disk-part1
    zpool create -O canmount=off -m / -R /made rpool $disk-part2
    zfs create -o canmount=off -o mountpoint=none rpool/ROOT
    zfs create -o canmount=off -o mountpoint=none bpool/BOOT
    zfs create -o canmount=noauto -o mountpoint=/ -o compression=zstd -o refquota=200M \
        -o lab:note='two words' -o encryption=on -o keyformat=passphrase {ROOT} <{SHARE}/secret
    zfs mount {ROOT}; zpool set bootfs={ROOT} rpool; mkdir /made/etc
    zfs create -o mountpoint=/boot bpool/BOOT/debian; zfs create {ROOT}/var; zfs create rpool/home
    for state in good later present; do
        echo $state | tee /made/{{etc,boot,var,home}}/state
        [ $state != present ] || break
        zfs snapshot -r rpool@$state; zfs snapshot -r bpool/BOOT@$state
    done
    zfs hold keep {ROOT}@later; zfs create {ROOT}/new; zfs create -s -V 8M {ROOT}/disk
    echo recent >/made/new/state; umount -R /made; udevadm settle; zpool export bpool rpool
"""
# As a power cut leaves it between the two renames.
CUT_SHORT = """
    zpool import -N -R /made bpool; stamp=20260101-000000; boot=bpool/BOOT/debian
    zfs clone -o canmount=off -o mountpoint=/boot $boot@good $boot-after-rollback-$stamp
    zfs promote $boot-after-rollback-$stamp; zfs set canmount=on $boot-after-rollback-$stamp
    zfs set canmount=off $boot; zfs rename -u $boot $boot-before-rollback-$stamp
    udevadm settle; zpool export bpool
"""
# After the snapshot, a conversion leaves its records, and a reader its access times.
A_COPY = f"""
    modprobe zfs; truncate -s 128M /dev/shm/made; cd /
    zpool create -m none -O xattr=sa -O relatime=off -R {TARGET_ROOT} made /dev/shm/made
    zfs create -o mountpoint=/ made/root; zfs create -o mountpoint=/home made/home
    cd {TARGET_ROOT}; mkdir -p etc var/lib/zinstall home/private; echo one | tee etc/a etc/b home/c
    exec 7<etc/b; rm etc/b; zfs snapshot -r made@install; exec 7<&-
    echo done >var/lib/zinstall/journal.json; cat etc/a home/c; cd /
    zpool export made; zpool import -N -d /dev/shm/made -R {TARGET_ROOT} made
"""
LATER_WORK = f"PYTHONPATH=$(echo /dev/shm/zinstall-app-0/*) python3 {SHARE}/later-work.py"


def roll_back_and_return(guest):
    guest.run(A_SYSTEM)
    guest.run(MOUNT)
    settings = guest.output(SETTINGS)
    told = guest.output(f"zinstall recover rollback good --yes {SECRET}")
    assert "changed /etc/state" in told
    assert guest.output(STATES.format("/r")).split() == ["good"] * 3 + ["present"]
    assert (guest.output(SETTINGS), guest.output("cat /r/new/state")) == (settings, "recent")
    left = guest.output("zfs list -Ho name -d1 rpool/ROOT | grep before-rollback")
    assert guest.output(f"zfs get -Ho value userrefs {left}@later") == "1"
    guest.run("zinstall recover browse later --at /then")
    assert guest.output(STATES.format("/then")).split() == ["later"] * 4

    guest.run(f"zinstall recover rollback {left.removeprefix(f'{ROOT}-')} --yes {SECRET}")
    assert guest.output(STATES.format("/r")).split() == ["present"] * 4
    assert guest.output(SETTINGS) == settings
    guest.run("zfs list -Ho name | grep before-rollback | tac | xargs -n1 zfs destroy -r")
    guest.run(f"zfs list {ROOT}@good {ROOT}@later {ROOT}/var@later bpool/BOOT/debian@later")
    guest.run("zinstall recover release")


def finish_what_was_cut_short(guest):
    guest.run(CUT_SHORT)
    assert "cut short is finished" in " ".join(guest.output(MOUNT).split())
    assert guest.output("cat /r/boot/state /r/var/state").split() == ["good", "present"]
    guest.run("zinstall recover release")


def find_later_work(guest):
    guest.run(A_COPY)
    assert guest.output(LATER_WORK) == "None"
    guest.run(f"""
        cd {TARGET_ROOT}; touch -r etc/a /run/when; echo two >etc/a; touch -r /run/when etc/a
        mv home/c 'home/c d'; chmod 700 home/private; cd /
    """)
    named = guest.output(LATER_WORK)
    assert set(named.partition("(")[2].rstrip(")").split(", ")) == {
        "changed /etc/a",
        "renamed /home/c",
        "changed /home/private",
    }
    guest.run("zfs clone -o canmount=off made/root@install made/left")
    gained = guest.output(f"{LATER_WORK} --drop-install")
    assert ("made/left" in gained, "made/root@install-" in gained) == (True, True)


def test_nothing_written_is_lost(make_bench):
    bench = make_bench(SMALL_BIOS)
    guest = bench.rescue(bench.blank_disk("SYSTEM", "512M"))
    shutil.copy(FILES / "later-work.py", guest.share)
    checks.write_secret(guest, "secret", "somebody else's")
    failures = []
    for part in (find_later_work, roll_back_and_return, finish_what_was_cut_short):
        try:
            part(guest)
        except AssertionError as failure:
            failures.append(failure)
            guest.run("zfs list -t all -o name,origin,canmount; zinstall recover release", None)
    if failures:
        raise ExceptionGroup("parts of the scenario failed", failures)
