import re

from zinstall.model.answers import Answers
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within, is_within_any, nearest
from zinstall.model.plan import Dataset, MountPlan
from zinstall.planner.disks import SYSTEM_MOUNTS

_WORTH_SNAPSHOTS = ("/home", "/root", "/var/log")
_NO_SNAPSHOTS = {"com.sun:auto-snapshot": "false"}
_RESTRICTIONS = {"nosuid": "setuid", "nodev": "devices", "noexec": "exec"}
_CONTAINER = {"canmount": "off"}
_MAX_NAME = 180


def optional_places(
    machine: Machine, answers: Answers, mounts: tuple[MountPlan, ...]
) -> dict[str, dict[str, str]]:
    """Folders that get a dataset unless the user drops it, with its properties."""
    treatments = {mount.target: mount.treatment for mount in mounts}
    places: dict[str, dict[str, str]] = {m.target: {} for m in mounts if m.treatment == "copy"}
    for folder, real in machine.folders.items():
        if treatments.get(nearest(real, treatments)) == "copy":
            places[real] = {} if folder in _WORTH_SNAPSHOTS else dict(_NO_SNAPSHOTS)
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
    return (
        Dataset(name=f"{pool}/ROOT", properties=unmounted),
        Dataset(name=f"{pool}/ROOT/{os_name}", mountpoint="/", properties={"canmount": "noauto"}),
        *(datasets[name] for name in sorted(datasets, key=lambda name: name.split("/"))),
        Dataset(name=f"{boot_pool}/BOOT", properties=unmounted),
        Dataset(name=f"{boot_pool}/BOOT/{os_name}", mountpoint="/boot"),
    )


def _free_name(pool: str, place: str, taken: dict[str, Dataset]) -> str:
    # The initramfs mounts whatever is under ROOT, so no folder may borrow that name.
    name = pool + re.sub(r"^/ROOT(?=/|$)", "/ROOT_", re.sub(r"[^A-Za-z0-9_./-]", "_", place))
    while name in taken:
        name += "_"
    return name
