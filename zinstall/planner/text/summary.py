"""The answers in brief, a topic at a time. No answer that differs from its default is left out."""

from collections.abc import Sequence

from zinstall.model.answers import Answers, Tuning
from zinstall.model.disk import Disk
from zinstall.model.job import room_of
from zinstall.model.plan import Plan
from zinstall.model.text import counted, printable, size_text, some_of
from zinstall.planner.room.ways import named_partitions
from zinstall.planner.storage.disks import ashift_of
from zinstall.planner.storage.partitions import room_taken
from zinstall.planner.storage.topology import tolerated_failures
from zinstall.planner.text.wording import TREATED
from zinstall.planner.upkeep import upkeep_text

_NAMED = 3
_ENCRYPTION = {"none": "not encrypted", "native": "encrypted", "luks": "encrypted with LUKS"}
_QUIET = {
    "switch": "during one reboot, when you choose",
    "services": "with the services stopped",
    "rescue": "in systemd's rescue mode",
}


def _joined(*parts: object) -> str:
    return printable("; ".join(str(part) for part in parts if part))


def disks_summary(answers: Answers, disks: Sequence[Disk]) -> str:
    target, names = answers.target, [disk.path.removeprefix("/dev/") for disk in disks]
    rows = [
        printable(f"{name}: {disk.description}") for name, disk in zip(names, disks, strict=True)
    ]
    if len(disks) > _NAMED:
        rows = [f"{len(disks)} disks: {some_of(names, 8)}"]
    system = answers.source.root != "/" and f"from {answers.source.root}"
    extras = _joined(
        system,
        answers.source.subvolume and f"subvolume {answers.source.subvolume}",
        target.erase_other_systems and "another system may be erased",
        target.erase_uncopied and "uncopied files may be erased",
        target.allow_failing and "a failing disk may be used",
    )
    return "\n".join(filter(None, (*rows, extras)))


def room_summary(answers: Answers, disk: Disk, plan: Plan) -> str:
    target, room = answers.target, room_of(plan.job) if plan.job else None
    shrink = room.shrink if room else None
    names = [part.path for part in named_partitions(disk, target)] if room else target.partitions
    return _joined(
        shrink and f"shrinks {shrink.mount} to {size_text(shrink.size.after)}",
        target.space == "shrink" and not shrink and "shrinks this system",
        names and f"erases {some_of(names, _NAMED)}",
        target.space == "free" and "takes unallocated space",
        plan.layout and f"the new system gets {size_text(room_taken(plan.layout.disks[0]))}",
    )


def topology_summary(answers: Answers) -> str:
    topology, count = answers.target.topology, len(answers.target.disks)
    return (
        f"{topology}, which survives {counted(tolerated_failures(topology, count), 'failed disk')}"
    )


def ashift_summary(answers: Answers, disks: Sequence[Disk]) -> str:
    found = max(map(ashift_of, disks), key=lambda ashift: ashift.value)
    if answers.pool.ashift != "auto":
        return f"{answers.pool.ashift}, your choice; {found.value} was detected"
    # The reason begins with its source, and goes on with an explanation.
    source = found.reason.partition(", ")[0]
    return f"{found.value}, {found.confidence}: {source[:1].lower()}{source[1:]}"


def pool_summary(settled: Answers) -> str:
    pool = settled.pool
    return _joined(
        f"{pool.name} and {pool.boot_name}",
        f"compression {pool.compression}",
        _ENCRYPTION[pool.encryption or "none"],
    )


def filesystems_summary(answers: Answers, plan: Plan) -> str:
    stored = [mount for mount in plan.selection.mounts if not mount.virtual]
    places = {how: [m.target for m in stored if m.treatment == how] for how in TREATED}
    chosen = [f"{how} {place}" for place, how in answers.source.mounts.items()]
    return _joined(
        *(f"{TREATED[how]} {some_of(named, _NAMED)}" for how, named in places.items() if named),
        chosen and f"your choice: {some_of(chosen, _NAMED)}",
    )


def exclusions_summary(answers: Answers) -> str:
    return some_of(answers.source.exclude, _NAMED) or "nothing"


def memory_summary(settled: Answers, plan: Plan) -> str:
    swap, planned = settled.swap, plan.layout.swap if plan.layout else None
    size = swap.size or (size_text(planned.size) if planned else "")
    kind = {"partition": "swap partition", "zram": "swap in zram"}.get(swap.kind or "", "no swap")
    limit = settled.pool.arc_max
    return _joined(f"{kind}, {size}" if size else kind, limit and f"ARC limit {limit}")


def datasets_summary(answers: Answers, plan: Plan) -> str:
    chosen = answers.datasets
    tuned = [f"{place} ({_tuning_text(tuning)})" for place, tuning in chosen.tune.items()]
    return _joined(
        counted(len(plan.layout.mounted_datasets), "dataset") if plan.layout else "not laid out",
        chosen.add and f"added {some_of(chosen.add, _NAMED)}",
        chosen.drop and f"dropped {some_of(chosen.drop, _NAMED)}",
        tuned and f"tuned {some_of(tuned, _NAMED)}",
    )


def _tuning_text(tuning: Tuning) -> str:
    words = {True: "yes", False: "no"}
    settings = tuning.model_dump(exclude_none=True).items()
    return ", ".join(f"{key} {words.get(value, value)}" for key, value in settings)


def upkeep_summary(answers: Answers) -> str:
    return printable(upkeep_text(answers.upkeep).removeprefix("upkeep: "))


def final_pass_summary(answers: Answers, is_running: bool) -> str:
    run = answers.run
    return _joined(
        _QUIET[run.quiesce] if is_running else "none, as the system is not running",
        "every byte verified" if run.verify == "content" else "only metadata verified",
        run.keep_running and f"keeps {some_of(run.keep_running, _NAMED)} running",
        run.writers == "continue" and "goes on if programs still write",
        run.restart_services and "restarts the services",
        run.chosen_workers and counted(run.chosen_workers, "worker"),
        run.bandwidth_limit and f"at most {run.bandwidth_limit} a second",
    )
