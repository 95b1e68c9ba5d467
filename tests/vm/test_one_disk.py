"""Machines with no spare disk."""

import subprocess

import pytest

from tests.lab import flavours
from tests.vm import checks, switching
from tests.vm.one_disk import DISK, LOG, MIB, RECLAIM, OneDisk, command

pytestmark = pytest.mark.vm
OTHERS = "cd /dev/disk/by-id; md5sum virtio-OLD-part[236]; efibootmgr | grep Windows"
PLAIN_TEXT = "ledger of the orchard, never to be read in the clear"


def cut_the_staging(machine):
    machine.until_the_reboot(f"{machine.converting()} --prepare")
    machine.cut_the_boot_after("Shrinking the filesystem", 6, 2 * MIB)
    machine.boot_old()
    machine.assert_whole()
    assert machine.run(LOG, expect=1)
    assert machine.table() == machine.first_table


def cut_the_merge(machine):
    machine.until_the_reboot(machine.resume)
    machine.cut_the_boot_after("Writing the smaller filesystem", 5, 3 * MIB)
    machine.boot_old()
    log = machine.run(LOG).output
    assert (log.startswith("Writing the smaller"), "is shrunk" in log) == (True, True), log
    machine.assert_whole()


def cut_the_table_change(machine):
    machine.cut_at(machine.resume, command("partition", "partx --add"))
    machine.boot_old()
    machine.assert_whole()
    machine.run(machine.resume)


def cut_the_reclaim(machine):
    resilvering = {"node": "pools", "kind": "node", "state": "done"}
    machine.guest.slow_down(machine.disk, bps_wr=60 * MIB)
    machine.cut_at(RECLAIM, resilvering)
    machine.boot_new()
    machine.assert_whole()
    assert checks.node_states(machine.guest)["resilver"] != "done"
    machine.cut_at(machine.resume, command("grow", "zpool online -e"))
    machine.boot_new()
    machine.assert_whole()
    machine.run(machine.resume)


def grow(machine):
    machine.guest.power_off()
    machine.bench.enlarge(machine.disk, "16G")
    machine.boot_new()
    machine.run("zinstall grow")
    machine.assert_fills_the_disk()
    assert "no unallocated space" in machine.run("zinstall grow", expect=3).output


def test_one_disk_in_the_default_layout_through_power_cuts(make_bench):
    machine = OneDisk(make_bench(flavours.DEFAULT_LAYOUT), volatile=True)
    cut_the_staging(machine)
    cut_the_merge(machine)
    cut_the_table_change(machine)
    machine.switch()
    cut_the_reclaim(machine)
    machine.assert_fills_the_disk()
    grow(machine)
    machine.assert_on_zfs_alone()


def test_one_disk_with_encrypted_lvm(make_bench):
    machine = OneDisk(make_bench(flavours.LUKS_LAYOUT), "native")
    machine.shrink("--prepare")
    machine.run(machine.resume)
    machine.switch()
    machine.reclaim()
    machine.assert_on_zfs_alone()


def abort_gives_the_room_back(machine):
    size = machine.guest.output("df --output=size /")
    machine.run(f"{machine.converting()} --until partition")
    assert machine.guest.output("df --output=size /") != size
    machine.run("zinstall abort")
    assert (machine.table(), machine.guest.output("df --output=size /")) == (
        machine.first_table,
        size,
    )


def test_one_disk_aborted_after_a_shrink_through_lvm_and_luks(make_bench):
    machine = OneDisk(make_bench(flavours.LUKS_LAYOUT))
    sizes = """
        lsblk -bno SIZE /dev/lab-vg/*; pvs -o pv_size,pv_free
        dumpe2fs -h /dev/lab-vg/root | grep '^Block count'
    """
    before = machine.guest.output(sizes)
    machine.shrink()
    machine.run(f"{machine.resume} --until pools")
    machine.run(f"zinstall abort {machine.unlock_old}")
    machine.guest.power_off()
    machine.boot_old()
    machine.assert_whole()
    assert (machine.table(), machine.guest.output(sizes)) == (machine.first_table, before)


def is_in_the_clear(machine):
    raw = machine.disk.path.with_suffix(".raw")
    subprocess.run(["qemu-img", "convert", "-U", "-O", "raw", machine.disk.path, raw], check=True)
    found = subprocess.run(["grep", "-qaF", PLAIN_TEXT, raw], check=False).returncode == 0
    raw.unlink()
    return found


def only_later_snapshots_can_be_returned_to(machine):
    guest = machine.bench.rescue(machine.disk)
    guest.run(f"zinstall recover mount rpool --at /mnt/opened --write --force {machine.unlock}")
    refusal = guest.run("zinstall recover rollback install --yes", expect=3).output
    assert "would not boot" in refusal
    guest.run("zinstall recover rollback reclaimed --yes; zinstall recover release")
    guest.power_off()
    machine.boot_new()
    machine.assert_whole()


def test_one_disk_with_btrfs_onto_luks(make_bench):
    machine = OneDisk(make_bench(flavours.BTRFS_LAYOUT), "luks")
    machine.run(f"echo '{PLAIN_TEXT}' >/root/orchard; sync")
    abort_gives_the_room_back(machine)
    machine.run(machine.converting())
    machine.try_and_commit()
    assert "old-in-clear" in machine.health_codes()
    machine.reclaim()
    machine.assert_on_zfs_alone()
    assert "old-in-clear" not in machine.health_codes()
    assert machine.guest.output("cat /root/orchard") == PLAIN_TEXT
    machine.run("zinstall snapshot reclaimed")
    machine.guest.power_off()
    assert not is_in_the_clear(machine)
    only_later_snapshots_can_be_returned_to(machine)


def test_one_disk_with_an_mbr(make_bench):
    machine = OneDisk(make_bench(flavours.MBR_LAYOUT))
    machine.shrink("--prepare")
    machine.run(machine.resume)
    machine.switch()
    machine.reclaim()
    machine.assert_on_zfs_alone()


def test_one_disk_beside_windows(make_bench):
    machine = OneDisk(make_bench(flavours.DUAL_BOOT))
    before = machine.guest.output(OTHERS)
    asked = machine.run(machine.converting(space="free", has_backup=None), expect=4)
    assert ("Do you have a backup" in " ".join(asked.output.split()), machine.table()) == (
        True,
        machine.first_table,
    )
    machine.run("zinstall resume --answer no")
    assert checks.journal(machine.guest)["layout"]["room"]["has_backup"] is False
    machine.try_and_commit()
    assert machine.guest.output(OTHERS) == before
    machine.reclaim()
    machine.guest.power_off()
    machine.boot_new()
    machine.assert_whole()
    assert machine.guest.output(OTHERS) == before
    labels = [row["partlabel"] for row in machine.table()]
    assert labels == [None] * 3 + [f"zinstall-{r}" for r in ("efi", "bpool", "swap", "rpool")] + [
        None
    ]
    loader = f"mount -m -o ro {DISK}-part1 /mnt/efi; cat /mnt/efi/EFI/Microsoft/Boot/bootmgfw.efi"
    assert machine.guest.output(loader) == "not a real loader"
    assert machine.guest.output("efibootmgr | grep -ci debian") == "1"


def test_one_disk_with_a_partition_to_erase(make_bench):
    machine = OneDisk(make_bench(flavours.DUAL_BOOT))
    part, before = f"{DISK}-part7", machine.guest.output(OTHERS)
    machine.run(f"sgdisk --largest-new=7 {DISK}; partx --add --nr 7 {DISK}; udevadm settle")
    machine.run(f"mkfs.ext4 -q {part}; udevadm settle")
    convert = machine.converting(space=None, partitions=[part])
    assert "--erase is missing" in machine.run(convert, expect=2).output
    machine.run(f"{convert} --erase {part} --prepare")
    machine.switch()
    assert machine.guest.output(OTHERS) == before


def test_retiring_the_old_disk_under_a_bios(make_bench):
    bench = make_bench(flavours.MBR_LAYOUT)
    guest = bench.boot(bench.old, bench.new)
    convert = checks.write_answers(guest, bench.new.by_id, pool={"compression": "lz4"})
    guest.run(f"{convert} --prepare")
    switching.switch(guest)
    guest = bench.boot(bench.old, bench.new)
    guest.run(f"mount -m {DISK}-part1 /mnt/old; echo late >/mnt/old/srv/late; umount /mnt/old")
    assert "/srv/late" in guest.run(RECLAIM, expect=3).output
    guest.run(f"{RECLAIM} --erase-uncopied")
    assert guest.output(f"wipefs {DISK}") == ""
    guest.power_off()
    checks.assert_new_system(bench.boot(bench.new, bench.old))
