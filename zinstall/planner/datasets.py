import re

from zinstall.model.answers import Answers, Tuning
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within, is_within_any, nearest
from zinstall.model.plan import Dataset, MountPlan
from zinstall.model.sizes import parse_size, short_size
from zinstall.model.systems import SYSTEM_MOUNTS

_WORTH_SNAPSHOTS = ("/home", "/root", "/var/log")
_NO_SNAPSHOTS = {"com.sun:auto-snapshot": "false"}
_RESTRICTIONS = {"nosuid": "setuid", "nodev": "devices", "noexec": "exec"}
_CONTAINER = {"canmount": "off"}
_MAX_NAME = 180
# Needed before the other datasets are mounted, or not on a disk at all.
_STAY_IN_ROOT = "/boot /etc /bin /sbin /lib /lib64 /usr /var/lib/dpkg /dev /proc /sys /run".split()
# The size of the pages that each writes. Larger records would be rewritten whole for every page.
_RECORD_SIZES = {"PostgreSQL": "16K", "MySQL or MariaDB": "16K", "disk images": "64K"}


def dataset_obstacle(place: str, answers: Answers, mounts: tuple[MountPlan, ...]) -> str | None:
    """Why the user cannot add a dataset here."""
    treatments = {mount.target: mount.treatment for mount in mounts}
    if place in SYSTEM_MOUNTS or (
        is_within_any(place, _STAY_IN_ROOT) and not is_within(place, "/usr/local")
    ):
        return "it belongs to the system, which has to mount and roll back as one"
    if is_within_any(place, answers.source.exclude):
        return "it is excluded"
    if treatments.get(holder := nearest(place, treatments)) != "copy":
        return f"{holder} is not copied"
    if not place.isprintable() or len(place) >= _MAX_NAME:
        return "its name is too long, or holds a control character"
    return None


def suggested_record_sizes(
    machine: Machine, answers: Answers, mounts: tuple[MountPlan, ...]
) -> dict[str, tuple[str, str]]:
    """For each folder that would gain by it: what it holds, and the recordsize."""
    return {
        place: (kind, _RECORD_SIZES[kind])
        for place, kind in sorted(machine.workloads.items())
        if kind in _RECORD_SIZES and not dataset_obstacle(place, answers, mounts)
    }


def optional_places(
    machine: Machine, answers: Answers, mounts: tuple[MountPlan, ...]
) -> dict[str, dict[str, str]]:
    """Folders that get a dataset unless the user drops it, with its properties."""
    treatments = {mount.target: mount.treatment for mount in mounts}
    places: dict[str, dict[str, str]] = {m.target: {} for m in mounts if m.treatment == "copy"}
    for folder, real in machine.folders.items():
        if treatments.get(nearest(real, treatments)) == "copy":
            places[real] = {} if folder in _WORTH_SNAPSHOTS else dict(_NO_SNAPSHOTS)
    for place in (machine.folders.get(path, path) for path in answers.datasets.add):
        if not dataset_obstacle(place, answers, mounts):
            places.setdefault(place, {})
    for place, properties in places.items():
        holder = machine.mount_at(nearest(place, treatments))
        options = holder.options if holder else ()
        properties |= {name: "off" for option, name in _RESTRICTIONS.items() if option in options}
    return {
        place: properties
        for place, properties in sorted(places.items())
        # /var and /var/lib stay in the root dataset, so dpkg's database rolls back with it.
        if place not in SYSTEM_MOUNTS
        and not is_within(place, "/boot")
        and not is_within_any(place, answers.source.exclude)
        and place.isprintable()
        and len(place) < _MAX_NAME
    }


def plan_datasets(
    machine: Machine, answers: Answers, mounts: tuple[MountPlan, ...], os_name: str
) -> tuple[Dataset, ...]:
    """Parents come before their children."""
    pool, boot_pool = answers.pool.name, answers.pool.boot_name
    places = optional_places(machine, answers, mounts)
    dropped = {machine.folders.get(path, path) for path in answers.datasets.drop}
    datasets: dict[str, Dataset] = {}
    # /root is named last, so that a real /home/root keeps the name that matches it.
    for place in sorted(places.keys() - dropped, key=lambda place: (place == "/root", place)):
        name = _free_name(pool, "/home/root" if place == "/root" else place, datasets)
        parts = name.split("/")
        for depth in range(2, len(parts)):
            parent = "/".join(parts[:depth])
            datasets.setdefault(parent, Dataset(name=parent, properties=_CONTAINER))
        datasets[name] = Dataset(
            name=name, mountpoint=place, properties=places[place], optional=True
        )
    unmounted = {**_CONTAINER, "mountpoint": "none"}
    tunings = {machine.folders.get(path, path): t for path, t in answers.datasets.tune.items()}
    planned = (
        Dataset(name=f"{pool}/ROOT", properties=unmounted),
        Dataset(name=f"{pool}/ROOT/{os_name}", mountpoint="/", properties={"canmount": "noauto"}),
        *(datasets[name] for name in sorted(datasets, key=lambda name: name.split("/"))),
    )
    return (
        *(_tuned(dataset, tunings.get(dataset.mountpoint or "", Tuning())) for dataset in planned),
        Dataset(name=f"{boot_pool}/BOOT", properties=unmounted),
        Dataset(name=f"{boot_pool}/BOOT/{os_name}", mountpoint="/boot"),
    )


def _tuned(dataset: Dataset, tuning: Tuning) -> Dataset:
    sizes = {"recordsize": tuning.recordsize, "quota": tuning.quota}
    changes = {name: short_size(parse_size(size)).lower() for name, size in sizes.items() if size}
    if tuning.compression:
        changes["compression"] = tuning.compression
    if tuning.snapshots is not None:
        changes |= dict.fromkeys(_NO_SNAPSHOTS, str(tuning.snapshots).lower())
    return dataset.but(properties=dataset.properties | changes)


def _free_name(pool: str, place: str, taken: dict[str, Dataset]) -> str:
    # The initramfs mounts whatever is under ROOT, so no folder may borrow that name.
    name = pool + re.sub(r"^/ROOT(?=/|$)", "/ROOT_", re.sub(r"[^A-Za-z0-9_./-]", "_", place))
    while name in taken:
        name += "_"
    return name
