"""What the planner accepts at its limits, ZFS makes. What it refuses beyond them, ZFS refuses."""

import json
import shlex

import pytest

from tests.lab.flavours import SMALL_BIOS
from tests.lab.guest import SHARE
from tests.support.machines import blank_disks, codes, debian, plan_onto_all
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.sizes import short_size
from zinstall.planner import commands
from zinstall.planner.checks.datasets import own_room
from zinstall.planner.storage.naming import COUNTER_NAMES, DEEPEST_NESTING, LONGEST_NAME
from zinstall.system.runner import ENVIRONMENT

pytestmark = pytest.mark.vm
DEEPEST = "/a" * DEEPEST_NESTING
LONGEST = "/" + "n" * (LONGEST_NAME - len("rpool/"))
ODD = ["/srv/кино", "/srv/фото", "/srv/фото/raw", "/srv/a b@c%d=e", "/ROOT/x", "/" + "ж" * 127]
TUNINGS = {
    "/home": {"recordsize": "4K", "compression": "zstd-19", "quota": "1048576T"},
    "/var/log": {"recordsize": "1M", "compression": "zstd-fast"},
    "/var/tmp": {"compression": "gzip-9"},
}


def layout_for(disks=1, topology=None, **tables):
    plan = plan_onto_all(debian(*blank_disks(disks)), topology, **tables)
    assert codes(plan, "blocker") == []
    return plan.layout


def make_root_pool(guest, layout):
    """With the plan's own commands, but on files."""
    files = [f"/run/member{number}" for number in range(len(layout.disks))]
    words = [*commands.create_pool(layout, layout.root_pool).argv[: -len(files)], *files]
    datasets = [d for d in layout.datasets if d.name.startswith("rpool/")]
    lines = [
        # Outside a UTF-8 locale, ZFS cannot make a mount point whose name is not ASCII.
        f"export LC_ALL={ENVIRONMENT['LC_ALL']}",
        f"rm -f /run/member*; truncate -s 1G {' '.join(files)}",
        f"echo 'a passphrase' | {shlex.join(words)}",
        *(str(commands.create_dataset(dataset)) for dataset in datasets),
        *(f"zfs mount {n}" for n in layout.mounted_datasets.values() if n.startswith("rpool/")),
    ]
    guest.run("\n".join(lines))


def make_names_at_the_limits(guest):
    layout = layout_for(datasets={"add": [DEEPEST, LONGEST, *ODD], "tune": TUNINGS})
    make_root_pool(guest, layout)
    mounts = json.loads(guest.output("findmnt --list --json --types zfs"))["filesystems"]
    assert {m["target"].removeprefix(TARGET_ROOT) or "/": m["source"] for m in mounts} == {
        place: name for place, name in layout.mounted_datasets.items() if place != "/boot"
    }
    guest.run(f"zfs snapshot -r rpool@{'s' * (254 - LONGEST_NAME)}")
    # As a backup does, the deepest dataset is received whole and then in an increment.
    deepest, beside = f"rpool{DEEPEST}", f"rpool{DEEPEST[:-1]}b"
    guest.run(f"""
        zfs snapshot {deepest}@1; zfs snapshot {deepest}@2
        zfs send {deepest}@1 | zfs receive -u {beside}
        zfs send -i @1 {deepest}@2 | zfs receive -u {beside}
    """)


def meet_refusals_beyond_them(guest):
    for line, cause in {
        f"zfs create rpool{DEEPEST}/a": "nesting",
        f"zfs snapshot rpool{LONGEST}@{'t' * (255 - LONGEST_NAME)}": "too long",
        f"zfs create -o mountpoint=/{'ж' * 128} rpool/x": "too long",
        "zfs create -o quota=0k rpool/x": "quota",
        "zfs create -o quota=16k rpool/x": "space",
        "zfs create -o quota=999999999t rpool/x": "too large",
    }.items():
        refusal = guest.run(line, expect=None)
        assert (refusal.status != 0, cause in refusal.output) == (True, True), refusal.output
    guest.run("zpool destroy rpool")
    counters = guest.output("ls /proc/spl/kstat/zfs").split()
    assert set(counters) <= set(COUNTER_NAMES)


def live_within_the_least_quota(guest, ashift, **shape):
    pool = {"ashift": ashift, "encryption": "native"}
    least = short_size(own_room(layout_for(pool=pool, **shape)))
    tune = {"/var/log": {"quota": least}}
    make_root_pool(guest, layout_for(pool=pool, datasets={"tune": tune}, **shape))
    guest.run(f"""
        for name in copied install later; do
            echo $name > {TARGET_ROOT}/var/log/$name
            zfs snapshot rpool/var/log@$name
        done
        zfs get -H used,quota rpool/var/log
        zpool destroy rpool
    """)


def ask_the_running_system(guest, disk):
    library = "/usr/lib/x86_64-linux-gnu/libz.so.1"
    (guest.share / "answers.toml").write_text(f"""
        version = 1
        target.disks = ["{disk.by_id}"]
        source.exclude = ["/usr/share/doc", "/var/cache/apt", "/var/log", "{library}"]
        run.keep_running = ["systemd-journald.service", "udev.service", "typo.service"]
    """)
    output = guest.run(
        f"zinstall plan --scan --json --config {SHARE}/answers.toml", expect=3
    ).output
    findings = json.loads(output[output.index("{") :])["findings"]
    refused = (f for f in findings if f["code"] in ("exclude-essential", "keep-running"))
    assert [f["message"].split()[0] for f in refused] == [library, "udev.service", "typo.service"]


def test_the_limits_are_those_of_zfs(make_bench):
    bench = make_bench(SMALL_BIOS)
    guest = bench.rescue(bench.new)
    make_names_at_the_limits(guest)
    meet_refusals_beyond_them(guest)
    live_within_the_least_quota(guest, 12, disks=5, topology="raidz3")
    live_within_the_least_quota(guest, 16)
    ask_the_running_system(guest, bench.new)
