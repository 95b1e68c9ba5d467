"""The kernel's files go with their pool, process or device, also in the middle of a read."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.fakes.computer import write_files
from zinstall.system import zfs
from zinstall.system.host import Host


def fail_reading(monkeypatch, ending, code):
    read_bytes = Path.read_bytes

    def reading(path):
        if str(path).endswith(ending):
            raise OSError(code, os.strerror(code))
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", reading)


def test_a_pool_that_goes_while_its_state_is_read_is_not_imported(tmp_path, monkeypatch):
    states = {"tried": "ONLINE\n", "stuck": "SUSPENDED\n"}
    write_files(tmp_path / "proc/spl/kstat/zfs", {f"{n}/state": s for n, s in states.items()})
    fail_reading(monkeypatch, "tried/state", errno.EIO)
    assert zfs.pool_states(Host(root=tmp_path)) == {"stuck": "SUSPENDED"}


def test_a_process_that_ends_once_its_file_is_open_reads_as_gone(monkeypatch):
    process = subprocess.Popen(["sleep", "60"])

    def reading(path):
        with path.open("rb") as file:
            process.kill()
            process.wait()
            return file.read()

    monkeypatch.setattr(Path, "read_bytes", reading)
    assert Host().read(f"/proc/{process.pid}/comm") == ""


def test_a_device_that_is_unplugged_reads_as_gone(monkeypatch):
    fail_reading(monkeypatch, "ro", errno.ENODEV)
    assert Host().read("/sys/block/sdz/ro") == ""


@pytest.mark.parametrize("path", ["/etc/fstab", "/sys/firmware/efi/fw_platform_size"])
def test_a_failing_disk_or_firmware_is_still_an_error(monkeypatch, path):
    fail_reading(monkeypatch, path, errno.EIO)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        Host().read(path)
