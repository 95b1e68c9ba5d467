"""What smartctl says about a disk, and the ashift that follows from it."""

from typing import Literal

from zinstall.model.base import Frozen

Health = Literal["ok", "warning", "failing", "unknown"]
DiskProtocol = Literal["ATA", "NVMe", "SCSI"]
Confidence = Literal["reported", "inferred", "assumed"]
WORN_PERCENT = 90


class SmartReport(Frozen):
    """One disk as smartctl saw it. None means "not reported". Sizes are in bytes."""

    model: str | None = None
    serial: str | None = None
    protocol: DiskProtocol | None = None
    size: int | None = None
    logical_sector: int | None = None
    physical_sector: int | None = None
    rotation_rate: int | None = None  # 0 is solid state
    passed: bool | None = None  # the disk's own verdict, which ignores most early signs
    exit_status: int | None = None  # a bit mask: nonzero often comes with good data
    hours: int | None = None
    bytes_written: int | None = None
    percent_worn: int | None = None
    reallocated: int | None = None
    media_errors: int | None = None
    health: Health = "unknown"
    health_notes: tuple[str, ...] = ()  # gravest first
    error: str | None = None  # why there is no data, in smartctl's words where it gave any


class Ashift(Frozen):
    value: int
    confidence: Confidence
    reason: str
    evidence: tuple[str, ...] = ()  # one short line per source
    # A partition table written at one logical sector size is not found at another.
    sector_mismatch: bool = False
