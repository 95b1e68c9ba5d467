"""Booting disks in a virtual machine, to see that they will boot."""

from typing import Literal

from zinstall.model.base import Frozen
from zinstall.model.machine import Firmware


class RehearsedDisk(Frozen):
    path: str
    format: Literal["raw", "qcow2"] = "raw"
    bus: str = "sata"
    sector: int = 512


class Rehearsal(Frozen):
    disks: tuple[RehearsedDisk, ...]
    firmware: Firmware
    seconds: int | None = None
    """How long to wait. None leaves that to whether the processor is emulated."""


class RehearsalResult(Frozen):
    passed: bool
    cause: str = ""
    console: tuple[str, ...] = ()
    """The last lines."""
    seconds: float = 0
    accelerated: bool = False
