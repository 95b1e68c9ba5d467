"""Recovery in words, shared by the wizard and the plain commands."""

import time

from zinstall.model.pools import FoundPool
from zinstall.model.recovery import Losses, RecoveryJournal, SystemSnapshot
from zinstall.model.text import counted, size_text, some_of
from zinstall.planner.environments.wording import rollback_lines


def pool_lines(pool: FoundPool) -> list[str]:
    disks = [f"on {path}: {description}" for path, description in pool.disks.items()]
    lines = disks or [f"on {some_of([device.name for device in pool.devices])}"]
    if use := pool.last_use:
        lines.append(f"last used by {use.text}{', and exported' if use.exported else ''}")
    return lines


def opened_text(journal: RecoveryJournal) -> str:
    opening = journal.opening
    mode = "for writing" if opening.options.write else "read-only"
    return f"{opening.root or opening.pools[0].name} is open under {opening.at}, {mode}."


def release_advice(journal: RecoveryJournal) -> str:
    if journal.opening.options.write:
        return (
            "Run `zinstall recover release` before you unplug the disk or reboot. Otherwise its "
            "own machine will refuse the pool."
        )
    return "`zinstall recover release` closes it. Nothing on the disk is changed."


def snapshot_text(snapshot: SystemSnapshot) -> str:
    taken = time.strftime("%Y-%m-%d %H:%M", time.localtime(snapshot.created))
    return f"{taken}  {snapshot.name}  ({counted(len(snapshot.datasets), 'dataset')})"


def loss_lines(losses: Losses) -> list[str]:
    if losses.environment:
        return [*rollback_lines(losses.environment)]
    later = some_of(losses.later_snapshots, 12)
    if losses.destroys:
        lines = [
            f"{dataset} goes back, and loses the {size_text(written)} written to it since."
            for dataset, written in losses.written.items()
        ]
        lines += [f"Later snapshots are destroyed: {later}."] if later else []
    else:
        lines = [
            f"These go back: {some_of([*losses.written], 12)}.",
            "Their present state is kept beside them, and another rollback can return to it.",
        ]
        lines += [f"Later snapshots are kept with it: {later}."] if later else []
    if losses.untouched:
        lines.append(f"These stay as they are: {some_of(losses.untouched, 12)}.")
    if losses.boot_stays:
        lines.append(
            "/boot is not on ZFS, and stays as it is. A kernel that was installed since loses its "
            "modules: start an older one."
        )
    if losses.change_count is None:
        return [*lines, "The changed files could not be listed."]
    lines.append(f"{counted(losses.change_count, 'change')} to files would be undone.")
    more = ["..."] if losses.change_count > len(losses.changes) else []
    return [*lines, *(f"  {change}" for change in (*losses.changes, *more))]
