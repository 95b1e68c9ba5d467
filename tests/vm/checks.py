"""What the scenarios do to a guest, and what they expect of it."""

import filecmp
import json
import re
import shutil

import tomli_w

from tests.lab.base import base_tree, kernel_version
from tests.lab.guest import SHARE

OWNERS_FOLDERS = "/home /srv /opt /var/lib/ledger /var/tmp/kept"
ANSWERS = f"{SHARE}/answers.toml"
ENCRYPTED_SWAP = "/dev/mapper/zinstall-swap"


def write_answers(guest, *disks, **tables):
    """Returns the command that converts with them. With `swap={}`, swap follows the source."""
    tables.setdefault("swap", {"kind": "none"})
    target = {"disks": list(disks), **tables.pop("target", {})}
    (guest.share / "answers.toml").write_text(
        tomli_w.dumps({"version": 1, "target": target, **tables})
    )
    return f"zinstall convert --config {ANSWERS}" + "".join(f" --erase {disk}" for disk in disks)


def write_secret(guest, name, secret):
    """Returns the file's path in the guest."""
    (guest.share / name).write_text(f"{secret}\n")
    return f"{SHARE}/{name}"


def load_drivers(guest, *names):
    """A trimmed flavour has lost these, so they come from the tree that it was made of."""
    modules = base_tree() / "usr/lib/modules" / kernel_version(base_tree())
    lines = (line.replace(":", "").split() for line in (modules / "modules.dep").open())
    needs = [line for line in lines if line[0].rpartition("/")[2].partition(".")[0] in names]
    paths = [modules / path for path in dict.fromkeys(p for line in needs for p in line[::-1])]
    for path in paths:
        shutil.copy(path, guest.share)
    loaded = (f"/sys/module/{path.name.partition('.')[0].replace('-', '_')}" for path in paths)
    pairs = zip(loaded, paths, strict=True)
    guest.run("\n".join(f"[ -d {sign} ] || insmod {SHARE}/{path.name}" for sign, path in pairs))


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


def assert_new_system(guest, pool="rpool", boot_pool="bpool", swap=()):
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
    assert active_swap(guest) == [guest.output(f"realpath {device}") for device in swap]
    guest.run("mountpoint /boot/efi && systemctl is-active ledger ssh")


def assert_next_boot_works(guest):
    findings = guest.run("zinstall health --json", expect=None).json()["findings"]
    assert [f["code"] for f in findings if f["code"].startswith("boot")] == ["boot-audited"], (
        findings
    )


def active_swap(guest):
    return guest.output("swapon --show=NAME --noheadings").split()


def layers_under(guest, device):
    """The kinds of block device from this one down to the disks, such as crypt, raid1 and part."""
    return guest.output(f"lsblk --inverse --list --noheadings -o TYPE {device}").split()


def vdevs(guest, pool):
    """The pool's groups, such as mirror-0, and the paths of its members."""
    lines = guest.output(f"zpool list -vHP -o name {pool}").split("\n")[1:]
    names = [line.split()[0] for line in lines]
    members = [name for name in names if name.startswith("/")]
    return [name for name in names if name not in members], members


def assert_shape(guest, pool, group, width):
    groups, members = vdevs(guest, pool)
    assert (groups, len(members)) == ([f"{group}-0"], width)


def assert_luks_mirror(guest):
    """Both pools and the swap on two disks, with only the boot pool in the clear."""
    assert_new_system(guest, swap=[ENCRYPTED_SWAP])
    for pool in ("rpool", "bpool"):
        assert_shape(guest, pool, "mirror", 2)
    for member in vdevs(guest, "rpool")[1]:
        assert re.fullmatch(r"/dev/mapper/zinstall-[0-9a-f]{8}", member)
        assert layers_under(guest, member) == ["crypt", "part", "disk"]
    assert layers_under(guest, ENCRYPTED_SWAP) == ["crypt", "raid1", *["part", "disk"] * 2]


def assert_degraded_system(guest, expected):
    """Does not wait for the end of the boot, which waits in turn for the missing disk."""
    assert guest.output("findmnt -no SOURCE /; findmnt -no SOURCE /boot").split() == [
        "rpool/ROOT/debian",
        "bpool/BOOT/debian",
    ]
    assert guest.output("zpool list -Ho health rpool bpool").split() == ["DEGRADED"] * 2
    assert_matches(guest, expected)
    guest.run("timeout 120 sh -c 'until swapon --show | grep -q /dev/; do sleep 2; done'")


def assert_old_system(guest):
    assert_running(guest)
    assert guest.output("findmnt -no FSTYPE /") == "ext4"
    assert guest.output("zpool list -H") == ""
    guest.run("systemctl is-active ledger && test ! -s /etc/zfs/zpool.cache")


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


def copies_of(disks):
    """An overlay takes every write, so one that stays the same shows that there were none."""
    return {disk.path: shutil.copy(disk.path, disk.path.with_suffix(".before")) for disk in disks}


def assert_unchanged(copies):
    for path, copy in copies.items():
        assert filecmp.cmp(path, copy, shallow=False), f"{path.name} was written to"
