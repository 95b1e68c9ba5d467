"""The first pass onto real ZFS: a lab guest copies its own root filesystem into a new pool."""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.benchmarks.copying import show
from tests.lab.bench import Bench
from tests.lab.flavours import SMALL_BIOS, STOCK_UEFI

DISK = "/dev/disk/by-id/virtio-NEW"
# Once only: given a disk that has partitions, ZFS makes them anew and can lose a race with udev.
PARTITION = f"zpool create -m none bench {DISK}; zpool destroy bench; udevadm settle"
POOL = (
    "zpool create -f -o ashift=12 -o cachefile=none -O compression=zstd -O acltype=posixacl "
    f"-O xattr=sa -O dnodesize=auto -O relatime=on -m /run/new bench {DISK}-part1"
)
COPY = "XDG_CACHE_HOME=$(mktemp -dp /run) zinstall copy {} /run/new --delete"
TOOLS = {
    "rsync loop": "rsync -aSHAXx --delete /run/old/ /run/new/",
    "zinstall": COPY.format("/run/old"),
    "zinstall, an empty folder": COPY.format("$(mktemp -dp /run)"),
}


def benchmark(repeats):
    for flavour in (SMALL_BIOS, STOCK_UEFI):
        compare_on(flavour, repeats)


def compare_on(flavour, repeats):
    times = defaultdict(list)
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as name,
        Bench(Path(name), flavour) as bench,
    ):
        guest = bench.boot(bench.old, bench.new)
        guest.run("mkdir /run/old; mount --bind --make-private / /run/old; zinstall copy --help")
        guest.run(PARTITION)
        entries, size = guest.output("du -s --inodes /run/old; du -sh /run/old").split()[::2]
        print(f"Onto ZFS, in the {flavour.name} guest: {int(entries):,} entries, {size}")
        for _ in range(repeats):
            for tool, line in TOOLS.items():
                guest.run(f"{POOL}; sync; echo 3 >/proc/sys/vm/drop_caches")
                started = time.monotonic()
                guest.run(f"{line}; zpool sync bench")
                times[tool].append(time.monotonic() - started)
                guest.run("zpool destroy bench")
    median = show(times)
    print(f"  The loop's first pass over ours: {median['rsync loop'] / median['zinstall']:.2f}")
