"""A disk's volatile cache: what the guest never flushed is gone when the power is cut."""

import subprocess
import time

PATIENCE = 30


class WriteCache:
    """nbdkit holds the writes. It cannot read qcow2, so qemu-nbd lies under it."""

    def __init__(self, image, socket):
        self.socket, under = socket, socket.with_suffix(".image")
        serve = ["qemu-nbd", "--format=qcow2", "--cache=unsafe", "--discard=unmap"]
        self._image = _listening([*serve, f"--socket={under}", image], under)
        cache = ["nbdkit", "--foreground", "--exit-with-parent", "--unix", socket, "--filter=cache"]
        cache += ["nbd", f"socket={under}", "shared=true", "cache=writeback"]
        self._cache = _listening([*cache, "cache-min-block-size=4096"], socket)

    def lose_power(self):
        self._cache.kill()
        self._cache.wait()
        self._image.terminate()
        self._image.wait(PATIENCE)


def _listening(argv, socket):
    process, deadline = subprocess.Popen(argv), time.monotonic() + PATIENCE
    while not socket.exists():
        assert process.poll() is None, f"{argv[0]} has ended"
        assert time.monotonic() < deadline, f"{argv[0]} does not listen"
        time.sleep(0.01)
    return process
