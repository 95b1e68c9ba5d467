"""A replica's copy of the system still names the original's disks and pools."""

import re

from zinstall.model.job import BackupJob
from zinstall.model.tables import fstab_entry, plain_uuid
from zinstall.planner.boot import tables


def new_names(backup: BackupJob) -> dict[str, str]:
    return {backup.replica_of.pools[pool.role]: pool.name for pool in backup.layout.pools}


def with_new_names(text: str, backup: BackupJob) -> str:
    """For lines that begin with a dataset: fstab's, and the sections of sanoid.conf."""
    names = new_names(backup)
    old = "|".join(map(re.escape, names))
    return re.sub(rf"(?m)^([ \t]*\[?)({old})(?=[/\]\s])", lambda m: m[1] + names[m[2]], text)


def rewritten_tables(present: dict[str, str], backup: BackupJob) -> dict[str, str]:
    """fstab, crypttab and mdadm.conf, by their paths."""
    layout, swap = backup.layout, backup.replica_of.swap
    old_swap = tables.swap_source(layout.but(swap=swap))
    fstab = "\n".join(
        line
        for line in with_new_names(present["/etc/fstab"], backup).split("\n")
        if not ((entry := fstab_entry(line)) and entry.source == old_swap)
    )
    old_arrays = (plain_uuid(swap.uuid),) if swap else ()
    return {
        "/etc/fstab": tables.with_own_mounts(fstab, layout),
        "/etc/crypttab": tables.with_own_volumes(present["/etc/crypttab"], layout),
        tables.ARRAYS: tables.rewrite_arrays(present[tables.ARRAYS], layout, old_arrays),
    }
