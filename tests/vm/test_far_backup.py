"""Backups over SSH and by a timer, restores onto new disks, alarms, and a new passphrase."""

import dataclasses

import pytest

from tests.lab.flavours import KEPT_BIOS, KEPT_UEFI
from tests.lab.guest import PROMPT, SHARE
from tests.vm import checks, far, released
from tests.vm.converted import AT, repair
from tests.vm.far import ADDRESS, AS_OWNER, BACKUP, DATASET
from tests.vm.test_backup import ODD_DATASETS, convert

pytestmark = pytest.mark.vm
NEW_PASSPHRASE = "a newer passphrase"
OLD_SECRET, NEW_SECRET = (f"--passphrase-file {SHARE}/{name}" for name in ("secret", "new-secret"))
CHANGE_IT = f"zinstall passphrase {OLD_SECRET} --new-passphrase-file {SHARE}/new-secret"
FOLDERS = "/home /srv /opt /usr/bin /etc/ssh"
OWNERS_ALARM = """
    mkdir -p /etc/zinstall
    printf '#!/bin/sh\\n{ echo "ALARM $1"; cat; } >>/run/alarms\\n' >/etc/zinstall/alarm
    chmod +x /etc/zinstall/alarm
"""


def until(guest, condition, seconds=400):
    guest.run(f"timeout {seconds} sh -c 'until {condition}; do sleep 3; done'")


def back_up_first(guest):
    outside = "zfs get -Hp -s local all tank tank/neighbour tank/backups; findmnt -nt zfs"
    before = guest.output(outside)
    guest.run(f"{BACKUP} --yes")
    assert guest.output(outside) == before
    listing = guest.output(f"zfs list -Hrt filesystem -o mountpoint,sharenfs '{DATASET}'")
    assert set(listing.split()) == {"none", "off"}
    keys = guest.output(f"zfs get -Ho value keystatus '{DATASET}/rpool/home'; ls /dev/zvol")
    assert keys.split() == ["unavailable", "rpool"]
    assert len(far.backups(guest)) == 1
    assert "@backup-" not in guest.output("zfs list -Hrt snapshot rpool")
    assert len(guest.output("zfs list -Ht bookmark -o name rpool/home").split()) == 1


def back_up_through_a_cut_connection(guest):
    guest.run("echo second >/home/owner/letter; head -c 40M /dev/urandom >/home/owner/bulk")
    is_half_there = f'zfs get -Ho value receive_resume_token "{DATASET}/rpool/home" | grep -q ^1-'
    has_ended = "tail -n 1 /run/cut | grep -qx [0-9]"
    guest.run(f"({BACKUP} --bwlimit 1M && echo 0 || echo $?) >/run/cut 2>&1 &")
    until(guest, f"{is_half_there} || {has_ended}")
    guest.run(f"sleep 8; {far.CUT} || true")
    until(guest, has_ended)
    said = guest.output("cat /run/cut")
    assert ("The connection to nas was lost" in said, said[-1]) == (True, "1"), said
    guest.run(f"{BACKUP} --bwlimit 0")
    assert "zfs send -t " in far.commands(guest)
    assert len(far.backups(guest)) == 3


def meet_a_full_destination(guest):
    before = far.snapshots(guest)
    guest.run(f"""
        zfs set quota=$(( $(zfs get -Hpo value used '{DATASET}') + 8000000 )) '{DATASET}'
        head -c 90M /dev/urandom >/home/owner/more
    """)
    assert "The backup does not fit" in guest.run(BACKUP, expect=4).output
    assert far.snapshots(guest) == before
    said = guest.run("zinstall resume --answer try", expect=1).output
    assert f"keeper@nas:{DATASET} is full" in said
    assert set(far.snapshots(guest)) >= set(before)
    guest.run(f"zfs set quota=none '{DATASET}'; rm /home/owner/more")


def meet_a_changed_host_key(guest):
    before = far.snapshots(guest)
    guest.run("rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh")
    assert "The host key of nas has changed" in guest.run(f"{BACKUP} --yes", expect=3).output
    assert far.snapshots(guest) == before
    guest.run(far.trusting("owner"))


def back_up_by_the_timer(guest):
    checks.write_secret(guest, "new-secret", NEW_PASSPHRASE)
    guest.run(f"{CHANGE_IT}; echo third >/home/owner/letter; zinstall backup --schedule hourly")
    guest.run("date --set '+3 hours'")
    until(guest, 'journalctl -u zinstall-backup.service | grep -qE "Deactivated|Failed"')
    assert "is backed up" in guest.output("journalctl -u zinstall-backup.service")
    (summary,) = guest.run("zinstall backup --json").json()["backups"]
    assert abs(int(guest.output("date +%s")) - summary["last_backup"]) < 600
    assert not summary["has_earlier_passphrase"]


def fetch_an_earlier_version(guest):
    line = f"{AS_OWNER} zinstall fetch {ADDRESS} /srv/vault/file --to /run/file {NEW_SECRET}"
    assert guest.output(f"{line} --snapshot base >&2; cat /run/file").endswith("first")
    assert guest.output("zpool list -Ho name").split() == ["bpool", "rpool", "tank"]


def in_a_rescue_system(bench, *disks):
    guest = bench.rescue(*disks)
    guest.run(f"{far.IMPORT}; {far.ACCOUNT} {far.trusting('root')}")
    guest.run(f"install -m 600 {far.KEY} /root/key")
    return guest


def log_in_by_password(guest):
    """Whoever has lost the machine has lost its keys and known hosts too."""
    guest.run("echo keeper:sesame | chpasswd; rm /root/.ssh/known_hosts")
    guest.console.sendline(f"{SHARE}/bin/zinstall restore 'keeper@127.0.0.1:{DATASET}'")
    for prompt, answer in (("continue connecting", "yes"), ("password: ", "sesame")):
        guest.console.expect(prompt, timeout=120)
        guest.console.sendline(answer)
    guest.console.expect(r"  backup-\w{8}-\d{8}", timeout=120)
    guest.console.expect(PROMPT, timeout=120)


def restore_through_a_power_cut(bench, tank, mirror):
    guest, names = in_a_rescue_system(bench, tank, *mirror), " ".join(d.by_id for d in mirror)
    before = far.snapshots(guest)
    log_in_by_password(guest)
    line = f"zinstall restore 'keeper@127.0.0.1:{DATASET}' --identity /root/key"
    line += f" --to {names} --erase {names}"
    assert "does not unlock the backup" in guest.run(f"{line} {OLD_SECRET}", expect=2).output
    assert guest.output(f"wipefs {names}") == ""
    checks.run_until_event(
        guest,
        f"{line} {NEW_SECRET}",
        node="receive",
        progress=lambda p: p and p.get("done", 0) > 9e7,
    )
    guest.cut_power()
    guest = in_a_rescue_system(bench, tank, *mirror)
    assert "The system is restored" in guest.output(f"zinstall resume {NEW_SECRET}")
    assert far.snapshots(guest) == before
    guest.run("zpool export tank")
    guest.power_off()


def assert_as_it_was(guest, expected):
    checks.assert_new_system(guest, swap=[checks.ENCRYPTED_SWAP])
    checks.assert_shape(guest, "rpool", "mirror", 2)
    assert checks.manifest(guest, FOLDERS) == expected
    settings = "zfs get -Ho value quota,org.example:note rpool/vault"
    assert guest.output(settings).split("\n") == ["50M", "two words"]
    assert guest.output("zfs get -Ho value origin rpool/a-clone") == "rpool/vault@base"
    assert set(guest.output("zfs list -Hro encryptionroot rpool").split()) == {"rpool", "-"}
    guest.run("test -b /dev/zvol/rpool/volume")
    checks.assert_next_boot_works(guest)


def back_up_again(guest):
    """The clock is now behind that of the last backup."""
    used = f"zfs get -Hpo value used '{DATASET}'"
    size, last = int(guest.output(used)), far.backups(guest)[-1]
    guest.run(f"echo fourth >/home/owner/letter; {BACKUP}")
    assert far.backups(guest)[-2] == last
    assert "_old-" not in guest.output("zfs list -r tank")
    assert int(guest.output(used)) - size < size / 3


def corrupt_a_disk(guest, disk):
    daily = "systemctl start --wait zinstall-health.service"
    guest.run(f"{OWNERS_ALARM} systemctl is-active zinstall-health.timer; {daily}")
    guest.run(f"""
        test ! -e /run/alarms
        dd if=/dev/urandom of={disk.by_id}-part5 bs=1M seek=8 count=200 oflag=direct
        zpool scrub -w rpool; {daily}; zpool scrub -w rpool; {daily}
    """)
    alarms = guest.output("cat /run/alarms")
    assert (alarms.count("ALARM "), f"serial {disk.serial}," in alarms) == (1, True), alarms
    assert len(guest.output("journalctl -q -t zinstall-alarm -p err").split("\n")) == 1
    assert f"serial {disk.serial}," in guest.output("run-parts /etc/update-motd.d")
    guest.run("zinstall health --test; grep -q 'This is a test' /run/alarms")


def converted_beside_a_far_side(bench, tank):
    guest, _ = convert(
        bench,
        bench.boot_source(bench.old, bench.new),
        bench.new,
        beside=[tank],
        pool={"encryption": "native", "compression": "lz4"},
        swap={"kind": "partition", "size": "128M"},
        upkeep={"snapshots": True},
    )
    guest.run(ODD_DATASETS)
    far.set_up(guest, tank)
    return guest


def test_far_backup_and_restore(make_bench):
    bench = make_bench(KEPT_UEFI)
    tank = bench.blank_disk("TANK", "4G")
    mirror = [bench.blank_disk(serial, "5G") for serial in ("SMALL1", "SMALL2")]
    guest = converted_beside_a_far_side(bench, tank)
    back_up_first(guest)
    back_up_through_a_cut_connection(guest)
    meet_a_full_destination(guest)
    meet_a_changed_host_key(guest)
    back_up_by_the_timer(guest)
    expected = checks.manifest(guest, FOLDERS)
    fetch_an_earlier_version(guest)
    guest.run("zpool export tank")
    guest.power_off()

    restore_through_a_power_cut(bench, tank, mirror)
    guest = bench.boot(*mirror, tank, passphrase=NEW_PASSPHRASE, fresh_firmware=True)
    guest.run(f"systemctl stop zinstall-backup.timer; {far.IMPORT}")
    assert_as_it_was(guest, expected)
    back_up_again(guest)
    corrupt_a_disk(guest, mirror[1])


def test_restore_from_a_disk_of_the_first_release(make_bench):
    bench, origin = make_bench(KEPT_UEFI), released.backed_up_folder()
    system, vault = (bench.overlay(origin / f"{s.lower()}.qcow2", s) for s in ("NEW", "VAULT"))
    spare = bench.blank_disk("SPARE", "6G")
    guest = bench.boot(system, vault, passphrase=released.PASSPHRASE)
    checks.write_secret(guest, "secret", released.PASSPHRASE)
    guest.run(f"echo later >/home/owner/letter; zinstall backup {vault.by_id}")
    expected = checks.manifest(guest, FOLDERS)
    guest.power_off()

    copies = checks.copies_of([vault])
    guest = bench.rescue(vault, spare)
    first, _ = guest.run(f"zinstall restore {vault.by_id} --json").json()["backups"]
    fetching = f"zinstall fetch rpool-backup /home/owner/letter --snapshot {first['name']}"
    guest.run(f"{fetching} {OLD_SECRET}; grep 'as the first release saved it' letter")
    guest.run(
        f"zinstall restore {vault.by_id} --to {spare.by_id} --erase {spare.by_id} {OLD_SECRET}"
    )
    guest.power_off()
    checks.assert_unchanged(copies)

    guest = bench.boot(spare, vault, passphrase=released.PASSPHRASE, fresh_firmware=True)
    checks.assert_new_system(guest)
    assert checks.manifest(guest, FOLDERS) == expected
    # The system's own zinstall was that of the first release.
    said = guest.output(f"/usr/local/sbin/zinstall backup {vault.by_id}")
    assert "sent anew" not in said
    assert len(guest.run(f"zinstall restore {vault.by_id} --json").json()["backups"]) == 3


def test_a_disk_of_the_first_release_is_made_to_boot(make_bench):
    bench = make_bench(KEPT_UEFI)
    vault = bench.overlay(released.backed_up_folder() / "vault.qcow2", "VAULT")
    guest = bench.rescue(vault)
    checks.write_secret(guest, "secret", released.PASSPHRASE)
    guest.run(f"zinstall recover mount rpool-backup --at {AT} --write {OLD_SECRET}")
    assert repair(guest) == {"backup"}
    guest.run("zinstall recover release")
    guest.power_off()
    guest = bench.boot(vault, passphrase=released.PASSPHRASE, fresh_firmware=True)
    checks.assert_new_system(guest, "rpool-backup", "bpool-backup")
    assert guest.output("cat /home/owner/letter") == "as the first release saved it"


def opens(guest, disk, secret):
    trial = f"cryptsetup open --test-passphrase {disk.by_id}-part4 <{SHARE}/{secret}"
    return guest.run(trial, expect=None).status == 0


def change_the_passphrase_while_the_disk_is_away(guest, system, vault):
    checks.write_secret(guest, "new-secret", NEW_PASSPHRASE)
    guest.run(f"zinstall backup {vault.by_id} --erase {vault.by_id} --install-missing {OLD_SECRET}")
    guest.unplug(vault)
    guest.run(f"zinstall backup --schedule weekly {OLD_SECRET}; {CHANGE_IT}; date --set '+8 days'")
    assert "is away" in guest.output("zinstall backup --due")
    guest.run("echo unattended >/home/owner/letter")
    guest.monitor("device_add", **vault.device)
    until(guest, 'journalctl -u zinstall-backup@\\* | grep -qE "Deactivated|Failed"')
    assert "is backed up" in guest.output("journalctl -u 'zinstall-backup@*'")
    for disk in (system, vault):
        assert (opens(guest, disk, "secret"), opens(guest, disk, "new-secret")) == (False, True)
    guest.run("zinstall backup --schedule off; ! zfs list rpool/zinstall-passphrases")


def test_luks_with_a_new_passphrase_and_a_new_disk(make_bench):
    bench = make_bench(KEPT_BIOS)
    vault = dataclasses.replace(bench.blank_disk("VAULT", "6G"), bus="usb")
    fresh, spare = bench.blank_disk("FRESH", "8G"), bench.blank_disk("SPARE", "5G")
    guest, _ = convert(
        bench,
        bench.boot_source(bench.old, bench.new),
        bench.new,
        beside=[vault, fresh],
        pool={"encryption": "luks", "compression": "lz4"},
    )
    change_the_passphrase_while_the_disk_is_away(guest, bench.new, vault)
    expected = checks.manifest(guest, FOLDERS)
    replacing = f"zinstall attach {fresh.by_id} --erase {fresh.by_id} --replace {bench.new.by_id}"
    guest.run(f"{replacing} {NEW_SECRET}")
    assert checks.vdevs(guest, "rpool")[0] == checks.vdevs(guest, "bpool")[0] == []
    guest.power_off()

    guest = bench.boot(fresh, vault, spare, passphrase=NEW_PASSPHRASE)
    checks.assert_new_system(guest)
    checks.assert_next_boot_works(guest)
    guest.run(
        f"zinstall restore {vault.by_id} --to {spare.by_id} --erase {spare.by_id} {NEW_SECRET}"
    )
    checks.assert_next_boot_works(guest)
    guest.power_off()

    guest = bench.boot(spare, passphrase=NEW_PASSPHRASE)
    checks.assert_new_system(guest, "rpool2", "bpool2")
    assert checks.manifest(guest, FOLDERS) == expected
