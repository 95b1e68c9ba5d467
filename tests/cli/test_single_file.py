"""dist/zinstall, in a chroot that has a few of this machine's programs and no Python."""

import os
import re
import shutil
import subprocess

import pexpect
import pytest

from tests.lab.terminal import Terminal
from zinstall.system.runner import find_program

pytestmark = [
    pytest.mark.xdist_group("zipapp"),
    pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root"),
]
PROGRAMS = """
    sh id stat mkdir mktemp cp chmod head tail tar gzip mv rm env rsync setpriv findmnt
""".split()
ENTER = (
    'mount -t proc proc "$0/proc" && mount -t tmpfs -o "$1" shm "$0/dev/shm" && '
    'mount --bind /dev/null "$0/dev/null" && shift && exec chroot "$0" /usr/bin/env "$@"'
)


@pytest.fixture
def root(release, tmp_path):
    for folder in ("usr/bin", "proc", "dev/shm", "run", "tmp", "var/tmp", "from/inner", "to"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "bin").symlink_to("usr/bin")
    (tmp_path / "dev/null").touch()
    programs = [shutil.copy(find_program(name), tmp_path / "usr/bin") for name in PROGRAMS]
    listing = subprocess.check_output(["ldd", *programs], text=True)
    libraries = set(re.findall(r"(/\S+) \(0x", listing))
    glibc = os.path.dirname(next(path for path in libraries if "/libc.so" in path))
    rest = "libm.so.6 libdl.so.2 librt.so.1 libutil.so.1 libpthread.so.0".split()
    subprocess.run(
        ["cp", "--parents", "-L", *libraries, *(f"{glibc}/{name}" for name in rest), tmp_path],
        check=True,
    )
    shutil.copy(release.single_file, tmp_path / "my zinstall")
    return tmp_path


def inside(root, *argv, options="exec"):
    return ["unshare", "--mount", "sh", "-c", ENTER, str(root), options, *argv]


def run(root, *argv, **options):
    return subprocess.run(inside(root, *argv, **options), capture_output=True, text=True)


def test_it_is_small(release):
    assert release.single_file.stat().st_size < 40_000_000


def test_it_copies_and_passes_on_nothing_of_its_own(root):
    (root / "from/inner/thesis").write_text("the only copy")
    os.mkfifo(root / "from/pipe")  # which takes rsync
    (root / "usr/bin/rsync").rename(root / "usr/bin/real")
    (root / "usr/bin/rsync").write_text('#!/bin/sh\nenv >>/tmp/seen\nexec real "$@"\n')
    (root / "usr/bin/rsync").chmod(0o755)
    result = run(root, "PYTHONHOME=/nowhere", "/my zinstall", "copy", "/from", "/to")
    assert result.returncode == 0, result.stderr
    assert (root / "to/inner/thesis").read_text() == "the only copy"
    assert not re.findall(r"(?im)^.*(?:python|zinstall|LD_).*", (root / "tmp/seen").read_text())


def test_it_opens_the_wizard(root):
    program, *argv = inside(root, "TERM=linux", "/my zinstall", "--machine", "md-raid")
    with pexpect.spawn(program, argv, encoding="utf-8", dimensions=(24, 80)) as child:
        terminal = Terminal(child)
        terminal.wait_for("Tour the wizard", timeout=60)
        terminal.press("enter")
        assert "/dev/vda" in terminal.wait_for("cannot be chosen", timeout=60)


def test_it_passes_over_places_that_are_noexec_or_not_private(root):
    (root / "run/zinstall-app-0").mkdir()
    (root / "run/zinstall-app-0").chmod(0o777)
    (root / "tmp/zinstall-app-0").symlink_to("/to")
    (root / "to").chmod(0o700)
    assert run(root, "/my zinstall", "--version", options="noexec").returncode == 0
    (unpacked,) = root.rglob("original")
    assert unpacked.is_relative_to(root / "var/tmp")


def test_with_nowhere_to_unpack_it_names_each_cause(root):
    for place in ("run", "tmp", "var/tmp"):
        (root / place).rmdir()
    result = run(root, "/my zinstall", options="size=1m")
    assert result.returncode == 1
    assert "No space left" in result.stderr
    assert "/var/tmp: no private folder" in result.stderr


def test_a_system_that_cannot_run_its_python_is_told_so(root):
    next(root.rglob("libutil.so.1")).unlink()
    result = run(root, "/my zinstall")
    assert (result.returncode, result.stderr.count("glibc 2.28")) == (3, 1)
