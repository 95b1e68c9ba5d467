"""One conversion onto a USB disk, through every other kind of trouble, and a sync after it."""

import dataclasses
import re
import time

import pytest

from tests.lab.flavours import SMALL_UEFI
from tests.lab.guest import PROMPT
from tests.lab.terminal import Terminal
from tests.vm import checks

pytestmark = pytest.mark.vm
WORKER = "$(systemctl show -P MainPID zinstall-worker)"
RESUME_UNTIL_IT_WRITES = """
    reports() { grep -c '"total_files"' /var/lib/zinstall/events.jsonl; }
    before=$(reports)
    zinstall resume >/run/said 2>&1 &
    until [ "$(reports)" -gt $((before + 2)) ]; do sleep 1; kill -0 $!; done
"""
LEFT_RUNNING = "pgrep -a 'rsync|python|zinstall' || true"
WAIT_FOR_END = "while systemctl is-active -q zinstall-worker; do sleep 1; done"
DAMAGED = "/var/tmp/kept/damaged"
BULK = "/home/owner/bulk"
OUTSIDE_IMPORT = "zpool import -N -R /mnt rpool"


def plant_a_file_to_damage(guest):
    """Returns a sector of the old disk that the file lies on."""
    guest.run(
        f"mkdir /var/tmp/kept; head -c 1M /dev/urandom >{DAMAGED}; echo fine >{DAMAGED}.not; sync"
    )
    block = re.search(
        r"(?m)^\s*0:\s+\d+\.\.\s*\d+:\s+(\d+)", guest.output(f"filefrag -e -b512 {DAMAGED}")
    )[1]
    return int(guest.output("cat /sys/class/block/vda2/start")) + int(block) + 64


def interrupt_the_worker(guest, convert):
    checks.run_until_event(guest, convert, **checks.well_into_the_copy(100))
    guest.console.send("\x03")
    guest.console.expect('"outcome": "interrupted"', timeout=120)
    guest.console.expect(PROMPT)
    assert checks.node_states(guest)["copy"] == "interrupted"
    assert guest.output(f"zpool list -H; {WAIT_FOR_END}; {LEFT_RUNNING}") == ""

    for signal in ("TERM", "KILL"):
        guest.run(f"{RESUME_UNTIL_IT_WRITES} kill -{signal} {WORKER}; wait $!", expect=1)
        assert "zinstall resume" in guest.output("cat /run/said")
        assert guest.output(f"{WAIT_FOR_END}; sleep 1; {LEFT_RUNNING}") == ""
        assert guest.run("zinstall status --json").json()["state"] == "interrupted"


def unplug_after_a_closed_terminal(bench, guest):
    guest.run(
        f"{RESUME_UNTIL_IT_WRITES} kill -HUP $!; sleep 2; systemctl is-active zinstall-worker"
    )
    guest.run("systemd-inhibit --list | grep zinstall")
    assert "Another zinstall is running" in guest.run("zinstall resume", expect=3).output
    terminal = Terminal.in_guest(guest, "zinstall")
    terminal.wait_for("Converting", "[>>] Copy while running")
    guest.unplug(bench.new)
    unplugged = time.monotonic()
    terminal.wait_for("was unplugged or stopped answering", "reboot", timeout=60, unless=None)
    print(f"Told of the unplugged disk after {time.monotonic() - unplugged:.0f} s")
    terminal.press("down", "enter")
    terminal.wait_for("Arrows, PgUp/PgDn scroll", timeout=20, unless=None)
    terminal.press("ctrl+c")
    terminal.wait_for_shell()
    guest.run("systemctl is-active ssh; zinstall status", timeout=60)
    assert "eboot" in guest.run("zinstall resume", expect=3, timeout=90).output
    guest.run("sync --file-system /")


def resume_without_the_state_folder(bench, guest):
    assert "swapped for another" in guest.run("zinstall resume", expect=3).output
    assert guest.output("wipefs /dev/sda") == ""
    guest.plug_in(bench.new)
    guest.run("until [ -e /dev/sdb4 ]; do sleep 1; done; udevadm settle")

    guest.run("""sed -i '2s/"version": 1/"version": 2/' /var/lib/zinstall/journal.json""")
    assert "newer zinstall" in guest.run("zinstall resume", expect=3).output
    guest.run("truncate -s 100 /var/lib/zinstall/journal.json")
    assert guest.run("zinstall status --json 2>/run/said").json()["node"] == "copy"
    assert "EFI partition is used instead" in guest.output("cat /run/said")
    guest.run("rm -r /var/lib/zinstall")
    waiting = guest.run("zinstall resume --json", expect=4).output
    assert f"{DAMAGED}: Input/output error" in waiting
    return int(re.findall(r'"total": (\d+)', waiting)[0])


def fill_the_target(guest):
    guest.run("zinstall resume --answer accept --until copy")
    guest.run(f"""
        {OUTSIDE_IMPORT}
        free=$(zfs get -Hpo value available rpool)
        zfs create -u -o refreservation=$((free - 20000000)) rpool/filler
        zpool export rpool
        head -c 60M /dev/urandom >{BULK}
    """)
    full = guest.run("zinstall resume", expect=4).output
    for words in (
        "The target is full",
        f"{BULK}: 60.0 MiB",
        "Services are still stopped",
        "zinstall start-services",
    ):
        assert words in full
    guest.run(f"{OUTSIDE_IMPORT}; zfs destroy rpool/filler; zpool export rpool")


def test_faults_then_sync(make_bench):
    bench = make_bench(SMALL_UEFI, bus="usb")
    guest = bench.boot(bench.old, bench.new)
    failing_old = dataclasses.replace(bench.old, bad_sector=plant_a_file_to_damage(guest))
    convert = checks.write_answers(
        guest, "/dev/sda", source={"exclude": ["/home/owner/scratch"]}, pool={"compression": "lz4"}
    )
    # Slow enough that the copy outlasts everything that is done to it.
    guest.slow_down(bench.old, bps_rd=2_000_000)
    interrupt_the_worker(guest, convert)
    unplug_after_a_closed_terminal(bench, guest)
    whole = int(
        re.search(
            r'"total": (\d+)', guest.output("grep -m 1 '\"total\"' /var/lib/zinstall/events.jsonl")
        )[1]
    )

    impostor = dataclasses.replace(
        bench.blank_disk("IMPOSTOR", "8G", "usb"), serial=bench.new.serial
    )
    guest = bench.boot(failing_old, impostor)
    checks.assert_old_system(guest)
    assert resume_without_the_state_folder(bench, guest) < whole * 0.9
    fill_the_target(guest)
    finished = guest.output(f"""
        zinstall resume --exclude {BULK} &
        until grep -q '"node": "boot"' /var/lib/zinstall/events.jsonl; do sleep 1; kill -0 $!; done
        dpkg --configure -a 2>&1 || true
        wait $!
    """)
    assert "frontend lock" in finished
    assert f"out of date in the copy: {DAMAGED}" in finished
    folders = "/home /srv /var/lib/ledger"
    expected = checks.source_manifest(guest, folders, without=["/home/owner/scratch", BULK])
    guest.power_off()

    guest = bench.boot(bench.new, fresh_firmware=True)
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected, folders)
    assert guest.output("ls /var/tmp/kept") == "damaged.not"
    guest.run("echo made on ZFS >/home/owner/tried-zfs")
    guest.power_off()

    guest = bench.boot(bench.old, bench.new)
    guest.run("""
        cd /home/owner; mv papers writing; rm shortcut; mkdir shortcut
        touch -r proc/notes /run/when; echo 'NOT THE REAL /PROC' >proc/notes
        touch -r /run/when proc/notes
    """)
    assert "finished" in guest.output("zinstall resume")
    assert "--overwrite-booted" in guest.run("zinstall sync", expect=4).output
    assert set(checks.node_states(guest).values()) == {"done"}
    guest.run("zinstall sync --overwrite-booted")
    assert guest.output("efibootmgr").count("Debian on ZFS") == 1
    expected = checks.source_manifest(guest, folders, without=["/home/owner/scratch", BULK])
    guest.power_off()

    # Out of its enclosure, on another bus.
    guest = bench.boot(dataclasses.replace(bench.new, bus="nvme"), fresh_firmware=True)
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected, folders)
    assert guest.output("ls /var/tmp/kept").split() == ["damaged", "damaged.not"]
    assert guest.output("cat /home/.zfs/snapshot/before-sync-*/owner/tried-zfs") == "made on ZFS"
