"""Every choice that the user makes, as the answers file spells it.

`make docs` puts the docstrings of the fields into the manual.
"""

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
from zinstall.model.sizes import KIB, parse_size
from zinstall.model.text import printable
from zinstall.model.transfer import WORKERS

ANSWERS_VERSION = 1
ASHIFTS = range(9, 17)
MOST_DISKS = 255
MOST_PARTITIONS = 128
MOST_ENTRIES = 10_000
MOST_EXCLUSIONS = 100_000

Treatment = Literal["copy", "keep", "skip"]
Encryption = Literal["none", "native", "luks"]
Topology = Literal["single", "mirror", "raidz1", "raidz2", "raidz3"]
RECORD_SIZES = tuple(KIB << shift for shift in range(2, 11))


def _check_size(value: object) -> object:
    parse_size(value)
    return value


Size = Annotated[str, PlainValidator(_check_size)]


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
    """The system to convert: `"/"` for the running one or, from a rescue shell, the device that
    holds its root filesystem."""
    subvolume: Subvolume = ""
    """The root's btrfs subvolume, if `source.root` holds several systems."""
    exclude: Annotated[tuple[AbsolutePath, ...], _at_most(MOST_EXCLUSIONS)] = ()
    """Paths to leave out, with everything in them."""
    mounts: ByPath[Treatment] = {}
    """What to do with a filesystem, by its mount point, if the default does not suit."""
    containers: Literal["ask", "continue"] = "ask"
    """`"continue"` goes on although a container store will not work on ZFS."""
    mount_options: Literal["ask", "continue"] = "ask"
    """`"continue"` gives up the mount options and quotas that no dataset can take."""


class Target(Frozen):
    disks: Annotated[tuple[AbsolutePath, ...], _at_most(MOST_DISKS)]
    """The whole disks to convert onto, by any of their names under `/dev`. They are erased, unless
    `target.space` or `target.partitions` is set."""
    space: Literal["free", "shrink"] | None = None
    """Shares one disk with what is on it. `"free"` takes its unallocated space, and `"shrink"`
    makes room by shrinking the system that is converted."""
    partitions: Annotated[tuple[AbsolutePath, ...], _at_most(MOST_PARTITIONS)] = ()
    """Partitions of that one disk to erase and use. They must lie next to each other."""
    has_backup: StrictBool | None = None
    """Whether you have a backup of a disk that is shared. If unset, the run asks."""
    topology: Topology = "single"
    """How the disks are combined. This is permanent, but a single disk can become a mirror."""
    erase_other_systems: StrictBool = False
    """Allows a target that holds Windows or an earlier conversion."""
    erase_uncopied: StrictBool = False
    """Allows a target that holds what an earlier conversion left behind, which the plan lists."""
    allow_failing: StrictBool = False
    """Allows a target that SMART calls failing, unless it is shared."""

    @property
    def shares_disk(self) -> bool:
        return bool(self.space or self.partitions)


class PoolOptions(Frozen):
    name: PoolName = "rpool"
    """The name of the root pool."""
    boot_name: PoolName = "bpool"
    """The name of the boot pool."""
    ashift: Annotated[Literal["auto"] | int, PlainValidator(_check_ashift)] = "auto"
    """The pool's smallest block, from 9 to 16, where 12 means 2^12 bytes. This is permanent."""
    compression: Compression = "zstd"
    """One of `zstd`, `zstd-1` to `zstd-19`, `zstd-fast`, `lz4`, `gzip`, `gzip-1` to `gzip-9`,
    `lzjb`, `zle`, `on` and `off`."""
    encryption: Encryption | None = None
    """This is permanent. If unset, it is `"native"` when anything that is copied is encrypted now.
    `"none"` decrypts such a source."""
    console_access: StrictBool = False
    """Confirms that you can type the passphrase at the console. Encryption chosen over SSH needs
    this, unless the system has dropbear."""
    arc_max: Size | None = None
    """The most memory that ZFS's cache, the ARC, may take. If unset, ZFS decides."""

    @model_validator(mode="after")
    def _names_differ(self) -> "PoolOptions":
        if self.name == self.boot_name:
            raise ValueError("name and boot_name must differ")
        return self


class SwapOptions(Frozen):
    kind: Literal["none", "partition", "zram"] | None = None
    """If unset, the old swap is replaced by a partition or by zram, which is compressed memory."""
    size: Size | None = None
    """At least `"16M"`, and for zram at most ten times the memory. If unset, it is the size of the
    memory, or half of that for zram, up to `"4G"`. A partition that zinstall chose by itself is as
    large as the old swap."""


class Tuning(Frozen):
    recordsize: Annotated[Size, AfterValidator(_check_record_size)] | None = None
    """The dataset's largest block, a power of two from `"4K"` to `"1M"`."""
    compression: Compression | None = None
    """Takes the same values as `pool.compression`."""
    quota: Size | None = None
    """The most room that the dataset and those below it may take."""
    snapshots: StrictBool | None = None
    """Whether automatic snapshots include it. This sets `com.sun:auto-snapshot`."""


class Datasets(Frozen):
    drop: Paths = ()
    """Mount points that get no dataset of their own. Their files are still copied."""
    add: Paths = ()
    """Folders that get a dataset. Each must exist, and not be reached through a symlink."""
    tune: ByPath[Tuning] = {}
    """Properties of the root pool's datasets, by mount point."""


class Prerequisites(Frozen):
    install: StrictBool = False
    """Allows installing missing packages and enabling `contrib`, as `--install-missing` does."""


class RunOptions(Frozen):
    quiesce: Literal["services", "rescue", "switch"] = "services"
    """How writing is stopped for the final pass. `"rescue"` pauses, so that you can run `systemctl
    rescue`. `"switch"` stops nothing and leaves that pass to `zinstall switch`, as `--prepare`
    does."""
    keep_running: Annotated[tuple[UnitName, ...], _at_most(MOST_ENTRIES)] = ()
    """Units not to stop, such as `"nginx.service"`. Each must exist, and not be an alias. This
    cannot be combined with `"rescue"`."""
    writers: Literal["ask", "continue"] = "ask"
    """`"continue"` goes on although programs still write, and leaves their changes behind."""
    verify: Literal["metadata", "content"] = "content"
    """`"content"` compares every byte. `"metadata"` is quicker, but misses damaged contents."""
    restart_services: StrictBool = False
    """Starts the stopped services again at the end."""
    workers: Annotated[Literal["auto"] | int, PlainValidator(_check_workers)] = "auto"
    """How many processes scan, copy and verify side by side, from 1 to 16. `"auto"` means one for
    each core, up to 4, and more while they wait for a disk. A spinning source gets one."""
    bandwidth_limit: Size | None = None
    """The most that is copied in a second, up to `"1T"`. The final pass ignores it."""

    @property
    def chosen_workers(self) -> int | None:
        return None if self.workers == "auto" else self.workers


class Upkeep(Frozen):
    scrub: Literal["monthly", "weekly", "none"] = "monthly"
    """How often ZFS reads and checks all of its data."""
    mail: MailAddress | None = None
    """One address or user name for reports of failing disks. If unset, they go to `root`."""
    snapshots: StrictBool = False
    """Has sanoid take automatic snapshots, in which `zinstall versions` finds earlier files."""
    boot_environments: StrictBool = False
    """Saves the system before each run of apt, offers those states in GRUB's menu, and falls back
    to one if an upgrade does not boot."""


class Answers(Frozen):
    version: Annotated[int, PlainValidator(_check_version)]
    """The format of the file, which is 1."""
    source: Source = Field(default_factory=Source)
    target: Target
    pool: PoolOptions = Field(default_factory=PoolOptions)
    swap: SwapOptions = Field(default_factory=SwapOptions)
    datasets: Datasets = Field(default_factory=Datasets)
    prerequisites: Prerequisites = Field(default_factory=Prerequisites)
    run: RunOptions = Field(default_factory=RunOptions)
    upkeep: Upkeep = Field(default_factory=Upkeep)
