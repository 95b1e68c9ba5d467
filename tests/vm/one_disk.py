"""A machine with one disk, on its way from Debian's layout to ZFS alone."""

import dataclasses
import json
import time

import tomli_w

from tests.lab.flavours import SOURCE_PASSPHRASE
from tests.lab.guest import BOOT_SECONDS, SHARE
from tests.vm import checks, switching

MIB = 1024 * 1024
DISK = "/dev/disk/by-id/virtio-OLD"
FOLDERS = f"{checks.OWNERS_FOLDERS} /usr/bin"
SECRET = "plum and thunder 81"
# Long lines would hold up the serial line, and a cut would come late.
BRIEFLY = "| grep --line-buffered -vE 'kind.: .(output|exit)'"
ORDINARY = ["bios", "efi", "bpool", "swap", "rpool"]
LOG = "cat /run/initramfs/zinstall-shrink.log"
RECLAIM = f"zinstall reclaim --erase {DISK}"


def command(node, words):
    return {"node": node, "kind": "command", "text": lambda text: words in text}


class OneDisk:
    def __init__(self, bench, encryption="none", volatile=False):
        self.bench, self.encryption = bench, encryption
        self.disk = dataclasses.replace(bench.old, volatile=volatile)
        self.boot_old()
        checks.write_secret(self.guest, "secret", SECRET)
        checks.write_secret(self.guest, "old-secret", SOURCE_PASSPHRASE)
        self.unlock = f"--passphrase-file {SHARE}/secret" * (encryption != "none")
        self.unlock_old = f"--source-passphrase-file {SHARE}/old-secret" * bool(
            bench.flavour.passphrase
        )
        self.resume = f"zinstall resume {self.unlock} {self.unlock_old}"
        self.guest.run("systemctl stop ledger")
        self.expected = checks.source_manifest(self.guest, FOLDERS)
        self.guest.run("systemctl start ledger; sync")
        self.first_table = self.table()

    def run(self, script, expect=0):
        return self.guest.run(script, expect)

    def boot_old(self):
        self.guest = self.bench.boot(self.disk, passphrase=self.bench.flavour.passphrase)
        assert self.guest.output("findmnt -no FSTYPE /") in ("ext4", "btrfs")

    def boot_new(self):
        self.guest = self.bench.boot(self.disk, passphrase=self.unlock and SECRET)
        assert self.guest.output("findmnt -no SOURCE /") == "rpool/ROOT/debian"

    def assert_whole(self):
        checks.assert_running(self.guest)
        checks.assert_matches(self.guest, self.expected, FOLDERS)

    def table(self):
        columns = "PARTN,START,SIZE,PARTLABEL,PARTUUID"
        listing = self.guest.output(f"lsblk -Jbl -o TYPE,{columns} {DISK}")
        rows = (row for row in json.loads(listing)["blockdevices"] if row["type"] == "part")
        return sorted(rows, key=lambda row: row["start"])

    def converting(self, **target):
        answers = {
            "version": 1,
            "target": {"disks": [DISK], "space": "shrink", "has_backup": True, **target},
            "pool": {"compression": "lz4", "encryption": self.encryption, "console_access": True},
            "upkeep": {"boot_environments": self.encryption == "native"},
        }
        if self.bench.flavour.passphrase and self.encryption == "none":
            answers["swap"] = {"kind": "none"}  # the lab lacks the package for zram
        answers["target"] = {k: v for k, v in answers["target"].items() if v is not None}
        (self.guest.share / "answers.toml").write_text(tomli_w.dumps(answers))
        options = f"--change {DISK} --install-missing {self.unlock} {self.unlock_old}"
        return f"zinstall convert --config {checks.ANSWERS} {options}"

    def until_the_reboot(self, line):
        assert "Reboot now" in " ".join(self.run(line, expect=4).output.split())
        self.guest.power_off()

    def shrink(self, options=""):
        self.until_the_reboot(f"{self.converting()} {options}")
        self.boot_old()
        assert "The filesystem is shrunk" in self.run(LOG).output

    def cut_the_boot_after(self, words, seconds, bytes_per_second):
        """With the disk slowed down, so that the cut comes in the middle of what follows."""
        guest = self.bench.start(self.disk)
        guest.console.expect(words, timeout=BOOT_SECONDS)
        guest.slow_down(self.disk, bps_wr=bytes_per_second)
        time.sleep(seconds)
        guest.cut_power()

    def cut_at(self, line, moment):
        checks.run_until_event(self.guest, line, BRIEFLY, **moment)
        self.guest.cut_power()

    def switch(self):
        switching.switch(self.guest, self.unlock)
        self.boot_new()
        self.assert_whole()
        switching.assert_committed(self.guest)

    def try_and_commit(self):
        self.run("zinstall trial")
        self.guest.power_off()
        self.boot_new()
        self.assert_whole()
        self.run(f"zinstall commit {self.unlock_old}")

    def reclaim(self):
        secret = self.unlock * (self.encryption == "luks")
        return self.run(f"{RECLAIM} {secret} {self.unlock_old}").output

    def assert_fills_the_disk(self):
        table, size = self.table(), int(self.guest.output(f"blockdev --getsize64 {DISK}"))
        assert [(row["partn"], row["partlabel"]) for row in table] == [
            (number, f"zinstall-{role}") for number, role in enumerate(ORDINARY, 1)
        ]
        assert sum(row["size"] for row in table) > size - 16 * MIB
        pool = int(self.guest.output("zpool list -Hpo size rpool"))
        assert pool > table[-1]["size"] - 600 * MIB
        assert "No problems found" in self.guest.output(f"sgdisk --verify {DISK}")

    def assert_on_zfs_alone(self):
        self.guest.power_off()
        self.boot_new()
        self.assert_whole()
        self.assert_fills_the_disk()
        swap = checks.ENCRYPTED_SWAP if self.unlock else f"{DISK}-part4"
        checks.assert_new_system(self.guest, swap=[swap])
        assert self.guest.output("findmnt -no SOURCE /boot/efi") == "/dev/vda2"
        checks.assert_next_boot_works(self.guest)
        if self.bench.flavour.uefi:
            entries = self.guest.output("efibootmgr | grep HD | cut -f1").split("\n")
            assert [entry[10:] for entry in entries] == ["Debian on ZFS"]

    def health_codes(self):
        findings = self.run("zinstall health --json", expect=None).json()["findings"]
        return {finding["code"] for finding in findings}
