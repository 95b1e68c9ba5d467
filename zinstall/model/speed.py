"""What fio measured on one filesystem."""

from typing import Literal, NamedTuple

from zinstall.model.base import Frozen
from zinstall.model.sizes import KIB, MIB


class Workload(NamedTuple):
    block: int
    jobs: int


WORKLOADS = (Workload(4 * KIB, 1), Workload(64 * KIB, 16), Workload(MIB, 1))


class Figure(Frozen):
    """Reads and writes are mixed half and half. Speeds are in bytes per second."""

    block: int
    jobs: int
    fsync: bool
    read: float
    write: float
    read_iops: float
    write_iops: float


class Measurement(Frozen):
    time: float
    folder: str
    filesystem: str
    source: str
    size: int
    """Of each test's files together."""
    seconds: int
    memory: int
    compression: str = ""
    ignores_fsync: bool = False
    figures: tuple[Figure, ...] = ()


class Measurements(Frozen):
    version: Literal[1] = 1
    runs: tuple[Measurement, ...] = ()
