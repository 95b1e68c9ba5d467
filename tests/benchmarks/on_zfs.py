"""The first pass onto real ZFS: a lab guest copies its own root filesystem into a new pool."""

import shlex
import shutil

from tests.benchmarks.copying import other_copiers
from tests.benchmarks.in_guest import Stopwatch, scratch_bench
from tests.lab.flavours import STOCK_UEFI

DISK = "/dev/disk/by-id/virtio-NEW"
# Once only: given a disk that has partitions, ZFS makes them anew and can lose a race with udev.
PARTITION = f"zpool create -m none bench {DISK}; zpool destroy bench; udevadm settle"
POOL = (
    "zpool create -f -o ashift=12 -o cachefile=none -O compression=zstd -O acltype=posixacl "
    f"-O xattr=sa -O dnodesize=auto -O relatime=on -m /run/new bench {DISK}-part1"
)
TOOLS = {
    "zinstall": "XDG_CACHE_HOME=$(mktemp -dp /run) zinstall copy /run/old /run/new --delete",
    **{tool: shlex.join(argv) for tool, argv in other_copiers("/run/old", "/run/new").items()},
}


def benchmark(repeats, table):
    watch = Stopwatch()
    with scratch_bench(STOCK_UEFI) as bench:
        for program in ("fpart", "fpsync"):
            shutil.copy(shutil.which(program), bench.folder / "share/bin")
        guest = bench.boot_source(bench.old, bench.new)
        guest.run(f"mount -m --bind --make-private / /run/old; {PARTITION}")
        entries, size = guest.output("du -s --inodes /run/old; du -sh /run/old").split()[::2]
        print(f"Onto ZFS, in a stock guest: {int(entries):,} entries, {size}")
        for _ in range(repeats):
            for tool, line in TOOLS.items():
                guest.run(POOL)
                watch.time(guest, tool, f"{line}; zpool sync bench")
                guest.run("zpool destroy bench")
    table.add_copiers("First pass onto ZFS", "1.2", watch.show())
