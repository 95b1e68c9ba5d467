"""Every choice that the user makes, as the answers file spells it."""

import re
from collections import Counter
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    StrictBool,
    model_validator,
)

from zinstall.model.base import Frozen
from zinstall.model.names import AbsolutePath, MailAddress, PoolName, Subvolume, UnitName
from zinstall.model.paths import tidy
from zinstall.model.sizes import KIB, Size, parse_size
from zinstall.model.text import printable
from zinstall.model.transfer import WORKERS

ANSWERS_VERSION = 1
ASHIFTS = range(9, 17)
MOST_DISKS = 255
MOST_ENTRIES = 10_000
MOST_EXCLUSIONS = 100_000

Treatment = Literal["copy", "keep", "skip"]
Encryption = Literal["none", "native", "luks"]
Topology = Literal["single", "mirror", "raidz1", "raidz2", "raidz3"]
RECORD_SIZES = tuple(KIB << shift for shift in range(2, 11))


def _check_version(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"must be the number {ANSWERS_VERSION}")
    if value > ANSWERS_VERSION:
        raise ValueError(f"this file is for a newer zinstall; this one reads {ANSWERS_VERSION}")
    return value


def _check_ashift(value: object) -> object:
    if value != "auto" and (type(value) is not int or value not in ASHIFTS):
        raise ValueError('must be "auto" or a whole number from 9 to 16, without quotes')
    return value


def _check_workers(value: object) -> object:
    if value != "auto" and (type(value) is not int or value not in WORKERS):
        raise ValueError(
            f'must be "auto" or a whole number from 1 to {WORKERS[-1]}, without quotes'
        )
    return value


def _check_compression(value: str) -> str:
    if not re.fullmatch(r"on|off|lz4|lzjb|zle|gzip(-[1-9])?|zstd(-fast|-[1-9]|-1[0-9])?", value):
        raise ValueError("must be zstd, zstd-1 to zstd-19, zstd-fast, lz4, gzip, gzip-N, on or off")
    return value


def _check_record_size(value: str) -> str:
    if parse_size(value) not in RECORD_SIZES:
        raise ValueError('must be a power of two from "4K" to "1M"')
    return value


def _at_most(most: int) -> BeforeValidator:
    """Counts before any entry is looked at, since each bad one would cost an error."""

    def check(value: object) -> object:
        if isinstance(value, list | tuple | dict) and len(value) > most:
            raise ValueError(f"must have at most {most:,} entries")
        return value

    return BeforeValidator(check)


def _check_keys_differ(table: object) -> object:
    """Of "/srv" and "/srv/", only one would be left."""
    paths = Counter(tidy(str(key)) for key in table) if isinstance(table, dict) else Counter()
    if twice := [path for path, count in paths.items() if count > 1]:
        raise ValueError(f"must name each path once, but has {printable(twice[0])} twice")
    return table


Compression = Annotated[str, AfterValidator(_check_compression)]
Paths = Annotated[tuple[AbsolutePath, ...], _at_most(MOST_ENTRIES)]
Setting = TypeVar("Setting")
ByPath = Annotated[
    dict[AbsolutePath, Setting], BeforeValidator(_check_keys_differ), _at_most(MOST_ENTRIES)
]


class Source(Frozen):
    root: AbsolutePath = "/"
    subvolume: Subvolume = ""
    exclude: Annotated[tuple[AbsolutePath, ...], _at_most(MOST_EXCLUSIONS)] = ()
    mounts: ByPath[Treatment] = {}
    containers: Literal["ask", "continue"] = "ask"
    mount_options: Literal["ask", "continue"] = "ask"


class Target(Frozen):
    disks: Annotated[tuple[AbsolutePath, ...], _at_most(MOST_DISKS)]
    topology: Topology = "single"
    erase_other_systems: StrictBool = False
    erase_uncopied: StrictBool = False
    allow_failing: StrictBool = False


class PoolOptions(Frozen):
    name: PoolName = "rpool"
    boot_name: PoolName = "bpool"
    ashift: Annotated[Literal["auto"] | int, PlainValidator(_check_ashift)] = "auto"
    compression: Compression = "zstd"
    encryption: Encryption | None = None
    """None follows the source."""
    console_access: StrictBool = False
    arc_max: Size | None = None

    @model_validator(mode="after")
    def _names_differ(self) -> "PoolOptions":
        if self.name == self.boot_name:
            raise ValueError("name and boot_name must differ")
        return self


class SwapOptions(Frozen):
    kind: Literal["none", "partition", "zram"] | None = None
    """None follows the source."""
    size: Size | None = None


class Tuning(Frozen):
    recordsize: Annotated[Size, AfterValidator(_check_record_size)] | None = None
    compression: Compression | None = None
    quota: Size | None = None
    snapshots: StrictBool | None = None


class Datasets(Frozen):
    drop: Paths = ()
    add: Paths = ()
    tune: ByPath[Tuning] = {}


class Prerequisites(Frozen):
    install: StrictBool = False


class RunOptions(Frozen):
    quiesce: Literal["services", "rescue"] = "services"
    keep_running: Annotated[tuple[UnitName, ...], _at_most(MOST_ENTRIES)] = ()
    writers: Literal["ask", "continue"] = "ask"
    verify: Literal["metadata", "content"] = "content"
    restart_services: StrictBool = False
    workers: Annotated[Literal["auto"] | int, PlainValidator(_check_workers)] = "auto"
    bandwidth_limit: Size | None = None

    @property
    def chosen_workers(self) -> int | None:
        return None if self.workers == "auto" else self.workers


class Upkeep(Frozen):
    scrub: Literal["monthly", "weekly", "none"] = "monthly"
    mail: MailAddress | None = None
    snapshots: StrictBool = False


class Answers(Frozen):
    version: Annotated[int, PlainValidator(_check_version)]
    source: Source = Field(default_factory=Source)
    target: Target
    pool: PoolOptions = Field(default_factory=PoolOptions)
    swap: SwapOptions = Field(default_factory=SwapOptions)
    datasets: Datasets = Field(default_factory=Datasets)
    prerequisites: Prerequisites = Field(default_factory=Prerequisites)
    run: RunOptions = Field(default_factory=RunOptions)
    upkeep: Upkeep = Field(default_factory=Upkeep)
