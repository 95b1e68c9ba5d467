"""Converted computers to start from, since copying one is quicker than converting again."""

import tempfile
from pathlib import Path

from tests.support.fakes.computer import Computer
from tests.support.fakes.control import FakeControl

_folder = tempfile.TemporaryDirectory(prefix="zinstall-test-")
_made = {}


async def converted_once(packages=(), disks=(), **answers):
    """For `Computer.become`. `disks` are attached first."""
    if (key := repr((packages, disks, answers))) not in _made:
        computer = Computer(Path(tempfile.mkdtemp(dir=_folder.name)))
        computer.packages += packages
        for name in disks:
            computer.add_disk(name)
        end = await FakeControl(computer).convert(**answers)
        assert end.outcome == "done", end.text
        _made[key] = computer
    return _made[key]
