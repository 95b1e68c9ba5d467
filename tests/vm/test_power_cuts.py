"""One conversion, with the power cut inside every node, and every unflushed write lost."""

import dataclasses

import pytest

from tests.lab.flavours import SMALL_BIOS
from tests.vm import checks

pytestmark = pytest.mark.vm
# Long lines would hold up the serial line, and the cut would come a node late.
BRIEFLY = "| grep --line-buffered -vE 'kind.: .(output|exit)'"
FOLDERS = f"{checks.OWNERS_FOLDERS} /usr/bin /usr/sbin"
# The later steps are done five times over, so they get less to do.
BULKY = ["/var/log/journal", "/srv/repo"]


def command(words):
    return {"kind": "command", "text": lambda text: words in text}


CUTS = {
    "prerequisites": {"kind": "progress"},
    "partition": command("sgdisk --new"),
    "pools": command("compatibility=grub2"),
    "datasets": command("rpool/home"),
    "copy": checks.well_into_the_copy(2500),
    "quiesce": command("systemctl stop"),
    "final-copy": command("rsync"),
    "verify": {"kind": "progress"},
    "boot": command("update-initramfs"),
    "audit": command("unmkinitramfs"),
    "snapshot": command("zfs list"),
    "export": command("umount"),
}


def test_a_power_cut_in_every_node(make_bench):
    bench = make_bench(SMALL_BIOS)
    bench.old, bench.new = (dataclasses.replace(d, volatile=True) for d in (bench.old, bench.new))
    spare = bench.blank_disk("SPARE", "8G")
    guest = bench.boot_source(bench.old, bench.new)
    guest.run("mkfs.ext4 -q /dev/disk/by-id/virtio-NEW; udevadm settle")
    next_command = checks.write_answers(
        guest,
        "/dev/disk/by-id/virtio-NEW",
        source={"exclude": BULKY},
        pool={"compression": "lz4"},
        datasets={"drop": ["/root", "/srv/store", "/var/cache", "/var/tmp"]},
    )
    pool_guids = None

    for number, (node, moment) in enumerate(CUTS.items()):
        checks.run_until_event(guest, next_command, BRIEFLY, **{"node": node, **moment})
        guest.cut_power()
        # Every other time a blank disk takes the name that the target had.
        disks = (spare, bench.new) if number % 2 == 0 else (bench.new, spare)
        # Only the boot step could harm the old GRUB.
        guest = (bench.boot if node in ("boot", "export") else bench.boot_source)(bench.old, *disks)
        checks.assert_old_system(guest)
        assert checks.node_states(guest)[node] == "running"
        guest.run(f"echo {node} >>/home/owner/between-cuts; sync")
        if node == "datasets":
            pool_guids = checks.journal(guest)["pool_guids"]
            status = guest.run("zinstall status --json").json()
            assert (status["state"], status["node"]) == ("interrupted", node)
        next_command = "zinstall resume"

    guest.run(next_command)
    assert checks.journal(guest)["pool_guids"] == pool_guids
    assert guest.output("wipefs /dev/disk/by-id/virtio-SPARE") == ""
    expected = checks.source_manifest(guest, FOLDERS, without=BULKY)
    guest.power_off()

    guest = bench.boot(bench.new)
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected, FOLDERS)
    assert guest.output("grep -c PARTUUID /etc/fstab") == "1"
