"""What the scenarios of the switch share."""

import re

import pexpect

from tests.lab.guest import SHARE
from tests.vm import checks

SHUTDOWN_SECONDS = 600


def begin(guest, options=""):
    """Returns once the machine has been asked to reboot, with all that was said until then."""
    guest.console.sendline(f"PATH={SHARE}/bin:$PATH zinstall switch --yes {options}; echo END$?")
    assert guest.console.expect(["Rebooting. The last", r"END\d"], timeout=1500) == 0, (
        guest.console.before
    )
    return " ".join(guest.console.before.split())


def await_reset(guest, seconds=SHUTDOWN_SECONDS):
    """Returns what the console showed."""
    guest.console.expect(pexpect.EOF, timeout=seconds)
    shown = guest.console.before
    guest.cut_power()
    return shown


def switch(guest, options=""):
    said = begin(guest, options)
    shown = await_reset(guest)
    assert "The new system starts next" in shown, shown
    return said


def notice(guest):
    """All that a login shows."""
    return " ".join(
        guest.output("run-parts /etc/update-motd.d; cat /run/motd.d/* 2>&- || true").split()
    )


def assert_old_system(guest, phrase):
    guest.run("systemctl is-system-running --wait || true")
    assert guest.output("findmnt -no FSTYPE /; zpool list -H") == "ext4"
    assert phrase in notice(guest)
    assert phrase in " ".join(guest.output("zinstall status").split())


def assert_committed(guest):
    assert guest.output("zfs get -Ho value org.zinstall:booted rpool") == "yes"
    guest.run("test ! -e /boot/grub/zinstall-held && grep -x committed /boot/efi/zinstall/switch")
    committed, first_service = guest.output(
        "systemctl show --value -p ActiveEnterTimestampMonotonic zinstall-arrive ledger"
    ).split()
    assert 0 < int(committed) < int(first_service)
    guest.run("test ! -e /etc/systemd/system/zinstall-old-system.service")


class Acknowledgements:
    """What a busy flavour's PostgreSQL and container have reported as stored, in any boot."""

    def __init__(self, bench):
        self._path = bench.folder / "acknowledged"
        port = f"file,id=reports,append=on,path={self._path}"
        self.port = ["-chardev", port, "-serial", "chardev:reports"]

    def tokens(self):
        return re.findall(r"(?:row|note)-[0-9a-f-]{36}", self._path.read_text())

    def await_both(self, guest):
        known = len(self.tokens())
        for _ in range(100):
            if {token[:3] for token in self.tokens()[known:]} == {"row", "not"}:
                return
            guest.run("sleep 2")
        raise AssertionError(guest.output("systemctl --failed; docker ps -a"))

    def assert_stored(self, guest, tokens):
        self.await_both(guest)
        stored = guest.output(
            "setpriv --reuid postgres psql -Atc 'TABLE orders'\n"
            "cat /var/lib/docker/volumes/notes/_data/all"
        )
        assert not set(tokens) - set(stored.split())


def switch_while_busy(guest, reports, begin_switch):
    """Returns all that was acknowledged, of which some of each kind came in the shutdown."""
    reports.await_both(guest)
    begin_switch()
    before = len(reports.tokens())
    shown = await_reset(guest)
    assert all(text in shown for text in ("Final pass", "The new system starts next")), shown
    assert any(token.startswith("note") for token in reports.tokens()[before:])
    assert any(token.startswith("row") for token in reports.tokens()[before - 6 :])
    return reports.tokens()


def prepare(guest, bench, options="", **pool):
    convert = checks.write_answers(guest, bench.new.by_id, pool={"compression": "lz4", **pool})
    started = "systemctl show --value -p InvocationID ledger"
    before = guest.output(started)
    guest.run(f"{convert} --prepare {options}")
    assert guest.output(started) == before
    assert guest.run("zinstall status --json").json()["state"] == "prepared"
