"""The lab's own power cut, without which `power_cuts` would prove less than it says."""

import subprocess

import pytest

from tests.lab.flavours import SMALL_BIOS
from tests.lab.write_cache import WriteCache

pytestmark = pytest.mark.vm


def qemu_io(image, *commands):
    options = [word for command in commands for word in ("-c", command)]
    return subprocess.run(["qemu-io", "--cache=writeback", *options, *image], check=False)


def test_only_flushed_writes_survive(make_bench, tmp_path):
    disk = make_bench(SMALL_BIOS).new.path
    cache = WriteCache(disk, tmp_path / "socket")
    served = ("-f", "raw", f"nbd+unix://?socket={cache.socket}")
    # Ending in any other way would flush.
    qemu_io(served, "write -P 1 0 4k", "flush", "write -P 2 1M 4k", "sigraise 9")
    assert qemu_io(("-r", *served), "read -P 2 1M 4k").returncode == 0
    cache.lose_power()
    assert qemu_io([disk], "read -P 1 0 4k", "read -P 0 1M 4k").returncode == 0
