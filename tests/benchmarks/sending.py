"""A first backup over SSH against bare ZFS: a lab guest sends to its own loopback."""

import time
from collections import defaultdict

from tests.benchmarks.figures import show
from tests.benchmarks.in_guest import scratch_bench
from tests.lab.flavours import KEPT_UEFI
from tests.vm import far
from tests.vm.test_backup import convert

MEBIBYTES = 600
RECEIVING = "ssh -i /root/key root@127.0.0.1 zfs receive -u -o mountpoint=none tank/bare"
TOOLS = {
    "bare": f"""
        zfs snapshot -r rpool@bare; zfs snapshot -r bpool/BOOT@bare
        zfs send -Rw rpool@bare | {RECEIVING}
        zfs send -RLc bpool/BOOT@bare | {RECEIVING}-boot
    """,
    "zinstall": f"{far.BACKUP} --yes --install-missing",
}
CLEARING = {
    "bare": "for each in rpool@bare bpool/BOOT@bare tank/bare tank/bare-boot; do",
    "zinstall": f"""
        zinstall backup --forget {far.ADDRESS}
        for each in '{far.DATASET}/rpool' '{far.DATASET}/bpool'; do
    """,
}


def benchmark(repeats):
    with scratch_bench(KEPT_UEFI) as bench:
        tank, pool = bench.blank_disk("TANK", "4G"), {"encryption": "native", "compression": "lz4"}
        source = bench.boot_source(bench.old, bench.new)
        guest, _ = convert(bench, source, bench.new, beside=[tank], pool=pool)
        far.set_up(guest, tank)
        guest.run(f"""
            apt-get install -y sanoid; {far.trusting("root")} install -m 600 {far.KEY} /root/key
            cp {far.KEY}.pub /root/.ssh/authorized_keys
        """)
        small = measure(guest, repeats, "The system alone")
        guest.run(f"head -c {MEBIBYTES}M /dev/urandom >/home/owner/bulk; zpool sync")
        large = measure(guest, repeats, f"With {MEBIBYTES} MiB more")
    more = {tool: large[tool] - small[tool] for tool in TOOLS}
    start_up = small["zinstall"] - small["bare"]
    rest = (large["zinstall"] - start_up) / large["bare"]
    print(f"  zinstall's start-up: {start_up:.1f} s")
    print(f"  The rest of its time over that of bare ZFS: {rest:.2f}")
    print(f"  The same for the added data alone: {more['zinstall'] / more['bare']:.2f}")


def measure(guest, repeats, title):
    times = defaultdict(list)
    for _ in range(repeats):
        for tool, script in TOOLS.items():
            started = time.monotonic()
            guest.run(f"{script}\nzpool sync tank")
            times[tool].append(time.monotonic() - started)
            guest.run(f'{CLEARING[tool]} zfs destroy -r "$each"; done; zpool wait -t free tank')
    print(f"A first backup over SSH. {title}:")
    return show(times)
