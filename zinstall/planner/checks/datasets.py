"""Datasets that cannot be made as the answers ask, or could not hold their files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from zinstall.model.answers import Answers
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.model.paths import enclosing, lineage
from zinstall.model.plan import MountPlan, Selection
from zinstall.model.sizes import KIB, MIB, TIB, parse_size, short_size
from zinstall.model.text import size_text, some_of
from zinstall.planner.source.mount_options import lost_options
from zinstall.planner.source.old_storage import treated
from zinstall.planner.storage.datasets import (
    DatasetRules,
    optional_places,
    plan_datasets,
    suggested_record_sizes,
)
from zinstall.planner.storage.naming import name_obstacle

# What an empty dataset takes with its first snapshots, even encrypted on a raidz.
_BLOCKS_PER_DATASET = 256
# For the packages that are installed in the copy, and for building their modules.
_ROOM_FOR_PACKAGES = 512 * MIB
_LARGEST_QUOTA = 1024**2 * TIB


def dataset_findings(machine: Machine, answers: Answers, selection: Selection) -> Iterator[Finding]:
    def real(paths: Iterable[str]) -> dict[str, str]:
        return {machine.folders.get(path, path): path for path in paths}

    places, dropped = (
        optional_places(machine, answers, selection.mounts),
        real(answers.datasets.drop),
    )
    listed = some_of(list(places), 12) or "none"
    for place, path in dropped.items():
        if place not in places:
            yield blocker(
                "unknown-dataset",
                f"datasets.drop names {path}, which has no optional dataset.",
                f"There are: {listed}.",
            )
    rules = DatasetRules(answers, selection.mounts)
    for place, path in real(answers.datasets.add).items():
        cause = rules.obstacle_to_adding(place)
        if cause or place in dropped:
            yield blocker(
                "added-dataset",
                f"{path} cannot have a dataset: {cause or 'datasets.drop names it too'}.",
                "Remove it from datasets.add.",
            )
    tuned = real(answers.datasets.tune)
    for path in answers.datasets.tune:
        place = machine.folders.get(path, path)
        if tuned[place] != path:
            yield blocker(
                "tuned-twice",
                f"datasets.tune names {path} and {tuned[place]}, which are one folder.",
                "Put their settings together.",
            )
        elif place != "/" and (place not in places or place in dropped):
            yield blocker(
                "unknown-dataset",
                f"datasets.tune names {path}, which has no dataset that can be tuned.",
                _tuning_advice(place, rules, place in dropped),
            )
    for place, (kind, size) in suggested_record_sizes(machine, answers, selection.mounts).items():
        if place not in tuned or not answers.datasets.tune[tuned[place]].recordsize:
            yield note(
                "recordsize",
                f"{place} holds {kind}, and would write faster with a recordsize of {size}.",
                "Set that for its dataset, under datasets.tune.",
            )
    yield from _option_findings(answers, selection)


def unfit_options(
    machine: Machine, answers: Answers, mounts: tuple[MountPlan, ...]
) -> dict[str, tuple[str, ...]]:
    datasets = plan_datasets(machine, answers, mounts, machine.distribution.os_name)
    return lost_options(machine, treated(mounts, "copy"), datasets)


def _option_findings(answers: Answers, selection: Selection) -> Iterator[Finding]:
    if lost := selection.dropped_options:
        listed = some_of([f"{place} ({'; '.join(words)})" for place, words in lost.items()], 12)
        message = f"These mount options and quotas cannot be carried over: {listed}."
        if answers.source.mount_options == "continue":
            yield warning("mount-options", message, "You chose to do without them.")
        else:
            advice = (
                'To do without them, say so in the wizard, or with `mount_options = "continue"` '
                "under [source]."
            )
            yield blocker("mount-options", message, advice)
    if limited := [place for place, limits in selection.quotas.items() if limits]:
        yield note(
            "owner-quotas",
            f"The quotas of {some_of(limited)} are set on each dataset that takes its files.",
            "ZFS has only hard limits, and counts what is left after compression.",
        )


def _tuning_advice(place: str, rules: DatasetRules, is_dropped: bool) -> str:
    if place == "/boot":
        return "/boot has to stay as GRUB needs it."
    if is_dropped:
        return "Take it out of datasets.drop, or out of datasets.tune."
    cause = rules.obstacle_to_adding(place)
    return f"It cannot have one: {cause}." if cause else "Name it in datasets.add too."


def creation_findings(layout: Layout) -> Iterator[Finding]:
    """What is wrong with the names and properties that reach `zfs create`."""
    for dataset in (d for d in layout.datasets if d.mountpoint):
        if cause := name_obstacle(dataset.name):
            yield blocker(
                "dataset-name",
                f"{dataset.mountpoint} cannot have a dataset: {cause}.",
                "Do without that one, or give the pool a shorter name.",
            )
        record = dataset.properties.get("recordsize")
        if record and parse_size(record) < layout.block_size:
            least = short_size(layout.block_size)
            yield blocker(
                "recordsize",
                f"The recordsize of {dataset.mountpoint} is below the pool's smallest block, so "
                f"each record would take {least} all the same.",
                f"Choose at least {least}.",
            )


def own_room(layout: Layout) -> int:
    """What one dataset takes besides its files."""
    return _BLOCKS_PER_DATASET * max(layout.block_size, 4 * KIB)


def quota_findings(layout: Layout, sizes: Mapping[str, int]) -> Iterator[Finding]:
    """`sizes` are by folder, and empty until the files are scanned."""
    holders, each = layout.mounted_datasets, own_room(layout)
    own = Counter({dataset.name: each for dataset in layout.datasets})
    for place, size in sizes.items():
        own[holders[enclosing(place, holders) or "/"]] += size
    own[layout.environment.root] += _ROOM_FOR_PACKAGES
    # A quota also covers the datasets below its own.
    needed: Counter[str] = Counter()
    for name, size in own.items():
        needed.update(dict.fromkeys(lineage(name), size))
    for dataset in layout.datasets:
        if (quota := dataset.properties.get("quota")) is None:
            continue
        least = -(-needed[dataset.name] // MIB) * MIB
        size = _quota_size(quota)
        if size < least:
            yield blocker(
                "quota",
                f"{dataset.mountpoint} needs {size_text(least)}"
                f"{'' if sizes else ' even without its files'}, above its quota of "
                f"{size_text(size)}.",
                f"Raise the quota to at least {short_size(least)}.",
            )
        elif size > _LARGEST_QUOTA:
            yield blocker(
                "quota",
                f"The quota of {dataset.mountpoint} is above {short_size(_LARGEST_QUOTA)}.",
                "For no limit, leave it out.",
            )


def _quota_size(quota: str) -> int:
    """As `short_size` wrote it, which can be "0k", or have more digits than an answer may."""
    return int(quota[:-1]) * int(KIB ** ("kmgt".index(quota[-1]) + 1))
