"""What the JSON and text readers collect, in one shape, so that one judgement serves both."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from zinstall.model.errors import BadInput
from zinstall.model.smart import DiskProtocol
from zinstall.model.text import printable, some_of

T = TypeVar("T")

NVME_DATA_UNIT = 512_000
DEVICE_LIST = "This is smartctl's list of devices, which says nothing about any one disk."
_PARTITION_OR_NAMESPACE = re.compile(r"(/dev/(?:nvme\d+|[shv]d[a-z]+))(?:n\d+)?p?\d*")


class Measure(Enum):
    """Numbers for which more is worse."""

    REALLOCATED = auto()
    PENDING = auto()
    UNCORRECTABLE = auto()
    UNCORRECTED_ERRORS = auto()
    MEDIA_ERRORS = auto()
    GROWN_DEFECTS = auto()
    FAILED_SELF_TESTS = auto()
    LOGGED_ERRORS = auto()
    LINK_ERRORS = auto()
    PERCENT_WORN = auto()


class Attribute(NamedTuple):
    """A row of the ATA attribute table."""

    id: int
    name: str
    normalized: int | None
    raw: int | None
    predicts_failure: bool
    failing_now: bool
    failed_before: bool


class SelfTest(NamedTuple):
    extended: bool
    passed: bool
    failed: bool  # an aborted test neither passed nor failed


class Fact(Generic[T]):
    """Something of which a disk has one value, with every value that the output gave for it."""

    def __init__(self, plural: str) -> None:
        self.plural = plural
        self.sightings: list[T] = []

    def see(self, value: T | None) -> None:
        if value is not None:
            self.sightings.append(value)

    @property
    def value(self) -> T | None:
        return self.sightings[0] if self.sightings else None

    @property
    def distinct(self) -> list[str]:
        return [str(value) for value in dict.fromkeys(self.sightings)]


@dataclass
class Readings:
    from_smartctl: bool = False
    device: Fact[str] = field(default_factory=lambda: Fact("devices"))
    model: Fact[str] = field(default_factory=lambda: Fact("models"))
    serial: Fact[str] = field(default_factory=lambda: Fact("serial numbers"))
    size: Fact[int] = field(default_factory=lambda: Fact("capacities"))
    logical_sector: Fact[int] = field(default_factory=lambda: Fact("logical sector sizes"))
    physical_sector: Fact[int] = field(default_factory=lambda: Fact("physical sector sizes"))
    rotation_rate: Fact[int] = field(default_factory=lambda: Fact("rotation rates"))
    passed: Fact[bool] = field(default_factory=lambda: Fact("health checks passed"))
    rough_size: int | None = None  # stands in where the exact size is missing
    protocol: DiskProtocol | None = None
    exit_status: int | None = None
    hours: int | None = None
    bytes_written: int | None = None
    sectors_written: int | None = None
    is_unlisted: bool = False  # not in smartctl's database, so its attributes' names are guesses
    failure_cause: str | None = None
    critical_warning: int = 0
    spare: int | None = None
    spare_threshold: int | None = None
    measures: dict[Measure, int] = field(default_factory=dict)
    attributes: list[Attribute] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def see_device(self, path: str, device_type: str = "") -> None:
        if whole := _PARTITION_OR_NAMESPACE.fullmatch(path):
            path = whole[1]
        # Disks behind a RAID controller share its path.
        slot = re.search(r"(?:megaraid|cciss|areca|3ware|aacraid|hpt),[\d,/]+", device_type)
        self.device.see(f"{path} {slot[0]}" if slot else path)

    def measure(self, measure: Measure, value: int | None) -> None:
        """Several logs may count the same thing; the worst count stands."""
        if value is not None:
            self.measures[measure] = max(value, self.measures.get(measure, 0))

    def see_statistic(self, page: int | None, offset: int | None, value: int | None) -> None:
        """An entry of ATA's device statistics, which mean the same on every make."""
        if value is None:
            return
        if (page, offset) == (1, 0x10):
            self.hours = value
        elif (page, offset) == (1, 0x18):
            self.sectors_written = value
        elif (page, offset) == (7, 0x08):
            self.measure(Measure.PERCENT_WORN, value)

    def see_self_tests(self, newest_first: Iterable[SelfTest]) -> None:
        failures = 0
        for test in newest_first:
            if test.extended and test.passed:
                break  # the whole surface has been read since any older failure
            failures += test.failed
        if failures:
            self.measure(Measure.FAILED_SELF_TESTS, failures)

    @property
    def _identity(self) -> tuple[Fact[str] | Fact[int] | Fact[bool], ...]:
        return (
            self.model,
            self.serial,
            self.size,
            self.logical_sector,
            self.physical_sector,
            self.rotation_rate,
            self.passed,
        )

    @property
    def has_data(self) -> bool:
        return any(fact.sightings for fact in self._identity) or bool(
            self.rough_size or self.measures or self.attributes or self.spare
        )

    def require_one_disk(self) -> None:
        facts = self._identity
        # One disk can have several paths, but then each run must show its serial number.
        if len(self.serial.sightings) < len(self.device.distinct):
            facts = (self.device, *facts)
        for fact in facts:
            if len(fact.distinct) > 1:
                raise BadInput(
                    f"This is smartctl output for more than one disk ({fact.plural}: "
                    f"{some_of(fact.distinct, 3)}). Give the output for one disk at a time."
                )


def label(text: str, limit: int = 80) -> str | None:
    """Outside text made safe to show, or None if there is none."""
    return printable(" ".join(text.split()))[:limit] or None


def byte_count(number: int | None) -> int | None:
    """Bridges and empty card readers say 0 when they do not know."""
    return number if number and number < 2**64 else None


def rotation_rate(number: int | None) -> int | None:
    return number if number is not None and number < 2**16 else None


def raw_count(raw: str) -> int | None:
    """The count that a raw attribute value starts with, as in "8 (0 3)" or "0/1234"."""
    if number := re.match(r"0x([0-9a-fA-F]{1,16})|[0-9]{1,20}", raw):
        return int(number[1], 16) if number[1] else int(number[0])
    return None
