"""Real mounts for tests, in a mount namespace that ends with the test process."""

import ctypes
import functools
import subprocess

import pytest

_NEW_NAMESPACE = 0x20000


@functools.cache
def _isolate():
    if ctypes.CDLL(None).unshare(_NEW_NAMESPACE):
        return False
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    return True


class Mounts:
    """All lie on one tmpfs over the test's folder, and go with it."""

    def __init__(self, folder):
        if not _isolate():
            pytest.skip("needs the right to mount")
        self._folder, present = folder, list(folder.iterdir())
        self.new(folder)
        for path in present:
            path.mkdir()

    def mount(self, place, *arguments):
        if not place.exists():
            place.mkdir(parents=True)
        result = subprocess.run(["mount", *arguments, place], capture_output=True, text=True)
        if "unknown filesystem type" in result.stderr or "loop device" in result.stderr:
            pytest.skip(result.stderr)
        assert result.returncode == 0, result.stderr
        return place

    def new(self, place, kind="tmpfs", options="mode=755"):
        return self.mount(place, "-t", kind, "-o", options, "none")

    def bind(self, origin, place):
        return self.mount(place, "--bind", origin)

    def image(self, file, place):
        subprocess.run(["/sbin/mkfs.ext4", "-q", file, "16M"], check=True, capture_output=True)
        return self.mount(place, "-o", "loop", file)

    def unmount(self, place):
        subprocess.run(["umount", place], check=True)

    def undo(self):
        subprocess.run(["umount", "--lazy", self._folder], check=True)
