"""Where boot environments keep what they share, and the datasets that they need."""

import re

from zinstall.model.environments import Start
from zinstall.model.layout import BootEnvironment, Dataset, Layout
from zinstall.model.paths import GRUB_FOLDER, STATE_FOLDER

SCRIPT = "/usr/local/sbin/zinstall-states"
LOCK = "/run/zinstall-states.lock"
START = f"{GRUB_FOLDER}/zinstall-start"
MENU = f"{GRUB_FOLDER}/zinstall-states.cfg"
ENTRY = "/boot/zinstall-entry"
"""How GRUB starts the system that this /boot belongs to."""
BOOT_COUNT = "/zinstall/boots"
"""On each EFI partition."""
BEFORE_APT = f"{STATE_FOLDER}/snapshot-before-apt"
BEFORE_APT_TEXT = "While this file is here, a snapshot is taken before each run of apt.\n"
NEWS = f"{STATE_FOLDER}/fallback-news"
OUTGROWN = f"{STATE_FOLDER}/outgrown"
KEPT_PROGRAM = f"{STATE_FOLDER}/zinstall"

# From any of its caches, the mount generator would take every root for / and every /boot for /boot.
NO_MOUNT_UNITS = {"org.openzfs.systemd:ignore": "on"}
MOUNTED_BY_SCRIPT = {"canmount": "noauto"}


def state_dataset(root_pool: str) -> str:
    """A pool has it if its system has boot environments."""
    return f"{root_pool}/zinstall-state"


def shared_datasets(root_pool: str, boot_pool: str) -> tuple[Dataset, Dataset]:
    return (
        Dataset(
            name=state_dataset(root_pool),
            mountpoint=STATE_FOLDER,
            properties={"com.sun:auto-snapshot": "false"},
        ),
        Dataset(name=f"{boot_pool}/grub", mountpoint=GRUB_FOLDER),
    )


def with_environments(layout: Layout) -> Layout:
    if layout.has_environments:
        return layout
    boot = layout.environment.boot
    extra = dict.fromkeys(parents(layout.environment), NO_MOUNT_UNITS) | {boot: MOUNTED_BY_SCRIPT}
    datasets = (d.but(properties=d.properties | extra.get(d.name, {})) for d in layout.datasets)
    shared = shared_datasets(layout.root_pool.name, layout.boot_pool.name)
    return layout.but(datasets=(*datasets, *shared))


def as_mounted(layout: Layout, sources: dict[str, str]) -> Layout:
    """A rollback or `snapshots enable` changes no record. `sources` are by mount point."""
    if sources.get(STATE_FOLDER) != state_dataset(layout.root_pool.name):
        return layout
    name = sources["/"].rpartition("/")[2]
    environment = BootEnvironment(*(f"{parent}/{name}" for parent in parents(layout.environment)))
    return with_environments(layout.with_environment(environment))


def parents(environment: BootEnvironment) -> tuple[str, str]:
    return environment.root.rpartition("/")[0], (environment.boot or "").rpartition("/")[0]


def name_of(environment: BootEnvironment) -> str:
    return environment.root.rpartition("/")[2]


def start_text(start: Start) -> str:
    """For GRUB and the shell alike."""
    return "".join(f"zinstall_{name}='{value}'\n" for name, value in start.model_dump().items())


def parse_start(text: str) -> Start:
    found = re.findall(r"(?m)^zinstall_(\w+)='([^'\n]*)'$", text)
    return Start(**{name: value for name, value in found if name in Start.model_fields})
