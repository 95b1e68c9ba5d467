"""The whole job without a person: encrypted, under BIOS, with a data disk that stays."""

import mmap

import pytest

from tests.lab.flavours import SMALL_BIOS
from tests.lab.guest import SHARE
from tests.vm import checks, restricted

pytestmark = pytest.mark.vm
PASSPHRASE = "tangerine $HOME 'quoted' 47"
SYSTEM_FOLDERS = f"{checks.OWNERS_FOLDERS} /usr/bin /usr/lib/systemd /etc/ssh"
WATCH_PROCESSES = f"""
    while sleep 1; do
        grep -lFf {SHARE}/passphrase /proc/[0-9]*/{{cmdline,environ}} || echo clean
    done >/run/sightings 2>/dev/null &
    echo $! >/run/watcher
"""


def assert_passphrase_nowhere(guest, places):
    assert (
        guest.run(
            f"grep -rlsFf {SHARE}/passphrase -D skip --exclude-dir=lab {places}", expect=None
        ).output
        == ""
    )


def assert_later_work_stops_an_erase(guest):
    old_root = checks.journal(guest)["layout"]["source_uuid"]
    guest.run(f"""
        zinstall commit
        mount -m -U {old_root} /run/old; echo later >/run/old/root/letter; umount /run/old
    """)
    refusal = guest.run("zinstall attach /dev/vda --dry-run", expect=3).output
    assert "/root/letter" in refusal
    assert "/home/owner/scratch" in refusal


def test_encrypted_conversion_boots(make_bench):
    bench = make_bench(SMALL_BIOS, unpacked=False)
    data = bench.blank_disk("DATA", "256M")
    others = [bench.blank_disk(serial, "64M") for serial in restricted.SERIALS]
    guest = bench.boot_source(bench.old, bench.new, *others, data)
    data_line = "LABEL=data\t/data  ext4 nofail,x-systemd.device-timeout=40 0 2 # stays"
    guest.run(
        f"mkfs.ext4 -qL data /dev/disk/by-id/virtio-DATA; echo '{data_line}' >>/etc/fstab; "
        "udevadm settle; mount /data; echo elsewhere >/data/file"
    )
    restricted.set_up(guest)
    (guest.share / "passphrase").write_text(f"{PASSPHRASE}\n")
    convert = checks.write_answers(
        guest,
        "/dev/disk/by-id/virtio-NEW",
        source={"exclude": ["/home/owner/scratch"], "mounts": restricted.MOUNTS},
        pool={"encryption": "native"},
    )
    old_boot = (
        "sha256sum /boot/initrd.img-* /boot/grub/grub.cfg /etc/fstab; "
        "head -c 440 /dev/vda | sha256sum"
    )
    untouched = guest.output(old_boot)

    guest.run(WATCH_PROCESSES)
    report = guest.output(f"{convert} --passphrase-file {SHARE}/passphrase")
    assert set(guest.output("kill $(cat /run/watcher); cat /run/sightings").split()) == {"clean"}
    for promise in (
        "copied  /home",
        "kept    /data",
        "Services are still stopped",
        "stay on the old disk",
    ):
        assert promise in report
    assert set(checks.node_states(guest).values()) == {"done"}
    assert guest.output("zpool list -H") == ""
    assert guest.run("systemctl is-active ssh ledger", expect=None).output.split() == [
        "active",
        "inactive",
    ]
    assert guest.output(old_boot) == untouched
    log = guest.output("zinstall log")
    assert "$ zpool create" in log
    assert "[update-grub: status 0 after" in log
    assert_passphrase_nowhere(guest, "/var/lib/zinstall /var/log /run /tmp /etc /root")
    expected = checks.source_manifest(guest, SYSTEM_FOLDERS, without=["/home/owner/scratch"])
    guest.power_off()

    guest = bench.boot(bench.new, passphrase=PASSPHRASE)
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected, SYSTEM_FOLDERS)
    properties = guest.output("zfs get -Ho value encryption,setuid rpool/home").split()
    assert properties == ["aes-256-gcm", "off"]
    assert data_line in guest.output("cat /etc/fstab")
    assert guest.output("zfs list -Ho name rpool/ROOT/debian@install bpool/BOOT/debian@install")
    assert "virtio-NEW" in guest.output("debconf-show grub-pc | grep install_devices:")
    assert guest.run("/usr/local/sbin/zinstall status --json").json()["state"] == "finished"
    assert "owner" not in guest.output("cat /boot/efi/zinstall/journal.json")
    assert_passphrase_nowhere(guest, "/var/lib/zinstall /var/log /boot /etc /root")
    guest.run("update-grub")
    guest.power_off()

    bench.enlarge(bench.old, "8G")  # so that it could be attached
    # The pool is not exported this time, so a wrong host id would show.
    guest = bench.boot(bench.old, bench.new, data, first=bench.new, passphrase=PASSPHRASE)
    checks.assert_new_system(guest)
    assert guest.output("cat /data/file") == "elsewhere"
    assert "/dev/vda" not in guest.output("findmnt")
    restricted.assert_carried_over(guest)
    assert_later_work_stops_an_erase(guest)
    guest.power_off()

    # The BIOS starts the old disk, whose GRUB hands over since the commit.
    guest = bench.boot(bench.old, bench.new, data, passphrase=PASSPHRASE)
    assert guest.output("findmnt -no SOURCE /") == "rpool/ROOT/debian"
    guest.run("zinstall commit --undo --yes")
    guest.power_off()

    guest = bench.boot(bench.old, bench.new, data)
    checks.assert_old_system(guest)
    guest.power_off()
    for disk in (bench.old, bench.new):
        with (
            disk.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image,
        ):
            assert image.find(PASSPHRASE.encode()) == -1
            assert disk is bench.old or image.find(b"the only copy") == -1
