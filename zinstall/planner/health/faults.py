"""What `zpool status` holds against a pool. A status that is not known to be harmless counts."""

from collections.abc import Iterator, Sequence

from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, note, warning
from zinstall.model.health import PoolHealth
from zinstall.planner.health.devices import device_findings
from zinstall.planner.health.scans import is_resilvering
from zinstall.planner.health.wording import errors_text, to_run

_NO_UPGRADE = "That is harmless. Never run `zpool upgrade` on a pool that GRUB has to read."
_UNUSED_FEATURES = ("features", "does not use all features of this ZFS", _NO_UPGRADE)
# By words of the status. `zpool status -x` passes all of these but the last, which harms no data.
_HARMLESS = {
    "features are not enabled": _UNUSED_FEATURES,
    "legacy on-disk format": _UNUSED_FEATURES,
    "compatibility list specified": (
        "compatibility",
        "has a compatibility list that cannot be read",
        "`zpool get compatibility` names it.",
    ),
    "despite not being requested": (
        "compatibility",
        "has features that its compatibility list leaves out",
        "`zpool get compatibility` names it. GRUB may be unable to read such a pool.",
    ),
    "non-native block size": (
        "block-size",
        "writes in blocks smaller than a disk's own",
        "That costs only speed. `zpool status` shows both sizes.",
    ),
}


def status_notes(pool: PoolHealth) -> list[Finding]:
    return [
        note(code, f"{pool.name} {remark}.", advice)
        for words, (code, remark, advice) in _HARMLESS.items()
        if words in pool.status
    ]


def pool_faults(pool: PoolHealth, disks: Sequence[Disk] = ()) -> list[Finding]:
    faults = [*_whole_pool_faults(pool), *device_findings(pool, disks), *_group_faults(pool)]
    is_suspect = pool.state != "ONLINE" or (pool.status and not status_notes(pool))
    return faults or ([_unexplained(pool)] if is_suspect else [])


def _whole_pool_faults(pool: PoolHealth) -> Iterator[Finding]:
    name = pool.name
    if pool.is_stopped:
        yield warning(
            "suspended",
            f"{name} has lost too many of its disks, and has stopped all reading and writing.",
            f"Check their cables and power, then run {to_run('zpool', 'clear', name)}. If that "
            "hangs, reboot.",
        )
    if pool.errors and not pool.errors.startswith("No known"):
        yield warning(
            "data-errors",
            f"{name} has files that are damaged beyond repair.",
            f"{to_run('zpool', 'status', '-v', name)} lists them. Restore them from a backup.",
        )
    if is_resilvering(pool):
        yield warning(
            "resilvering",
            f"{name} is being resilvered, and until that ends some data has fewer copies.",
            f"Wait, and leave its disks plugged in. {to_run('zpool', 'status', name)} shows how "
            "far it is.",
        )
    if "Mismatch between pool hostid" in pool.status:
        yield warning(
            "host-id",
            f"{name} carries another host id than this system, so a boot may refuse it.",
            "From a rescue system, `zinstall recover repair` corrects that."
            if pool.holds_system
            else f"If no other machine is using it, run {to_run('zpool', 'export', name)}, which "
            "unmounts it, and import it again.",
        )


def _scrub_and_clear(pool: PoolHealth) -> str:
    return (
        f"{to_run('zpool', 'scrub', pool.name)} checks all of its data. If that finds nothing, "
        f"{to_run('zpool', 'clear', pool.name)} forgets the errors."
    )


def _group_faults(pool: PoolHealth) -> Iterator[Finding]:
    """ZFS counts an error against a group when it cannot tell which of the disks made it."""
    if any(errors_text(device) for device in pool.devices):
        return
    if group := next((row for row in reversed(pool.rows) if errors_text(row)), None):
        who = pool.name if group is pool.rows[0] else f"{group.name} in {pool.name}"
        yield warning(
            "pool-errors",
            f"{who} has had {errors_text(group)}, which ZFS puts down to no single disk.",
            f"Suspect what they share: controller, power or memory. {_scrub_and_clear(pool)}",
        )


def _unexplained(pool: PoolHealth) -> Finding:
    if "experienced an unrecoverable error" in pool.status:
        message = f"ZFS says that a device in {pool.name} has had errors."
        return warning("pool-errors", message, _scrub_and_clear(pool))
    said = pool.status or f"It is {pool.state.lower()}."
    # ZFS's own action is not repeated: it can be to upgrade the pool, or to destroy it.
    advice = (
        f"{to_run('zpool', 'scrub', pool.name)} does that."
        if "scrubbing the pool is recommended" in said
        else f"{to_run('zpool', 'status', '-v', pool.name)} has the details."
    )
    return warning("pool-status", f"ZFS says of {pool.name}: {said}", advice)
