"""The trees that the benchmarks copy, and the filesystems that they lie on."""

import contextlib
import os
import random
import subprocess
import time
from pathlib import Path

KIB, MIB, GIB = 1024, 1024**2, 1024**3
SYSTEM_FOLDERS = ("/etc", "/usr/include", "/usr/share", "/usr/sbin", "/usr/bin", "/usr/lib")


def run(*argv):
    words = [str(word) for word in argv]
    return os.fsdecode(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


class Filesystem(contextlib.AbstractContextManager):
    """A new ext4 on an image file of its own, so that no run inherits another's state."""

    def __init__(self, folder, name):
        self._image, self._place = folder / f"{name}.img", folder / name
        self.path = self._place / "tree"
        self._place.mkdir(exist_ok=True)
        run("truncate", "--size=64G", self._image)
        run("mkfs.ext4", "-q", "-E", "lazy_itable_init=1,lazy_journal_init=1", self._image)
        self._server = None
        self._attach(self._image)
        self.path.mkdir()

    def _attach(self, image):
        self._device = run("losetup", "--find", "--show", "--direct-io=on", image).strip()
        self._mount()

    def _detach(self):
        run("umount", self._place)
        run("losetup", "--detach", self._device)

    def delay_reads(self, delay):
        """From now on the device answers each read that much later, and many at once."""
        self._detach()
        served = self._image.with_suffix(".slow")
        served.touch()
        ready = served.with_suffix(".pid")
        server = ("nbdkit", "--single", "--exit-with-parent", "--threads=64", "--filter=delay")
        self._server = subprocess.Popen(
            [
                *("nbdfuse", "--pidfile", ready, served, "--command"),
                *(*server, "file", self._image, f"delay-read={delay}"),
            ]
        )
        while not ready.exists():
            assert self._server.poll() is None, "nbdfuse has ended."
            time.sleep(0.1)
        self._attach(served)

    def _mount(self):
        run("mount", "-o", "noinit_itable,noatime", self._device, self._place)

    def fill_cache(self):
        """Each time, since some hosts take back memory that has not been used for a minute."""
        run("find", self.path, "-type", "f", "-exec", "wc", "--lines", "{}", "+")

    def empty_cache(self):
        run("umount", self._place)
        self._mount()

    def __exit__(self, *_):
        self._detach()
        if self._server:
            run("umount", "--lazy", self._image.with_suffix(".slow"))
            self._server.wait()
        self._image.unlink()


def fill_with_system_files(root):
    run("cp", "--archive", "--one-file-system", *SYSTEM_FOLDERS, root)


def fill_with_documentation(root):
    """Few enough for one reader to get through at 5 ms each."""
    run("cp", "--archive", "/usr/share/doc", root)


def fill_with_generated_files(root, count):
    """Nine in ten lie under one folder, and one in ten directly in a single one."""
    rng = random.Random(count)
    noise = rng.randbytes(8 * MIB)
    for number in range(count):
        if number % 10 == 0:
            folder = "home/mail"
        elif number % 10 == 1:
            folder = f"srv/{number // 5000}/{number // 200}"
        else:
            folder = f"home/work/{number // 20000}/{number // 1000}/{number // 25}"
        path = f"{root}/{folder}/file-{number}"
        if number < 10 or number % 25 < 3:
            os.makedirs(f"{root}/{folder}", exist_ok=True)
        if number % 100 == 55:
            os.link(f"{root}/home/mail/file-{number - 55}", path)
            continue
        with open(path, "wb", buffering=0) as file:
            if number % 10_000 == 2:
                file.write(noise)
            elif number % 10_000 == 3:
                os.pwrite(file.fileno(), noise[: 64 * KIB], 16 * MIB)
            else:
                file.write(noise[: rng.randrange(2 * KIB)])


def files_in(root):
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def describe(root):
    entries, size = (int(run("du", "-s", unit, root).split()[0]) for unit in ("--inodes", "-B1"))
    return f"{entries:,} entries, {size / GIB:.1f} GiB"
