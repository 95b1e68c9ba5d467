"""A running Debian 12 on LUKS and LVM, with answers that name nothing but the target."""

import pytest

from tests.lab.flavours import LUKS_LVM, SOURCE_PASSPHRASE
from tests.vm import checks

pytestmark = pytest.mark.vm
PASSPHRASE = "a new one for the pool"
# As a hook that copies a folder would leave it, without the minutes that a build takes.
PUT_KEY_IN_THE_IMAGE = """
    image=/boot/initrd.img-$(uname -r); cp -p $image /root/image
    install -D /etc/keys/data.key /run/extra/conf/anything
    (cd /run/extra; find . | cpio --quiet -o -H newc; cat /root/image) >$image
"""
RESTORE_THE_IMAGE = "mv /root/image /boot/initrd.img-$(uname -r)"


def test_plain_answers_keep_it_encrypted(make_bench):
    bench = make_bench(LUKS_LVM)
    guest = bench.boot(*bench.old_disks, bench.new, passphrase=SOURCE_PASSPHRASE)
    secret = checks.write_secret(guest, "passphrase", PASSPHRASE)
    convert = checks.write_answers(guest, bench.new.by_id, swap={})
    convert += f" --install-missing --passphrase-file {secret}"

    guest.run(PUT_KEY_IN_THE_IMAGE)
    refusal = guest.run(f"{convert} --until prerequisites", expect=None)
    guest.run(RESTORE_THE_IMAGE)

    guest.run(convert)
    log = guest.output("zinstall log")
    expected = checks.source_manifest(guest)
    guest.power_off()

    guest = bench.boot(bench.new, bench.old_disks[1], passphrase=PASSPHRASE)
    checks.assert_new_system(guest, swap=[checks.ENCRYPTED_SWAP])
    checks.assert_matches(guest, expected)
    assert set(guest.output("zfs get -rHo value encryption rpool").split()) == {"aes-256-gcm"}
    assert checks.layers_under(guest, checks.ENCRYPTED_SWAP) == ["crypt", "part", "disk"]
    assert guest.output("cat /data/file") == "elsewhere"
    assert refusal.status == 3
    assert "would hold the key /etc/keys/data.key" in " ".join(refusal.output.split())
    assert "mkinitramfs -o /run/zinstall-draft/" in log
