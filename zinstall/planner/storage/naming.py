"""What each folder's dataset is called, and which names ZFS can take."""

import re
from collections import Counter
from collections.abc import Iterable

from zinstall.model.paths import lineage
from zinstall.planner.environments.places import state_dataset

# ZFS takes 255 characters with the snapshot's name. sanoid's takes up to 40 of the rest, and
# a backup or a recovery lengthens the pool's.
LONGEST_NAME = 191
# zfs_max_dataset_nesting is 50, and counts the pool.
DEEPEST_NESTING = 49
_LONGEST_FOLDER_NAME = 255
_FOREIGN = re.compile(r"[^A-Za-z0-9_.-]")
# ZFS keeps its counters in files of these names, where each pool needs a folder for its state.
COUNTER_NAMES = """
    abdstats arcstats brtstats chksum_bench dbgmsg dbufs dbufstats dmu_tx dnodestats
    fletcher_4_bench fm import_progress metaslab_stats qat simd vdev_cache_stats vdev_mirror_stats
    vdev_raidz_bench zfetchstats zil zio_stats zstd
""".split()


def name_obstacle(name: str) -> str | None:
    if len(name) > LONGEST_NAME:
        return (
            f"its dataset's name would have {len(name)} characters, and only {LONGEST_NAME} "
            "leave room for the names of snapshots"
        )
    if (depth := name.count("/")) > DEEPEST_NESTING:
        return f"it lies {depth} deep, and ZFS nests datasets only {DEEPEST_NESTING} deep"
    return None


def place_obstacle(pool: str, place: str) -> str | None:
    if not place.isprintable():
        return "its name holds a control character"
    if any(len(part.encode()) > _LONGEST_FOLDER_NAME for part in place.split("/")):
        return f"a folder's name has at most {_LONGEST_FOLDER_NAME} bytes"
    return name_obstacle(pool + place)


def dataset_names(pool: str, places: Iterable[str], root_in_home: bool) -> dict[str, str]:
    """A name of its own for each of `places` and each folder above them, below its parent's."""
    folders = {folder for place in places for folder in lineage(place)} - {"/"}
    names = {"/": pool}
    if root_in_home and "/root" in folders and "/home/root" not in folders:
        names |= {"/home": f"{pool}/home", "/root": f"{pool}/home/root"}
    # The initramfs mounts whatever is under ROOT, so no folder may borrow that name.
    taken = {f"{pool}/ROOT", state_dataset(pool), *names.values()}
    numbers: Counter[str] = Counter()

    def turn(folder: str) -> tuple[int, bool, str]:
        """Parents first, and then those whose names ZFS takes as they are."""
        return folder.count("/"), bool(_FOREIGN.search(folder.rpartition("/")[2])), folder

    for folder in sorted(folders - names.keys(), key=turn):
        parent, _, own = folder.rpartition("/")
        name = stem = f"{names[parent or '/']}/{_FOREIGN.sub('_', own)}"
        # A number must not take the name of a folder that really has it.
        while name in taken or (name != stem and f"{parent}/{name.rpartition('/')[2]}" in folders):
            numbers[stem] += 1
            name = f"{stem}-{numbers[stem] + 1}"
        names[folder] = name
        taken.add(name)
    del names["/"]
    return names
