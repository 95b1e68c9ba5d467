"""How soon the wizard paints, and how it copes with 100 disks, in a pseudo-terminal."""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pexpect

from tests.support.machines import debian, disk, part
from zinstall.engine.formats import encode

REPEATS = 7
DISKS = 100


def seconds_until(child, keys, phrase):
    started = time.monotonic()
    child.send(keys)
    child.expect_exact(phrase)
    return time.monotonic() - started


def one_run(machine_file):
    argv, started = ["-m", "zinstall", "--machine", machine_file], time.monotonic()
    environment = {**os.environ, "TERM": "linux"}
    with contextlib.closing(pexpect.spawn(sys.executable, argv, env=environment)) as child:
        child.delaybeforesend = None
        child.expect_exact("Move this system onto ZFS")
        first_paint = time.monotonic() - started
        child.expect_exact("Tour the wizard")
        return {
            "First paint": first_paint,
            f"Listing {DISKS} disks": seconds_until(child, "\r", "/dev/disk0"),
        }


def main():
    disks = [disk(f"/dev/disk{n}", part(f"/dev/disk{n}p1", "ext4")) for n in range(DISKS - 1)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "machine.json")
        path.write_bytes(encode(debian(*disks)))
        runs = [one_run(str(path)) for _ in range(REPEATS)]
    for name in runs[0]:
        print(f"{name}: {statistics.median(run[name] for run in runs):.2f} s")
