"""The scratch of a shrink, chosen from the real dumpe2fs and held against the real resize2fs."""

import fcntl
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.disk_images import MIB, PATH, tool

PROGRAM = Path(__file__).parents[2] / "assets/zinstall-shrink-scratch.awk"
SIZE, TARGET, FILE_SIZE, FILES = 256, 120, 2 * MIB - 5000, 110
SOILED = b"scratch!" * (MIB // 8)
# Groups of 8 MiB, so that a small filesystem has as many as a real one.
FORMS = {
    "usual": ("-b", 4096, "-g", 2048, "-O", "^resize_inode"),
    "1 KiB blocks": ("-b", 1024),
    "without flex_bg": ("-b", 4096, "-g", 2048, "-O", "^resize_inode,^flex_bg,^64bit"),
}

pytestmark = pytest.mark.skipif(not shutil.which("debugfs", path=PATH), reason="needs e2fsprogs")


def choose(listing, target, device_size, percent=70):
    """The size that the round reaches, and the stretches of the scratch. None if it gives up."""
    values = {"target": target, "percent": percent, "device_bytes": device_size * MIB}
    options = [word for pair in values.items() for word in ("-v", "{}={}".format(*pair))]
    try:
        size, *lines, end = tool("awk", "-f", PROGRAM, *options, input=listing).splitlines()
    except subprocess.CalledProcessError as error:
        if (error.returncode, error.stdout, error.stderr) != (1, "", ""):
            raise
        return None
    assert end == "end"
    return int(size), [tuple(map(int, line.split())) for line in lines]


def content(number):
    return (random.Random(number).randbytes(4099) * 512)[:FILE_SIZE]


class Filesystem:
    """In memory that cannot be cut short, as resize2fs would do to a file but not to a device."""

    def __init__(self, folder):
        self.folder, self._fd = folder, os.memfd_create("ext4", os.MFD_ALLOW_SEALING)
        os.ftruncate(self._fd, SIZE * MIB)
        fcntl.fcntl(self._fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.path = f"/proc/{os.getpid()}/fd/{self._fd}"

    def fill(self, form, keeps):
        """Files from the bottom to the top, with their inodes. Only some of them stay."""
        tool("mke2fs", "-qF", "-t", "ext4", "-m", 0, "-N", 256, "-J", "size=4", *form, self.path)
        self.kept = [number for number in range(FILES) if keeps(number)]
        for number in range(7):
            (self.folder / f"content-{number}").write_bytes(content(number))
        self.debugfs(
            *(f"write {self.folder}/content-{number % 7} {number}" for number in range(FILES)),
            *(f"rm {number}" for number in range(FILES) if number not in self.kept),
        )
        self.check()

    def debugfs(self, *commands):
        return tool("debugfs", "-w", "-f", "-", self.path, input="\n".join(commands))

    def check(self):
        tool("e2fsck", "-fn", self.path)

    def assert_files_are_whole(self):
        for number in self.kept:
            self.debugfs(f"dump {number} {self.folder}/read")
            assert (self.folder / "read").read_bytes() == content(number % 7), number

    def round(self):
        """Fills the scratch as a snapshot would, and sees that resize2fs leaves it so."""
        size, stretches = choose(tool("dumpe2fs", self.path), TARGET, SIZE)
        scratch = [at for start, length in stretches for at in range(start, start + length)]
        assert len(set(scratch)) == len(scratch)
        assert TARGET <= min(scratch) <= max(scratch) < SIZE
        for at in scratch:
            os.pwrite(self._fd, SOILED, at * MIB)
        self.check()
        before = self._chunks()
        tool("resize2fs", "-f", self.path, f"{size}M")
        self.check()
        assert [at for at in scratch if os.pread(self._fd, MIB, at * MIB) != SOILED] == []
        changed = sum(a != b for a, b in zip(before, self._chunks(), strict=True))
        assert 0 < changed < len(scratch) * 16
        return size

    def _chunks(self):
        return [hash(os.pread(self._fd, 65536, at)) for at in range(0, SIZE * MIB, 65536)]

    @property
    def size(self):
        count, size = re.findall(r"Block (?:count|size): +(\d+)", tool("dumpe2fs", "-h", self.path))
        return int(count) * int(size) / MIB

    def close(self):
        os.close(self._fd)


@pytest.fixture
def filesystem(scratch):
    made = Filesystem(scratch)
    yield made
    made.close()


@pytest.mark.parametrize("form", FORMS)
def test_scattered_files_move_in_one_round_that_spares_the_scratch(filesystem, form):
    filesystem.fill(FORMS[form], lambda number: number % 7 == 0 or number % 11 == 0)
    assert filesystem.round() == filesystem.size == TARGET
    filesystem.assert_files_are_whole()


def test_a_full_top_takes_several_rounds_which_use_what_the_last_one_freed(filesystem):
    filesystem.fill(FORMS["usual"], lambda number: number >= 76)
    sizes = []
    while filesystem.size > TARGET:
        sizes.append(filesystem.round())
    assert sizes == [208, 176, 120]
    filesystem.assert_files_are_whole()


def test_without_free_space_above_the_target_it_gives_up(filesystem):
    filesystem.fill(FORMS["usual"], lambda number: number >= 50)
    assert choose(tool("dumpe2fs", filesystem.path), TARGET, SIZE) is None


def listing(*groups, blocks=32768):
    """As dumpe2fs has groups of 4 KiB blocks, given the free blocks of each."""
    lines = [f"Block count:  {len(groups) * blocks}", "Free blocks:  7", "Block size:  4096"]
    for number, free in enumerate(groups):
        span = f"{number * blocks}-{(number + 1) * blocks - 1}"
        lines += [f"Group {number}: (Blocks {span}) csum 0x1", f"  Free blocks: {free}"]
    return "\n".join(lines)


def test_only_whole_free_mebibytes_count_and_they_join_across_groups():
    text = listing("9000-32767", "32768-40000, 40002, 40100-65535", "65536-70000, 70200-98303")
    assert choose(text, 130, 384) == (130, [(275, 109), (157, 116), (130, 26)])


def test_a_smaller_share_of_the_scratch_makes_a_smaller_step():
    text = listing("9000-32767", "32768-65535", "65536-98303", "", "131072-155647")
    assert [choose(text, 128, 640, percent)[0] for percent in (70, 35, 17)] == [128, 512, 512]
    assert choose(text, 128, 640, 8) is None


def test_block_numbers_beyond_32_bits_stay_exact():
    text = listing("", f"{2**32 + 1}-{2**33 - 257}", blocks=2**32)
    assert choose(text, 2**24, 2**25) == (2**24, [(2**24 + 1, 2**24 - 2)])


def test_of_too_many_stretches_the_shortest_are_left_out():
    small = ", ".join(f"{at}-{at + 255}" for at in range(2**24, 2**24 + 30001 * 512, 512))
    text = listing("", small, f"{2**25}-{3 * 2**24 - 1}", blocks=2**24)
    assert choose(text, 2**16, 3 * 2**16) == (2**16, [(2**17, 2**16)])


def test_a_listing_that_failed_chooses_nothing():
    assert choose("", TARGET, SIZE) is None
