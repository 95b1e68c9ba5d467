from zinstall.model.answers import Answers, Tuning
from zinstall.model.layout import Dataset
from zinstall.model.machine import Machine
from zinstall.model.paths import STATE_FOLDER, enclosing, is_within, is_within_any, lineage
from zinstall.model.plan import MountPlan
from zinstall.model.sizes import parse_size, short_size
from zinstall.model.systems import SYSTEM_MOUNTS
from zinstall.planner.source.mount_options import USUAL, options_by_place, properties_for
from zinstall.planner.storage.naming import dataset_names, place_obstacle

_WORTH_SNAPSHOTS = ("/home", "/root", "/var/log")
_NO_SNAPSHOTS = {"com.sun:auto-snapshot": "false"}
_CONTAINER = {"canmount": "off"}
# Needed before the other datasets are mounted, or not on a disk at all.
_STAY_IN_ROOT = "/boot /etc /bin /sbin /lib /lib64 /usr /var/lib/dpkg /dev /proc /sys /run".split()
_OF_THE_SYSTEM = "it belongs to the system, which has to mount and roll back as one"
# The size of the pages that each writes. Larger records would be rewritten whole for every page.
_RECORD_SIZES = {"PostgreSQL": "16K", "MySQL or MariaDB": "16K", "disk images": "64K"}


class DatasetRules:
    """Where the answers leave room for a dataset."""

    def __init__(self, answers: Answers, mounts: tuple[MountPlan, ...]) -> None:
        self._pool, self._excluded = answers.pool.name, set(answers.source.exclude)
        self._treatments = {mount.target: mount.treatment for mount in mounts}

    def holder(self, place: str) -> str:
        return enclosing(place, self._treatments) or "/"

    def obstacle(self, place: str) -> str | None:
        # /var and /var/lib stay in the root dataset, so dpkg's database rolls back with it.
        if place in SYSTEM_MOUNTS or is_within(place, "/boot"):
            return _OF_THE_SYSTEM
        if is_within(place, STATE_FOLDER):
            return "it is zinstall's own, and is not copied"
        if enclosing(place, self._excluded):
            return "it is excluded"
        if self._treatments.get(holder := self.holder(place)) != "copy":
            return f"{holder} is not copied"
        return place_obstacle(self._pool, place)

    def obstacle_to_adding(self, place: str) -> str | None:
        if is_within_any(place, _STAY_IN_ROOT) and not is_within(place, "/usr/local"):
            return _OF_THE_SYSTEM
        return self.obstacle(place)


def suggested_record_sizes(
    machine: Machine, answers: Answers, mounts: tuple[MountPlan, ...]
) -> dict[str, tuple[str, str]]:
    """For each folder that would gain by it: what it holds, and the recordsize."""
    rules = DatasetRules(answers, mounts)
    return {
        place: (kind, _RECORD_SIZES[kind])
        for place, kind in sorted(machine.workloads.items())
        if kind in _RECORD_SIZES and not rules.obstacle_to_adding(place)
    }


def optional_places(
    machine: Machine, answers: Answers, mounts: tuple[MountPlan, ...]
) -> dict[str, dict[str, str]]:
    """Folders that get a dataset unless the user drops it, with its properties."""
    rules = DatasetRules(answers, mounts)
    places: dict[str, dict[str, str]] = {m.target: {} for m in mounts if m.treatment == "copy"}
    options = options_by_place(machine)
    for folder, real in machine.folders.items():
        places[real] = {} if folder in _WORTH_SNAPSHOTS else dict(_NO_SNAPSHOTS)
    added = (machine.folders.get(path, path) for path in answers.datasets.add)
    # A database in the root dataset would go back with the system.
    for place in (*machine.workloads, *added):
        if not rules.obstacle_to_adding(place):
            places.setdefault(place, {})
    for place, properties in places.items():
        properties |= properties_for(holder := rules.holder(place), options[holder])
    return {place: places[place] for place in sorted(places) if not rules.obstacle(place)}


def plan_datasets(
    machine: Machine, answers: Answers, mounts: tuple[MountPlan, ...], os_name: str
) -> tuple[Dataset, ...]:
    """Parents come before their children."""
    pool, boot_pool = answers.pool.name, answers.pool.boot_name
    places = optional_places(machine, answers, mounts)
    tunings = {machine.folders.get(path, path): t for path, t in answers.datasets.tune.items()}
    # By custom /root's dataset is below /home's, unless it would inherit something there.
    is_shared = places.get("/home", {}).items() <= places.get("/root", {}).items()
    home_is_plain = is_shared and tunings.get("/home", Tuning()) == Tuning()
    names = dataset_names(pool, places, root_in_home=home_is_plain)
    for path in answers.datasets.drop:
        places.pop(machine.folders.get(path, path), None)
    datasets = {
        above: Dataset(name=above, properties=_CONTAINER)
        for above in {above for place in places for above in lineage(names[place])} - {pool}
    }
    for place, properties in places.items():
        # A mount below one that is noexec, say, is not thereby noexec itself.
        inherited = {name for above in lineage(place) for name in places.get(above, ())}
        lifted = {name: value for name, value in USUAL.items() if name in inherited}
        datasets[names[place]] = Dataset(
            name=names[place], mountpoint=place, properties=lifted | properties, optional=True
        )
    unmounted = {**_CONTAINER, "mountpoint": "none"}
    options, rules = options_by_place(machine), DatasetRules(answers, mounts)
    root, boot = (properties_for(place, options[rules.holder(place)]) for place in ("/", "/boot"))
    planned = (
        Dataset(name=f"{pool}/ROOT", properties=unmounted),
        Dataset(
            name=f"{pool}/ROOT/{os_name}", mountpoint="/", properties={"canmount": "noauto", **root}
        ),
        *(datasets[name] for name in sorted(datasets, key=lambda name: name.split("/"))),
    )
    return (
        *(_tuned(dataset, tunings.get(dataset.mountpoint or "", Tuning())) for dataset in planned),
        Dataset(name=f"{boot_pool}/BOOT", properties=unmounted),
        Dataset(name=f"{boot_pool}/BOOT/{os_name}", mountpoint="/boot", properties=boot),
    )


def _tuned(dataset: Dataset, tuning: Tuning) -> Dataset:
    sizes = {"recordsize": tuning.recordsize, "quota": tuning.quota}
    changes = {name: short_size(parse_size(size)).lower() for name, size in sizes.items() if size}
    if tuning.compression:
        changes["compression"] = tuning.compression
    if tuning.snapshots is not None:
        changes |= dict.fromkeys(_NO_SNAPSHOTS, str(tuning.snapshots).lower())
    return dataset.but(properties=dataset.properties | changes)
