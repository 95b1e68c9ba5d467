"""Mount options and quotas as the properties of datasets, and what of them has no such form."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from zinstall.model import zfs_commands
from zinstall.model.command import Command
from zinstall.model.job import Job
from zinstall.model.layout import Dataset
from zinstall.model.machine import Machine
from zinstall.model.paths import enclosing, is_within
from zinstall.model.plan import Selection
from zinstall.model.quotas import QUOTA_KINDS, Limit, QuotaKind, Quotas, unreadable_text
from zinstall.model.systems import SYSTEM_MOUNTS

_GUARDS = {
    "ro": ("readonly", "on"),
    "nosuid": ("setuid", "off"),
    "nodev": ("devices", "off"),
    "noexec": ("exec", "off"),
    **dict.fromkeys(("sync", "dirsync"), ("sync", "always")),
}
_PROPERTIES = {**_GUARDS, "noatime": ("atime", "off"), "strictatime": ("relatime", "off")}
USUAL = {name: "on" for name, _ in _PROPERTIES.values()} | {"readonly": "off", "sync": "standard"}
_WITHOUT_PROPERTY = ("nosymfollow", "grpid")
_QUOTA_OPTIONS: dict[QuotaKind, set[str]] = {
    "user": {"usrquota", "uquota", "usrjquota"},
    "group": {"grpquota", "gquota", "grpjquota"},
    "project": {"prjquota", "pquota"},
}
_LIFTS = {"rw": "ro", "suid": "nosuid", "dev": "nodev", "exec": "noexec", "async": "sync"}
_IMPLIES = {
    **dict.fromkeys(("user", "users"), ("nosuid", "nodev", "noexec")),
    **dict.fromkeys(("owner", "group"), ("nosuid", "nodev")),
    "bsdgroups": ("grpid",),
}
# They would stop or slow the copy, so they are set once it is complete.
_LATE = {("readonly", "on"), ("sync", "always")}
_SETTINGS_AT_ONCE = 500


def options_by_place(machine: Machine) -> defaultdict[str, set[str]]:
    """What is in force now, and what the next boot would put in force."""
    places: defaultdict[str, set[str]] = defaultdict(set)
    for entry in (*machine.fstab, *machine.units.values()):
        options: set[str] = set()
        for key in (option.partition("=")[0] for option in entry.options):
            options = (options | {key, *_IMPLIES.get(key, ())}) - {_LIFTS.get(key)}
        places[entry.target] |= options
    for mount in machine.mounts:
        if mount.filesystem != "autofs" and not mount.covered:
            # From a rescue shell, it is zinstall that mounts everything read-only.
            places[mount.target] |= set(mount.options) - ({"ro"} if machine.rescue else set())
    return places


def properties_for(holder: str, options: set[str]) -> dict[str, str]:
    # Later commands, such as attach and a repair, have to write to the system's own datasets.
    carried = options - ({"ro"} if holder in SYSTEM_MOUNTS else set())
    return dict(setting for option, setting in _PROPERTIES.items() if option in carried)


def carried_quotas(machine: Machine, copied: Iterable[str]) -> dict[str, tuple[Limit, ...]]:
    found = ((place, machine.quotas.get(place)) for place in copied if place != "/boot")
    return {place: quotas.limits for place, quotas in found if quotas and quotas.read}


def lost_options(
    machine: Machine, copied: Iterable[str], datasets: Iterable[Dataset]
) -> dict[str, tuple[str, ...]]:
    """By mount point, in words."""
    by_place, holders = options_by_place(machine), {d.mountpoint or "": d for d in datasets}
    lost = {}
    for place in copied:
        options, quotas = by_place[place], machine.quotas.get(place, Quotas())
        given = holders[enclosing(place, holders) or "/"].properties.items()
        unmet = (option for option, setting in _GUARDS.items() if setting not in given)
        words = [option for option in (*unmet, *_WITHOUT_PROPERTY) if option in options]
        words += [
            unreadable_text(kind) for kind in _quota_kinds(options) if kind not in quotas.read
        ]
        if quotas.limits and (place not in holders or place == "/boot"):
            words.append("its quotas")
        lost[place] = tuple(dict.fromkeys((*words, *quotas.others)))
    return {place: words for place, words in lost.items() if words}


def _quota_kinds(options: set[str]) -> list[QuotaKind]:
    kinds = [kind for kind in QUOTA_KINDS if options & _QUOTA_OPTIONS[kind]]
    # ext4 lists `quota` beside every kind. Alone, it means users.
    return kinds or (["user"] if "quota" in options else [])


def early_properties(dataset: Dataset) -> dict[str, str]:
    return dict(setting for setting in dataset.properties.items() if setting not in _LATE)


def limited_places(job: Job, selection: Selection) -> dict[str, tuple[str, tuple[Limit, ...]]]:
    """For each dataset's mount point, the filesystem that it came from and that one's limits."""
    copied = set(job.origin.copied_mounts)
    places = (place for place in job.layout.copied_places if not is_within(place, "/boot"))
    holders = {place: enclosing(place, copied) or "/" for place in places}
    return {p: (h, selection.quotas[h]) for p, h in holders.items() if selection.quotas.get(h)}


def restrictions(job: Job, selection: Selection, lifted: bool = False) -> Iterator[Command]:
    """Sets what has to wait for the copy, or lifts it for another."""
    limited = limited_places(job, selection)
    for dataset in job.layout.datasets:
        _, limits = limited.get(dataset.mountpoint or "", ("", ()))
        # Each by itself, since ZFS 2.1 remounts only for the last property of a command.
        late = (dict([setting]) for setting in dataset.properties.items() if setting in _LATE)
        groups = [_quota_properties(limits), *late]
        # A read-only dataset takes no quotas.
        for group in reversed(groups) if lifted else groups:
            pairs = [(k, USUAL.get(k, "none") if lifted else v) for k, v in group.items()]
            for start in range(0, len(pairs), _SETTINGS_AT_ONCE):
                settings = dict(pairs[start : start + _SETTINGS_AT_ONCE])
                yield zfs_commands.set_properties(dataset.name, settings)


def _quota_properties(limits: Iterable[Limit]) -> Mapping[str, str]:
    return {
        f"{limit.kind}{name}@{limit.owner}": str(value)
        for limit in limits
        for name, value in (("quota", limit.size), ("objquota", limit.files))
        if value
    }
