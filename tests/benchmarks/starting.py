"""How soon the zipapp and the single file answer, unpacked and not."""

import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path

DIST = Path(__file__).parents[2] / "dist"
FORMS = {"zipapp": ["/usr/bin/python3", DIST / "zinstall.pyz"], "single file": [DIST / "zinstall"]}
# With a /dev/shm of its own, it has to unpack itself.
FRESH = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs shm /dev/shm && exec "$@"', "-"]
REPEATS = 15


def seconds_of(argv):
    started = time.monotonic()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def main():
    times = defaultdict(list)
    for _ in range(REPEATS):
        for form, argv in FORMS.items():
            times["--version, unpacking", form].append(seconds_of([*FRESH, *argv, "--version"]))
            for option in ("--version", "--help"):
                times[option, form].append(seconds_of([*argv, option]))
    for (work, form), seconds in sorted(times.items()):
        print(f"{work}, {form}: {statistics.median(seconds):.3f} s")
