"""Whichever writes of a change a power cut keeps, the disk has the old table or the new one."""

import os
import random
import re
import struct
import zlib

import pytest

from tests.support.disk_images import MIB, Image, Listed, tool
from zinstall.model.errors import Refused
from zinstall.system import boot_code, gpt, sectors
from zinstall.system.gpt import Entry

LINUX = "0fc63daf-8483-4772-8e79-3d69d8477de4"
SIZE = 32 * MIB


def guid(number):
    return f"00000000-0000-4000-8000-{number:012}"


def listed(places):
    return {n: Listed(start * MIB, size * MIB, guid(n)) for n, (start, size) in places.items()}


def entries(places, known=None):
    """`places` has starts and sizes in MiB. What is `known` of a partition is kept."""
    return {
        n: (known or {}).get(n, Entry(LINUX, at.guid, 0, 0))._replace(start=at.start, size=at.size)
        for n, at in listed(places).items()
    }


OLD = {1: (1, 2), 2: (3, 16), 5: (24, 2), 15: (26, 2)}
CHANGES = {
    "shrink": ({**OLD, 2: (3, 8)}, SIZE),
    "add": ({**OLD, 6: (19, 1), 9: (20, 2), 128: (22, 2)}, SIZE),
    "delete": ({1: OLD[1], 15: OLD[15]}, SIZE),
    "all at once": ({1: OLD[1], 2: (3, 8), 9: (11, 15), 15: OLD[15]}, SIZE),
    "grow on an enlarged disk": ({**OLD, 15: (26, 20)}, SIZE + 16 * MIB),
    "follow a disk that gained 8 KiB": ({**OLD, 15: (26, 3)}, SIZE + 8192),
}


def fill(image, places):
    for number, (start, size) in places.items():
        for at in (start, start + size - 1):
            image.write(at * MIB // image.sector, random.Random(number + at).randbytes(MIB))


def blank(path, sector=512):
    path.touch()
    os.truncate(path, SIZE)
    return Image(path, sector)


def with_checksum(header):
    header = header[:16] + bytes(4) + header[20:92]
    return header[:16] + struct.pack("<I", zlib.crc32(header)) + header[20:]


def in_large_sectors(small, path):
    """sgdisk takes every file for a disk with 512-byte sectors."""
    image, array = blank(path, 4096), bytearray(small.read(2, 32))
    for at in range(32, len(array), 128):
        first, last = struct.unpack_from("<QQ", array, at)
        struct.pack_into("<QQ", array, at, first // 8, last // 8)
    mbr, header, last = bytearray(small.read(0)), bytearray(small.read(1)), image.last
    struct.pack_into("<I", mbr, 458, last)
    image.write(0, mbr)
    for own, other, at in ((1, last, 2), (last, 1, last - 4)):
        struct.pack_into("<QQQQ", header, 24, own, other, 6, last - 5)
        struct.pack_into("<QIII", header, 72, at, 128, 128, zlib.crc32(array))
        image.write(own, with_checksum(header))
        image.write(at, array)
    return image


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    small, options = blank(folder / "512"), []
    for n, (start, size) in OLD.items():
        options += [f"--new={n}:{start}M:+{size}M", f"--partition-guid={n}:{guid(n)}"]
        options += [f"--change-name={n}:Partition № {n}", f"--attributes={n}:set:{48 + n}"]
    tool("sgdisk", *options, "--typecode=1:ef00", "--typecode=15:2700", small.path)
    small.write(0, b"GRUB".ljust(440, b"\x90"))
    made = {512: small, 4096: in_large_sectors(small, folder / "4096")}
    for image in made.values():
        fill(image, OLD)
    return made


@pytest.fixture(params=[512, 4096])
def image(request, originals, scratch):
    return originals[request.param].copy(scratch / "disk")


@pytest.fixture
def small(originals, scratch):
    return originals[512].copy(scratch / "disk")


def planned(image, stages):
    with sectors.opened(image.path, image.sector) as disk:
        return stages(disk)


def carry_out(image, stages):
    with sectors.opened(image.path, image.sector, writable=True) as disk:
        disk.write(stages(disk))


def change_to(places):
    return lambda disk: gpt.change(disk, entries(places, gpt.read_entries(disk)))


def tables_after_cuts(image, stages):
    """Each different one in the order of its appearance, as both judges read it."""
    found = []
    for kept in image.cuts(stages):
        table = image.as_linux_lists_it()
        assert image.as_partx_lists_it() == table, kept
        found += [table] * (table not in found)
    return found


def assert_verified(image, *warnings):
    report = tool("sgdisk", "--verify", image.path)
    assert "No problems found" in report
    assert re.findall(r"(?:Warning|Caution|Problem)\W+([^.]*)", report) == list(warnings)


def test_the_judges_catch_a_table_that_is_rewritten_in_place(image, scratch):
    new, finished = CHANGES["shrink"][0], image.copy(scratch / "finished")
    carry_out(finished, change_to(new))
    header, array = {1: finished.read(1)}, {2: finished.read(2, 16384 // image.sector)}
    for stages in ([header | array], [header, array], [array, header]):
        assert tables_after_cuts(image, stages) == [listed(OLD), {}, listed(new)]


@pytest.mark.parametrize("change", CHANGES)
def test_every_cut_leaves_the_old_table_or_the_new_one(image, change):
    new, size = CHANGES[change]
    os.truncate(image.path, size)
    assert tables_after_cuts(image, planned(image, change_to(new))) == [listed(OLD), listed(new)]


@pytest.mark.parametrize("change", ["all at once", "grow on an enlarged disk"])
def test_a_second_change_is_as_safe_from_every_cut_of_the_first(image, change):
    first, size = CHANGES[change]
    second = {1: OLD[1], 2: (3, 4), 40: (7, 3), 15: (26, 1)}
    os.truncate(image.path, size)
    for kept in image.cuts(planned(image, change_to(first))):
        before = image.as_linux_lists_it()
        for also_kept in image.cuts(planned(image, change_to(second))):
            assert image.as_linux_lists_it() in (before, listed(second)), (kept, also_kept)


@pytest.mark.parametrize("change", ["all at once", "grow on an enlarged disk"])
def test_a_change_that_is_repeated_after_a_cut_ends_as_if_there_had_been_none(
    image, change, scratch
):
    def both_ends(disk):
        return disk.read(0), disk.read(1, 33), disk.read(disk.last - 32, 33)

    new, size = CHANGES[change]
    os.truncate(image.path, size)
    finished = image.copy(scratch / "finished")
    carry_out(finished, change_to(new))
    for kept in image.cuts(planned(image, change_to(new))):
        resumed = image.copy(scratch / "resumed")
        carry_out(resumed, change_to(new))
        assert both_ends(resumed) == both_ends(finished), kept


@pytest.mark.parametrize("change", CHANGES)
def test_sgdisk_finds_no_fault_with_the_finished_table(small, change):
    new, size = CHANGES[change]
    os.truncate(small.path, size)
    carry_out(small, change_to(new))
    assert_verified(small)
    assert small.as_partx_lists_it() == listed(new)
    assert struct.unpack_from("<I", small.read(0), 458) == (size // 512 - 1,)


@pytest.mark.parametrize("change", ["all at once", "grow on an enlarged disk"])
def test_all_else_stays_bit_for_bit(image, change):
    def without_end(row):
        return row[:40] + row[48:]

    new, size = CHANGES[change]
    os.truncate(image.path, size)
    data, rows, code, header = image.contents(), image.primary_entries(), *map(image.read, (0, 1))
    carry_out(image, change_to(new))
    now = image.primary_entries()
    assert now[1] == rows[1]
    assert now[1][48:].rstrip(b"\0") == struct.pack("<Q", 1 << 49) + (
        "Partition № 1".encode("utf-16-le").rstrip(b"\0")
    )
    assert [without_end(now[n]) for n in (2, 15)] == [without_end(rows[n]) for n in (2, 15)]
    assert (image.read(0)[:446], image.read(1)[56:72]) == (code[:446], header[56:72])
    after = image.contents()
    assert {at for at in range(size // MIB) if after.get(at) != data.get(at)} == {
        0,
        size // MIB - 1,
    }


def test_each_stage_is_flushed_before_the_next_begins(small, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda _: flushed.append(small.read(1, 2)))
    header = small.read(1)
    carry_out(small, lambda _: [{2: b"entries"}, {1: b"header"}])
    padded = [text.ljust(512, b"\0") for text in (b"header", b"entries")]
    assert flushed == [header + padded[1], padded[0] + padded[1]]


def assert_refused(image, stages, cause):
    before = image.contents()
    with pytest.raises(Refused, match=cause):
        carry_out(image, stages)
    assert image.contents() == before


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        ({6: (18, 2)}, "partitions 2 and 6 .* would overlap"),
        ({2: (3, 22)}, "partitions 2 and 5 .* would overlap"),
        ({6: (4, 1)}, "partitions 2 and 6 .* would overlap"),
        ({6: (0, 1)}, "partition 6 does not fit"),
        ({15: (26, 6)}, "partition 15 does not fit"),
        ({129: (20, 1)}, "partition 129 does not fit"),
    ],
)
def test_partitions_that_cannot_be_are_refused(image, places, cause):
    assert_refused(image, change_to(OLD | places), cause)


def altered(image, sector, at, data):
    content = image.read(sector)
    return content[:at] + data + content[at + len(data) :]


@pytest.mark.parametrize(
    ("sector", "at", "data", "cause"),
    [
        (0, 462, struct.pack("<B3xB3xII", 0x80, 0x07, 2048, 4096), "is a hybrid of GPT and MBR"),
        (0, 450, b"\x83", "is no GPT"),
        (1, 0, bytes(92), "has a damaged header"),
        (1, 60, b"rot", "has a damaged header"),
        (2, 200, b"rot", "has damaged entries"),
    ],
)
def test_a_table_that_is_in_doubt_is_refused(image, sector, at, data, cause):
    image.write(sector, altered(image, sector, at, data))
    assert_refused(image, lambda disk: gpt.change(disk, entries(OLD)), cause)


def test_entries_that_were_moved_to_make_way_for_firmware_are_refused(small):
    small.write(64, small.read(2, 32))
    small.write(1, with_checksum(altered(small, 1, 72, struct.pack("<Q", 64))))
    assert small.as_partx_lists_it() == listed(OLD)
    assert_refused(small, lambda disk: gpt.change(disk, entries(OLD)), "has an unusual form")


def test_a_table_from_a_larger_disk_is_refused(image):
    os.truncate(image.path, SIZE - MIB)
    assert_refused(image, lambda disk: gpt.change(disk, entries(OLD)), "has a damaged header")


def test_a_damaged_backup_is_written_anew(small):
    small.write(small.last - 32, b"rot" * 5632)
    carry_out(small, change_to(OLD))
    assert_verified(small)


# Debian's installer puts the swap into an extended partition, two sectors into it.
MBR_PLACES = {1: (1, 20), 5: (22, 8)}


def core_image(seed, count=5):
    """Its first sector ends with where the rest lies, and how long that is."""
    first = random.Random(seed).randbytes(500) + struct.pack("<QHH", 2, count - 1, 0x820)
    return first + random.Random(-seed).randbytes((count - 1) * 512 - 100)


def as_the_bios_loads_it(image):
    (at,) = struct.unpack_from("<Q", image.read(0), 0x5C)
    first = image.read(at)
    rest = image.read(*struct.unpack_from("<QH", first, 500))
    return first[:500] + struct.pack("<Q", 2) + first[508:] + rest[:-100]


@pytest.fixture
def mbr(scratch):
    def table(code, *slots):
        rows = b"".join(struct.pack("<B3xB3xII", *slot) for slot in slots)
        return code.ljust(446, b"\0") + rows.ljust(64, b"\0") + b"\x55\xaa"

    image, frame = blank(scratch / "disk"), 22 * 2048 - 2
    code = (b"\xeb\x63".ljust(0x5C, b"\x90") + struct.pack("<Q", 1) + b"GRUB ").ljust(440, b"\x90")
    slots = (0x80, 0x83, 2048, 20 * 2048), (0, 0x05, frame, 8 * 2048 + 2)
    image.write(0, table(code + struct.pack("<I", 0x1234ABCD), *slots))
    image.write(frame, table(b"", (0, 0x82, 2, 8 * 2048)))
    image.write(1, core_image(1))
    fill(image, MBR_PLACES)
    return image


def turn_to(core):
    return lambda disk: boot_code.turning_to(disk, core)


def to_gpt(places):
    return lambda disk: gpt.from_mbr(disk, guid(0), entries(places))


def test_every_cut_leaves_the_mbr_or_the_gpt_and_a_grub_that_starts(mbr):
    carry_out(mbr, turn_to(core_image(2)))
    old, found = mbr.as_partx_lists_it(), []
    assert {n: (at.start // MIB, at.size // MIB, at.guid) for n, at in old.items() if n != 2} == {
        1: (1, 20, "1234abcd-01"),
        5: (22, 8, "1234abcd-05"),
    }
    for kept in mbr.cuts(planned(mbr, to_gpt(MBR_PLACES))):
        found.append((mbr.as_linux_lists_it(), mbr.as_partx_lists_it()))
        assert as_the_bios_loads_it(mbr) == core_image(2), kept
    assert len(found) > 64
    assert found == [({}, old)] * (len(found) - 1) + [(listed(MBR_PLACES),) * 2]


def test_a_gpt_from_an_mbr_keeps_the_data_the_boot_code_and_the_active_flag(mbr):
    carry_out(mbr, turn_to(core_image(2)))
    data, code = mbr.contents(), mbr.read(0)[:446]
    carry_out(mbr, to_gpt(MBR_PLACES))
    assert_verified(mbr, "The 0xEE protective partition in the MBR is marked as active")
    assert tool("blkid", "-p", "-o", "value", mbr.path).split() == [guid(0), "gpt"]
    assert mbr.read(0)[:447] == code + b"\x80"
    after = mbr.contents()
    assert {at for at in range(32) if after.get(at) != data.get(at)} == {0, 31}


def test_an_mbr_whose_last_partition_reaches_the_end_is_refused(mbr):
    assert_refused(mbr, to_gpt({1: (1, 20), 5: (22, 10)}), "partition 5 does not fit")


def test_every_cut_leaves_the_old_grub_or_the_new_one(mbr):
    table, data = mbr.read(0)[440:], mbr.contents()
    assert not planned(mbr, boot_code.is_clear_of_gpt)
    for seed, half in ((2, 1024), (3, 64), (4, 1024)):
        old, new = core_image(seed - 1), core_image(seed)
        found = [as_the_bios_loads_it(mbr) for _ in mbr.cuts(planned(mbr, turn_to(new)))]
        assert found == [old] * (2**5 + 1) + [new]
        carry_out(mbr, turn_to(new))
        assert struct.unpack_from("<Q", mbr.read(0), 0x5C) == (half,)
        assert planned(mbr, boot_code.is_clear_of_gpt)
    assert mbr.read(0)[440:] == table
    assert {**mbr.contents(), 0: b""} == {**data, 0: b""}


def test_the_largest_images_spare_the_gpt_and_the_first_partition(small):
    data = small.contents()
    for count in (1024, 960):
        assert_refused(small, turn_to(core_image(1, count + 1)), "too large for the first MiB")
        carry_out(small, turn_to(core_image(count, count)))
        assert as_the_bios_loads_it(small) == core_image(count, count)
    assert small.as_linux_lists_it() == listed(OLD)
    assert {**small.contents(), 0: b""} == {**data, 0: b""}


def test_another_boot_loader_is_left_alone(mbr):
    mbr.write(0, mbr.read(0).replace(b"GRUB", b"LILO"))
    assert_refused(mbr, turn_to(core_image(2)), "does not start GRUB")
