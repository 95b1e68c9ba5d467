"""Real processes, namespaces and loop devices, and the names that their files have from here."""

import contextlib
import json
import subprocess
import sys

import pytest

from tests.support.fakes.computer import write_files
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts
from zinstall.system.open_files import files_mapped_writable
from zinstall.system.writers import find_writers

NAME = "data base\n1"
# libc's own mmap, since Python's keeps a descriptor.
HOLDER = """
import ctypes, os, sys
how, path, *root = sys.argv[1:]
if root:
    os.chroot(root[0])
fd = os.open(path, os.O_RDONLY if how == "read" else os.O_RDWR)
if how.endswith("mapping"):
    flags = 1 if how == "mapping" else 2
    ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4096), 3, flags, fd, ctypes.c_long(0))
    os.close(fd)
print(flush=True)
sys.stdin.read()
"""
both_ways = pytest.mark.parametrize("how", ["descriptor", "mapping"])


@pytest.fixture
def disk(scratch, mounts):
    disk = mounts.new(scratch / "disk")
    (disk / "guest/srv").mkdir(parents=True)
    (disk / "guest/srv" / NAME).write_bytes(bytes(4096))
    return disk


@pytest.fixture
def hold():
    with contextlib.ExitStack() as stack:

        def start(*arguments, after=None):
            """`after` is a shell line to run first, in a mount namespace of the holder's own."""
            prefix = ["unshare", "-m", "sh", "-ec", f'{after}; exec "$@"', "sh"] if after else []
            argv = [*prefix, sys.executable, "-Sc", HOLDER, *arguments]
            holder = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert stack.enter_context(holder).stdout.readline()
            return holder

        yield start


def writers_in(disk):
    return find_writers(Host(), [m for m in list_mounts(Host()) if m.target == str(disk)])


def written(disk):
    return [path.removeprefix(str(disk)) for writer in writers_in(disk) for path in writer.paths]


@both_ways
def test_a_writer_is_named_with_its_file(disk, hold, how):
    holder = hold(how, disk / "guest/srv" / NAME)
    [writer] = writers_in(disk)
    assert writer.name.endswith(f" (process {holder.pid})")
    assert writer.paths == (f"{disk}/guest/srv/{NAME}",)


@pytest.mark.parametrize("how", ["read", "private mapping"])
def test_a_reader_is_none(disk, hold, how):
    hold(how, disk / "guest/srv" / NAME)
    assert written(disk) == []


@both_ways
def test_a_file_without_a_name_does_not_count(disk, hold, how):
    hold(how, disk / "guest/srv" / NAME)
    (disk / "guest/srv" / NAME).unlink()
    assert written(disk) == []


def test_a_login_screens_graphics_memory_is_no_file(scratch):
    table = "1 0 254:1 / / rw - ext4 /dev/vda1 rw\n"
    files = {"proc/self/mountinfo": table, "proc/7/mountinfo": table, "proc/7/comm": "greeter"}
    maps = "7000-8000 rw-s 00000000 00:0b 89   /dmabuf:\n8000-9000 rw-s 00000000 fe:01 12   /db\n"
    write_files(scratch, {**files, "proc/7/maps": maps, "db": ""})
    host = Host(root=scratch)
    assert [writer.paths for writer in find_writers(host, list_mounts(host))] == [("/db",)]


def test_a_pipe_does_not_count(disk, hold):
    subprocess.run(["mkfifo", disk / "pipe"], check=True)
    hold("descriptor", disk / "pipe")
    assert written(disk) == []


@both_ways
def test_a_container_with_a_root_of_its_own(disk, scratch, hold, how):
    (root := scratch / "root").mkdir()
    hold(how, f"/srv/{NAME}", root, after=f"mount --bind {disk}/guest {root}")
    assert written(disk) == [f"/guest/srv/{NAME}"]


@both_ways
def test_a_chroot(disk, hold, how):
    hold(how, f"/srv/{NAME}", disk / "guest")
    assert written(disk) == [f"/guest/srv/{NAME}"]


@both_ways
def test_the_same_name_on_another_filesystem_does_not_count(disk, hold, how):
    private = f"mount -t tmpfs none {disk}/guest; truncate -s 4k {disk}/guest/own"
    hold(how, disk / "guest/own", after=private)
    assert written(disk) == []


@both_ways
def test_an_overlay_is_written_in_its_upper_folder(disk, scratch, mounts, hold, how):
    for name in ("upper", "work"):
        (disk / name).mkdir()
    layers = f"lowerdir={disk}/guest,upperdir={disk}/upper,workdir={disk}/work"
    hold(how, mounts.new(scratch / "merged", "overlay", layers) / "srv" / NAME)
    assert written(disk) == [f"/upper/srv/{NAME}"]


def test_a_mount_that_was_detached_lazily(disk, scratch, mounts, hold):
    hold("descriptor", mounts.bind(disk / "guest", scratch / "view") / "srv" / NAME)
    subprocess.run(["umount", "--lazy", scratch / "view"], check=True)
    assert written(disk) == [f"/srv/{NAME}"]


def test_a_mounted_image_unless_it_is_read_only(disk, scratch, mounts):
    place = mounts.image(disk / "guest.raw", scratch / "guest")
    [writer] = writers_in(disk)
    assert writer.name.startswith("the loop device /dev/loop")
    assert writer.paths == (f"{disk}/guest.raw",)
    mounts.unmount(place)
    mounts.mount(place, "-o", "loop,ro", disk / "guest.raw")
    assert written(disk) == []


@pytest.mark.parametrize(
    "line",
    [
        '"$@" >out',
        '"$@" | cat | tee out >/dev/null',
        '{ "$@" >/dev/null; true; } 2>out',
        'script -qc "$*" out >/dev/null',
    ],
)
def test_own_output_is_followed_to_its_file(scratch, line):
    (scratch / "ask.py").write_text(
        "import json, time\n"
        "from zinstall.system.host import Host\n"
        "from zinstall.system.own_output import output_files\n"
        "other = open('other', 'w')\n"
        "time.sleep(0.2)\n"
        "json.dump(output_files(Host()), other)\n"
    )
    subprocess.run(["sh", "-c", line, "sh", sys.executable, "ask.py"], cwd=scratch, check=True)
    found = json.loads((scratch / "other").read_text())
    assert [path for path in found if path.startswith(str(scratch))] == [f"{scratch}/out"]


def counts_as_mapped(path):
    return (path.stat().st_dev, path.stat().st_ino) in files_mapped_writable(Host(), [path.parent])


def test_a_file_is_not_mapped_because_one_with_its_inode_number_is(scratch, mounts, hold):
    mapped, other = (mounts.new(scratch / name) / "file" for name in ("run", "root"))
    for path in (mapped, other):
        path.write_bytes(bytes(4096))
    assert mapped.stat().st_ino == other.stat().st_ino
    hold("mapping", mapped)
    assert (counts_as_mapped(mapped), counts_as_mapped(other)) == (True, False)


def test_what_a_container_has_mapped_counts_in_its_upper_folder(disk, scratch, mounts, hold):
    for name in ("upper", "work"):
        (disk / name).mkdir()
    layers = f"lowerdir={disk}/guest,upperdir={disk}/upper,workdir={disk}/work"
    hold("mapping", mounts.new(scratch / "merged", "overlay", layers) / "srv" / NAME)
    assert counts_as_mapped(disk / "upper/srv" / NAME)


def test_a_file_is_known_by_its_name_where_maps_has_another_device(scratch):
    table = "1 0 0:31 /@ / rw - btrfs /dev/vda1 rw\n"
    maps = "8000-9000 rw-s 00000000 00:1f 12   /db\n"
    files = {"proc/self/mountinfo": table, "proc/7/mountinfo": table, "proc/7/maps": maps}
    write_files(scratch, {**files, "db": ""})
    found = (scratch / "db").stat()
    assert (found.st_dev, found.st_ino) in files_mapped_writable(Host(root=scratch), ["/"])
