"""The estimate of what compression saves, on real files."""

import os
import random

import pytest

from zinstall.transfer.sampling import Sampler

KIB, MIB = 1024, 1024**2
TEXT = b"Jan  4 01:00:00 host cron[42]: a line much like the last one\n"


def noise(size):
    return random.Random(size).randbytes(size)


def text(size):
    return (TEXT * (size // len(TEXT) + 1))[:size]


@pytest.fixture
def sampler():
    return Sampler(4096)


@pytest.fixture
def add(sampler, scratch):
    """A file of pieces, by their offsets, which is added as the scan does it."""

    def add(name, pieces, size=0):
        path = scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.truncate(size)
            for offset, piece in pieces.items():
                os.pwrite(file.fileno(), piece, offset)
        found = path.stat()
        sampler.add(os.fsencode(path), f"/{name}", min(found.st_size, found.st_blocks * 512))
        return path

    return add


def test_nothing_saves_nothing(sampler, add):
    add("empty", {})
    assert sampler.compressible() == 0


def test_text_shrinks_to_one_block_of_each_record(sampler, add):
    add("log", {0: text(4 * MIB)})
    assert sampler.compressible() == 4 * MIB * 31 // 32


def test_random_data_saves_nothing(sampler, add):
    add("film", {0: noise(4 * MIB)})
    assert sampler.compressible() == 0


@pytest.mark.parametrize(("zeros", "saved"), [(16 * KIB, 0), (24 * KIB, 20 * KIB)])
def test_less_than_an_eighth_is_not_saved(sampler, add, zeros, saved):
    add("record", {0: noise(128 * KIB - zeros) + bytes(zeros)})
    assert sampler.compressible() == saved


def test_a_file_of_one_block_cannot_shrink(sampler, add):
    for number in range(64):
        add(f"note-{number}", {0: text(4 * KIB)})
    assert sampler.compressible() == 0


def test_files_count_by_their_size_and_not_their_number(sampler, add, monkeypatch):
    monkeypatch.setattr("zinstall.transfer.sampling._MOST_SAMPLES", 20)
    for number in range(64):
        add(f"log-{number}", {0: text(128 * KIB)})
    add("film", {0: noise(24 * MIB)})
    assert sampler.compressible() == 8 * MIB * 31 // 32


def test_holes_do_not_pass_for_data_that_compresses(sampler, add):
    add("image", {64 * MIB: noise(2 * MIB)}, size=128 * MIB)
    assert sampler.compressible() == 0


def test_holes_between_small_pieces_do_not_either(sampler, add):
    add("image", {at: noise(16 * KIB) for at in range(0, 16 * MIB, 256 * KIB)})
    assert sampler.compressible() == 0


def test_a_sparse_file_is_judged_by_all_its_data(sampler, add):
    add("image", {0: text(256 * KIB), 32 * MIB: text(256 * KIB), 64 * MIB: noise(4 * MIB)})
    assert sampler.compressible() == 512 * KIB * 31 // 32


@pytest.mark.parametrize("replace", [lambda path: None, os.mkfifo, os.mkdir])
def test_a_file_that_has_gone_since_saves_nothing(sampler, add, replace):
    path = add("log", {0: text(MIB)})
    path.unlink()
    replace(path)
    assert sampler.compressible() == 0


def test_the_largest_folders_are_named_to_a_depth_of_three(sampler, add):
    sizes = {"home/me/films/old/a": 5, "home/me/films/b": 4, "var/log/c": 7, "swapfile": 8}
    for name, size in (sizes | {f"srv/{n}/d": n for n in range(1, 6)}).items():
        add(name, {0: bytes(size)})
    assert list(sampler.largest().items()) == [
        ("/home/me/films", 9),
        ("/", 8),
        ("/var/log", 7),
        *((f"/srv/{n}", n) for n in (5, 4, 3)),
    ]
