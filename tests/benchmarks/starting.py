"""How soon the zipapp and the single file answer, unpacked and not, beside the first release."""

import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.vm.released import RELEASE, released_zipapp

DIST = Path(__file__).parents[2] / "dist"
# With a /dev/shm of its own, it has to unpack itself.
FRESH = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs shm /dev/shm && exec "$@"', "-"]
REPEATS = 15


def seconds_of(argv, cache):
    started = time.monotonic()
    environment = {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": cache}
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, env=environment)
    return time.monotonic() - started


def benchmark(table):
    forms = {
        "zipapp": ["/usr/bin/python3", DIST / "zinstall.pyz"],
        "single file": [DIST / "zinstall"],
        RELEASE: ["/usr/bin/python3", released_zipapp()],
    }
    times = defaultdict(list)
    for _ in range(REPEATS):
        for form, argv in forms.items():
            with tempfile.TemporaryDirectory() as scratch:
                os.mkdir(empty := f"{scratch}/empty")
                works = {"--version": ["--version"], "copy": ["copy", empty, f"{scratch}/copy"]}
                for work, words in works.items():
                    fresh = seconds_of([*FRESH, *argv, *words], scratch)
                    times[f"{work}, with the unpacking", form].append(fresh)
                    times[work, form].append(seconds_of([*argv, *words], scratch))
    medians = {key: statistics.median(seconds) for key, seconds in times.items()}
    for work in sorted({work for work, _ in medians}):
        each = ", ".join(f"{form} {medians[work, form]:.3f} s" for form in forms)
        share = medians[work, "zipapp"] / medians[work, RELEASE]
        table.add(f"Starting: {work}", f"0.5 of {RELEASE}'s time", f"{share:.2f}: {each}")
