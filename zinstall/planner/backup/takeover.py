"""A replica's copy of the system still names the original's disks and pools."""

import re

from zinstall.model.plan import Layout, Packages
from zinstall.model.tables import fstab_entry, plain_uuid
from zinstall.planner.boot import tables


def as_system(replica: Layout, root: str) -> Layout:
    datasets = (d.but(name=root) if d.mountpoint == "/" else d for d in replica.datasets)
    return replica.but(datasets=tuple(datasets), packages=Packages(), replica_of=None)


def new_names(replica: Layout) -> dict[str, str]:
    assert replica.replica_of
    return {replica.replica_of.pools[pool.role]: pool.name for pool in replica.pools}


def with_new_names(text: str, replica: Layout) -> str:
    """For lines that begin with a dataset: fstab's, and the sections of sanoid.conf."""
    names = new_names(replica)
    old = "|".join(map(re.escape, names))
    return re.sub(rf"(?m)^([ \t]*\[?)({old})(?=[/\]\s])", lambda m: m[1] + names[m[2]], text)


def rewritten_tables(present: dict[str, str], replica: Layout) -> dict[str, str]:
    """fstab, crypttab and mdadm.conf, by their paths."""
    assert replica.replica_of
    swap = replica.replica_of.swap
    old_swap = tables.swap_source(replica.but(swap=swap))
    fstab = "\n".join(
        line
        for line in with_new_names(present["/etc/fstab"], replica).split("\n")
        if not ((entry := fstab_entry(line)) and entry.source == old_swap)
    )
    arrays = replica.but(retired_arrays=(plain_uuid(swap.uuid),) if swap else ())
    return {
        "/etc/fstab": tables.with_own_mounts(fstab, replica),
        "/etc/crypttab": tables.with_own_volumes(present["/etc/crypttab"], replica),
        tables.ARRAYS: tables.rewrite_arrays(present[tables.ARRAYS], arrays),
    }
