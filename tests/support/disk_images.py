"""Disks in sparse files, the states that a power cut can leave them in, and judges of those.

The judges share no code with zinstall.
"""

import contextlib
import itertools
import os
import shutil
import struct
import subprocess
import uuid
import zlib
from typing import NamedTuple

MIB = 1024**2
PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def tool(program, *arguments, **options):
    argv = [shutil.which(program, path=PATH) or program, *map(str, arguments)]
    options = {"check": True, "env": {"PATH": PATH, "LC_ALL": "C"}, **options}
    return subprocess.run(argv, capture_output=True, text=True, **options).stdout


class Listed(NamedTuple):
    start: int
    size: int
    guid: str


class Image:
    def __init__(self, path, sector=512):
        self.path, self.sector = path, sector

    @property
    def last(self):
        return self.path.stat().st_size // self.sector - 1

    def copy(self, path):
        tool("cp", "--sparse=always", self.path, path)
        return Image(path, self.sector)

    def read(self, first, count=1):
        with self.path.open("rb") as file:
            return os.pread(file.fileno(), count * self.sector, first * self.sector)

    def write(self, first, data):
        with self.path.open("r+b") as file:
            os.pwrite(file.fileno(), data, first * self.sector)

    def contents(self):
        """Every MiB that is not blank, by its position."""
        with self.path.open("rb") as file:
            pieces = enumerate(iter(lambda: file.read(MIB), b""))
            return {at: piece for at, piece in pieces if piece != bytes(len(piece))}

    @contextlib.contextmanager
    def holding(self, sectors):
        before = {number: self.read(number) for number in sectors}
        for number, data in sectors.items():
            self.write(number, data)
        yield
        for number, data in before.items():
            self.write(number, data)

    def cuts(self, stages):
        """Holds, in turn, each subset of each stage's sectors. At the end it is as it was."""
        with contextlib.ExitStack() as flushed:
            for stage in stages:
                written = {
                    first + at // self.sector: data[at : at + self.sector].ljust(self.sector, b"\0")
                    for first, data in stage.items()
                    for at in range(0, len(data), self.sector)
                }
                changed = [number for number, data in written.items() if data != self.read(number)]
                for count in range(len(changed) + 1):
                    for kept in itertools.combinations(changed, count):
                        with self.holding({number: written[number] for number in kept}):
                            yield kept
                flushed.enter_context(self.holding(written))

    def primary_entries(self):
        """By their numbers, as Linux reads a GPT: never from the backup. None if it finds none."""
        mbr, header = self.read(0), self.read(1)[:92]
        checksum, own, last_usable = struct.unpack_from("<I4xQ16xQ", header, 16)
        if (mbr[450], mbr[454:458], mbr[510:512]) != (0xEE, b"\1\0\0\0", b"\x55\xaa"):
            return None
        if (
            header[:8] != b"EFI PART"
            or zlib.crc32(header[:16] + bytes(4) + header[20:]) != checksum
        ):
            return None
        at, count, size, checksum = struct.unpack_from("<QIII", header, 72)
        array = self.read(at, count * size // self.sector)
        if own != 1 or last_usable > self.last or zlib.crc32(array) != checksum:
            return None
        rows = (array[at : at + size] for at in range(0, len(array), size))
        return {number: row for number, row in enumerate(rows, 1) if any(row[:16])}

    def as_linux_lists_it(self):
        def listed(row):
            first, last = struct.unpack_from("<QQ", row, 32)
            guid = str(uuid.UUID(bytes_le=row[16:32]))
            return Listed(first * self.sector, (last + 1 - first) * self.sector, guid)

        return {number: listed(row) for number, row in (self.primary_entries() or {}).items()}

    def as_partx_lists_it(self):
        """Without the backup header, which partx would fall back on."""
        with self.holding({self.last: bytes(self.sector)}):
            text = tool(
                *("partx", "--raw", "--noheadings", "--bytes", "--output=NR,START,SIZE,UUID"),
                *(f"--sector-size={self.sector}", self.path),
                check=False,
            )
        rows = map(str.split, text.splitlines())
        return {int(n): Listed(int(start) * 512, int(size), guid) for n, start, size, guid in rows}
