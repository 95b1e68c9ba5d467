"""The whole job by keystrokes: a busy stock system whose services are stopped, under the shim."""

import re

import pytest

from tests.lab.flavours import STOCK_UEFI
from tests.lab.guest import SHARE
from tests.lab.terminal import Terminal
from tests.vm import busy, checks

pytestmark = pytest.mark.vm
SWAP = "/dev/nvme0n1p4"


def firmware(guest):
    """The boot order, and the entry of the old system."""
    return guest.output("efibootmgr | grep -E '^BootOrder|^Boot....\\* debian'")


def walk_to_the_review(terminal):
    terminal.wait_for("Convert this system")
    terminal.press("enter")
    terminal.wait_for(
        "/dev/nvme0n1", "serial NEW, health ok", "can be shared: it holds the running system"
    )
    terminal.press("enter")
    terminal.wait_for(
        "ashift 12", "512-byte physical sectors", "compression zstd", "during one reboot"
    )
    terminal.press("up", "up", "enter")  # around the top, and past the packages
    terminal.wait_for("The final pass", "< switch >")
    terminal.press("right", "enter")
    terminal.wait_for("with the services stopped")
    terminal.press("down", "down", "enter")
    terminal.wait_for("on this system: gdisk", "in the copy only: zfs-initramfs")
    terminal.press("enter")
    terminal.wait_for("Everything on /dev/nvme0n1 will be erased", "serial NEW")
    terminal.wait_for("entries to copy", "Expected downtime", "To begin, type", timeout=600)


def test_wizard_conversion_boots(make_bench):
    bench = make_bench(STOCK_UEFI, bus="nvme")
    guest = bench.boot(bench.old, bench.new)
    entries, initramfs = firmware(guest), guest.output("sha256sum /boot/initrd.img-*")
    busy.set_up(guest)

    terminal = Terminal.in_guest(guest, "zinstall")
    walk_to_the_review(terminal)
    terminal.press("f2")
    terminal.wait_for("Save as")
    terminal.press("ctrl+u", f"{SHARE}/saved.toml", "enter")
    terminal.wait_for("Saved as")
    terminal.press("yes", "enter")
    terminal.wait_for("Nothing is erased until")
    terminal.press("ctrl+u", "erase nvme0n1", "enter")
    terminal.wait_for("Live pass 1", "MiB/s", "%, about", timeout=600)
    terminal.press("ctrl+c")
    terminal.wait_for("Leave it running")
    terminal.press("down", "enter")
    terminal.wait_for_shell()

    terminal = Terminal.in_guest(guest, "zinstall")
    terminal.wait_for("Converting", "[ok] Create the pools")
    last_screen = ("What to do next", "Services are still stopped", "Start the services again")
    terminal.wait_for(*last_screen, "Changes made from now on stay on the old disk", timeout=1800)
    terminal.press("enter")
    terminal.wait_for_shell()

    assert 'disks = [\n    "/dev/disk/by-id/nvme-' in (guest.share / "saved.toml").read_text()
    assert firmware(guest) == entries
    assert guest.output("sha256sum /boot/initrd.img-*") == initramfs
    guest.run("dpkg -s gdisk && ! dpkg -s zfs-initramfs")
    assert set(checks.node_states(guest).values()) == {"done"}
    busy.assert_log_was_cut_under_the_copy(guest)
    expected = checks.source_manifest(guest, busy.FOLDERS)
    guest.run("zinstall start-services; systemctl is-active ledger cron")
    entry = checks.journal(guest)["firmware_entry"]
    guest.run("zinstall trial --even-if-stale")
    guest.power_off()

    guest = bench.boot(bench.old, bench.new)
    checks.assert_new_system(guest, swap=[SWAP])
    assert f"BootCurrent: {entry}" in guest.output("efibootmgr")
    checks.assert_matches(guest, expected, busy.FOLDERS)
    busy.assert_holes_carried_over(guest)
    # What a GRUB upgrade does must leave the old system's entry alone too.
    guest.run("dpkg-reconfigure -f noninteractive grub-efi-amd64")
    assert firmware(guest).split("\n")[1] == entries.split("\n")[1]
    guest.power_off()

    guest = bench.boot(bench.new, fresh_firmware=True)
    checks.assert_new_system(guest, swap=[SWAP])
    guest.power_off()

    guest = bench.boot(bench.old, bench.new)
    checks.assert_old_system(guest)
    assert firmware(guest).split("\n")[1] == entries.split("\n")[1]
    assert (
        re.search(r"BootCurrent: (\w+)", guest.output("efibootmgr"))[1]
        == re.search(r"Boot(\w{4})\*", entries)[1]
    )

    guest.run("zinstall abort --wipe /dev/vda", expect=2)
    guest.run("zinstall abort")
    assert "on ZFS" not in guest.output("efibootmgr")
    assert "rpool" in guest.output("lsblk -no LABEL /dev/nvme0n1")
    assert "has been booted" in guest.run("zinstall abort --wipe /dev/nvme0n1", expect=3).output
    guest.run("zinstall abort --wipe /dev/nvme0n1 --even-if-booted")
    assert (
        guest.output("wipefs /dev/nvme0n1*; zpool import 2>&1 || true")
        == "no pools available to import"
    )
