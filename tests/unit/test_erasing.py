"""The real wipefs and sgdisk, on images with damaged partition tables."""

import subprocess

import pytest

from steps.common.erase import erase
from tests.support.machines import MIB, disk
from zinstall.model.errors import Failure
from zinstall.system.host import Host
from zinstall.system.runner import Result, find_program

SIZE = 16 * MIB
ENTRIES, BACKUP_ENTRIES, BACKUP_HEADER = 1024, SIZE - 33 * 512, SIZE - 512
# Where bytes are overwritten, and the size that the disk has afterwards.
DAMAGE = {
    "none": ((), SIZE),
    "header": ((528,), SIZE),
    "both headers": ((528, BACKUP_HEADER + 16), SIZE),
    "entries": ((ENTRIES,), SIZE),
    "both lists of entries": ((ENTRIES, BACKUP_ENTRIES), SIZE),
    "an MBR over it": ((450,), SIZE),
    "cloned onto a smaller disk": ((), SIZE // 2),
    "cloned onto a larger disk": ((), SIZE * 2),
}


def sgdisk(*words):
    return subprocess.run([find_program("sgdisk"), *words], capture_output=True, check=True).stdout


@pytest.mark.skipif(not find_program("sgdisk"), reason="needs gdisk")
@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_table_is_erased_like_any_other(scratch, damage):
    image, (places, size) = scratch / "disk", DAMAGE[damage]
    image.write_bytes(bytes(SIZE))
    sgdisk("--new=1:0:+4M", "--new=2:0:0", image)
    with image.open("r+b") as file:
        for place in places:
            file.seek(place)
            file.write(b"\x83\x01\x02\x03")
        file.truncate(size)
    await erase(Host(), disk(str(image)))
    content = image.read_bytes()
    assert content[510:520] + content[-512:-504] == bytes(18)
    assert b"Creating new GPT entries" in sgdisk("--new=1:0:0", image)


async def test_a_run_and_its_abort_go_on_past_such_a_table(computer, control):
    programs, zap = computer._programs, computer._programs.sgdisk

    def complaining(*words):
        zap(*words)
        return Result(2) if "--zap-all" in words or "abandoned" in words[0] else None

    programs.sgdisk = complaining
    assert (await control.convert(until="pools")).outcome == "paused"
    await control.abort(lambda _: None, wipe=True)
    assert computer.target["children"] == []


@pytest.mark.parametrize(
    "answers",
    [
        {"--noheadings": Result(0, "vdb 0x200 gpt")},
        {"--zap-all": Result(2, err="Invalid partition data!"), "--print": Result(2)},
    ],
)
async def test_a_disk_that_keeps_its_table_is_a_failure(computer, answers):
    computer.on_command = lambda words: answers.get(words[1])
    with pytest.raises(Failure, match="/dev/vdb could not be erased"):
        await erase(computer.host, disk("/dev/vdb"))
