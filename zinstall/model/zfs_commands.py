"""Every change that zinstall makes with `zfs` and `zpool`. `system/zfs.py` has the questions.

They are values, so that a plan can show them and any runner can run them.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from zinstall.model.command import Command, command

Settings = Mapping[str, object]
_ALONG_WITH = {"descendants": "-r", "clones": "-R"}


def _pairs(settings: Settings) -> list[str]:
    return [f"{name}={value}" for name, value in settings.items()]


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def create(name: str, properties: Settings) -> Command:
    """It is left unmounted."""
    return command("zfs", "create", "-u", *_each("-o", _pairs(properties)), name)


def mount(dataset: str) -> Command:
    return command("zfs", "mount", dataset)


def set_properties(dataset: str, properties: Settings) -> Command:
    return command("zfs", "set", *_pairs(properties), dataset)


def inherit(dataset: str, name: str, recursive: bool = False) -> Command:
    return command("zfs", "inherit", *["-r"] * recursive, name, dataset)


def revert(dataset: str, name: str) -> Command:
    """Also for a property that no dataset inherits, such as a quota, which `inherit` refuses."""
    return command("zfs", "inherit", "-S", name, dataset)


def snapshot(*names: str, recursive: bool = False, properties: Settings | None = None) -> Command:
    settings = _each("-o", _pairs(properties or {}))
    return command("zfs", "snapshot", *["-r"] * recursive, *settings, *names)


def hold(tag: str, snapshot: str) -> Command:
    return command("zfs", "hold", tag, snapshot)


def release(tag: str, snapshot: str) -> Command:
    return command("zfs", "release", tag, snapshot)


def roll_back(snapshot: str, destroying_later: bool = False) -> Command:
    return command("zfs", "rollback", *["-r"] * destroying_later, snapshot)


def destroy(name: str, along_with: Literal["descendants", "clones"] | None = None) -> Command:
    return command("zfs", "destroy", *([_ALONG_WITH[along_with]] if along_with else []), name)


def destroy_when_free(snapshots: str) -> Command:
    """One that is held or cloned goes later, when it no longer is."""
    return command("zfs", "destroy", "-d", snapshots)


def rename(old: str, new: str, remount: bool = True) -> Command:
    return command("zfs", "rename", *["-u"] * (not remount), old, new)


def clone(snapshot: str, name: str, properties: Settings) -> Command:
    return command("zfs", "clone", *_each("-o", _pairs(properties)), snapshot, name)


def promote(clone: str) -> Command:
    return command("zfs", "promote", clone)


def bookmark(snapshot: str) -> Command:
    return command("zfs", "bookmark", snapshot, snapshot.replace("@", "#"))


def send(snapshot: str, flags: str, base: str = "") -> Command:
    return command("zfs", "send", f"-{flags}", *(("-i", base) if base else ()), snapshot)


def resume_send(token: str) -> Command:
    return command("zfs", "send", "-t", token)


def receive(
    dataset: str, properties: Settings, resumable: bool = True, rolling_back: bool = False
) -> Command:
    """It is left unmounted."""
    flags = "-u" + "s" * resumable + "F" * rolling_back
    return command("zfs", "receive", flags, *_each("-o", _pairs(properties)), dataset)


def abandon_receive(dataset: str) -> Command:
    return command("zfs", "receive", "-A", dataset)


def load_key(dataset: str, location: str = "", only_check: bool = False) -> Command:
    place = ("-L", location) if location else ()
    return command("zfs", "load-key", *["-n"] * only_check, *place, dataset)


def change_key(dataset: str) -> Command:
    return command("zfs", "change-key", "-o", "keylocation=prompt", dataset)


def inherit_key(dataset: str) -> Command:
    return command("zfs", "change-key", "-i", dataset)


def create_pool(
    name: str,
    vdevs: Sequence[str],
    altroot: str,
    mountpoint: str,
    options: Settings,
    properties: Settings,
) -> Command:
    """An altroot also keeps the pool out of this machine's zpool.cache."""
    return command(
        *("zpool", "create", "-f", "-R", altroot, "-m", mountpoint),
        *_each("-o", _pairs(options)),
        *_each("-O", _pairs(properties)),
        *(name, *vdevs),
    ).but(wants_passphrase="encryption" in properties)


def import_pool(
    guid: str, altroot: str, devices: Iterable[str], options: Sequence[str] = (), alias: str = ""
) -> Command:
    """Nothing is mounted, and an alias is not written to the pool."""
    naming = ("-t", guid, alias) if alias else (guid,)
    return command("zpool", "import", "-N", "-R", altroot, *options, *_each("-d", devices), *naming)


def export(pool: str) -> Command:
    return command("zpool", "export", pool)


def set_boot_dataset(pool: str, dataset: str) -> Command:
    return command("zpool", "set", f"bootfs={dataset}", pool)


def add_member(pool: str, present: str, new: str, ashift: str, replacing: bool) -> Command:
    verb = "replace" if replacing else "attach"
    return command("zpool", verb, "-f", "-o", f"ashift={ashift}", pool, present, new)


def online(pool: str, member: str) -> Command:
    return command("zpool", "online", pool, member)


def expand(pool: str, member: str) -> Command:
    return command("zpool", "online", "-e", pool, member)


def scrub(pool: str) -> Command:
    return command("zpool", "scrub", pool)


def detach(pool: str, member: str) -> Command:
    return command("zpool", "detach", pool, member)


def sync(pool: str) -> Command:
    return command("zpool", "sync", pool)


def wait_until_freed(pool: str) -> Command:
    return command("zpool", "wait", "-t", "free", pool)
