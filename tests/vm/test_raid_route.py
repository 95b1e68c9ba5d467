"""No spare disk: free one half of an md RAID 1, convert onto it, and attach the other half."""

import pytest

from tests.lab.flavours import MD_RAID
from tests.vm import checks

pytestmark = pytest.mark.vm
PASSPHRASE = "one for both halves"
UPGRADE_GRUB = """
    cd /tmp
    dpkg-deb --raw-extract /srv/repo/pool/main/grub-efi-amd64_*.deb newer
    sed -i 's/^Version: .*/&+lab1/' newer/DEBIAN/control
    dpkg-deb --build newer newer.deb
    DEBIAN_FRONTEND=noninteractive apt-get install -y ./newer.deb
"""


def convert_onto_one_half(guest, half, secret):
    member = f"{half.by_id}-part2"
    guest.run(
        f"mdadm /dev/md0 --fail {member}; udevadm settle; mdadm /dev/md0 --remove {member}; "
        f"mdadm --zero-superblock {member}; udevadm settle"
    )
    convert = checks.write_answers(
        guest,
        half.by_id,
        pool={"encryption": "luks", "compression": "lz4"},
        swap={"kind": "partition", "size": "256M"},
    )
    guest.run(f"{convert} --install-missing {secret}; zinstall trial")
    return checks.source_manifest(guest)


def attach(guest, disk, secret):
    guest.run(f"zinstall attach {disk.by_id} --erase {disk.by_id} --install-missing {secret}")
    assert guest.output("zpool status -x") == "all pools are healthy"
    for pool in ("rpool", "bpool"):
        checks.assert_shape(guest, pool, "mirror", 2)


def upgrade_grub_and_initramfs(guest, second):
    """The second disk loses its loaders first, so it boots only if the upgrade reaches it."""
    guest.run(f"mount {second.by_id}-part2 /mnt; rm -r /mnt/EFI; umount /mnt")
    guest.run(UPGRADE_GRUB)
    guest.run(f"mount -o ro {second.by_id}-part2 /mnt; ls /mnt/EFI/BOOT/BOOTX64.EFI; umount /mnt")
    guest.run("update-initramfs -u")


def boot_alone(bench, disk, *blank):
    return bench.boot(bench.throwaway(disk), *blank, passphrase=PASSPHRASE, fresh_firmware=True)


def test_from_md_raid_to_a_mirror(make_bench):
    bench = make_bench(MD_RAID)
    kept, freed = bench.old_disks
    guest = bench.boot(kept, freed)
    secret = f"--passphrase-file {checks.write_secret(guest, 'passphrase', PASSPHRASE)}"
    expected = convert_onto_one_half(guest, freed, secret)
    guest.power_off()

    guest = bench.boot(kept, freed, passphrase=PASSPHRASE)
    checks.assert_new_system(guest, swap=[checks.ENCRYPTED_SWAP])
    checks.assert_matches(guest, expected)
    guest.run("zinstall commit")
    attach(guest, kept, secret)
    upgrade_grub_and_initramfs(guest, kept)
    checks.assert_next_boot_works(guest)
    guest.power_off()

    guest = boot_alone(bench, freed)
    checks.assert_degraded_system(guest, expected)

    guest = boot_alone(bench, kept, bench.new)
    checks.assert_degraded_system(guest, expected)
    checks.assert_next_boot_works(guest)
    attach(guest, bench.new, secret)
    assert "raid1" in checks.layers_under(guest, checks.ENCRYPTED_SWAP)
    guest.power_off()

    guest = boot_alone(bench, bench.new)
    checks.assert_degraded_system(guest, expected)
