"""What the scenarios do to a guest, and what they expect of it."""

import json

import tomli_w

from tests.lab.guest import SHARE

OWNERS_FOLDERS = "/home /srv /opt /var/lib/ledger /var/tmp/kept"
ANSWERS = f"{SHARE}/answers.toml"


def write_answers(guest, disk, **tables):
    """Returns the command that converts with them."""
    target = {"disks": [disk], **tables.pop("target", {})}
    (guest.share / "answers.toml").write_text(
        tomli_w.dumps({"version": 1, "target": target, **tables})
    )
    return f"zinstall convert --config {ANSWERS} --erase {disk}"


def journal(guest):
    return json.loads(guest.output("cat /var/lib/zinstall/journal.json"))


def node_states(guest):
    return {node["name"]: node["state"] for node in journal(guest)["nodes"]}


def manifest(guest, folders=OWNERS_FOLDERS):
    listing = guest.output(f"manifest {folders}")
    return dict(line.split("\t") for line in listing.split("\n"))


def source_manifest(guest, folders=OWNERS_FOLDERS, without=()):
    """Taken while the services are stopped. The ledger is left out, since each boot adds to it."""
    assert guest.output("tail -n 1 /var/lib/ledger/entries") == "closed"
    found = manifest(guest, folders)
    assert len(found) > 20
    ledger = guest.output("cat /var/lib/ledger/entries")
    absent = tuple(f"b'{path}{ending}" for path in without for ending in ("'", "/"))
    return {path: facts for path, facts in found.items() if not path.startswith(absent)}, ledger


def assert_matches(guest, expected, folders=OWNERS_FOLDERS):
    files, ledger = expected
    found, changing = manifest(guest, folders), {"b'/var/lib/ledger/entries'": None}
    assert found | changing == files | changing
    assert guest.output("cat /var/lib/ledger/entries").startswith(ledger)


def assert_running(guest):
    state = guest.run("systemctl is-system-running --wait", expect=None).output
    assert state == "running", guest.output("systemctl --failed; journalctl -b -p err")


def assert_new_system(guest, pool="rpool", boot_pool="bpool"):
    assert_running(guest)
    sources = guest.output(
        "for m in / /boot /home /var/log; do findmnt -no SOURCE $m; done"
    ).split()
    assert sources == [
        f"{pool}/ROOT/debian",
        f"{boot_pool}/BOOT/debian",
        f"{pool}/home",
        f"{pool}/var/log",
    ]
    arguments = guest.output("cat /proc/cmdline").split()
    assert {"owner.argument=kept", "console=ttyS0,115200", "quiet"} <= set(arguments)
    assert not [word for word in arguments if word.startswith("resume=")]
    assert guest.output("zpool status -x") == "all pools are healthy"
    assert guest.output("swapon --show") == ""
    guest.run("mountpoint /boot/efi && systemctl is-active ledger ssh")


def assert_old_system(guest):
    assert_running(guest)
    assert guest.output("findmnt -no FSTYPE /") == "ext4"
    assert guest.output("zpool list -H") == ""
    guest.run("systemctl is-active ledger && test ! -s /etc/zfs/zpool.cache")


def keep_unpacked_zipapp(guest):
    """Unpacking and compiling take 20 s under emulation, which adds up over a dozen boots."""
    guest.run(
        f"if [ -e {SHARE}/unpacked.tar ]; then tar -C /dev/shm -xf {SHARE}/unpacked.tar; "
        f"elif zinstall --help; then cd /dev/shm; tar -cf {SHARE}/unpacked.tar zinstall-app-0; fi"
    )


def run_until_event(guest, command_line, through="", **wanted):
    """Start a command in the foreground, and return as soon as it prints such an event."""
    guest.console.sendline(f"PATH={SHARE}/bin:$PATH {command_line} --json {through}")
    while True:
        guest.console.expect([r'(\{"kind": [^\n]*\})\r', r"(zinstall: [^\n]*)\r"], timeout=600)
        line = guest.console.match[1]
        assert line.startswith("{"), line
        event = json.loads(line)
        if all(
            test(event.get(key)) if callable(test) else event.get(key) == test
            for key, test in wanted.items()
        ):
            return event
        assert event["kind"] != "end", event


def well_into_the_copy(files):
    return {
        "node": "copy",
        "progress": lambda p: p and p.get("total") and p.get("files", 0) > files,
    }
