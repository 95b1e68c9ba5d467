"""A backup's copy of the system still names the original's disks and pools."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from zinstall.model.layout import Layout, PoolRole, SwapPlan
from zinstall.model.tables import fstab_entry, plain_uuid
from zinstall.planner.boot import tables


class Move(NamedTuple):
    """From the pools and the swap that a system had, to the layout that it is in now."""

    pools: Mapping[PoolRole, str]
    swap: SwapPlan | None
    layout: Layout

    @property
    def names(self) -> dict[str, str]:
        return {self.pools[pool.role]: pool.name for pool in self.layout.pools}


def with_new_names(text: str, move: Move) -> str:
    """For lines that begin with a dataset: fstab's, and the sections of sanoid.conf."""
    names = move.names
    old = "|".join(map(re.escape, names))
    return re.sub(rf"(?m)^([ \t]*\[?)({old})(?=[/\]\s])", lambda m: m[1] + names[m[2]], text)


def rewritten_tables(present: dict[str, str], move: Move) -> dict[str, str]:
    """fstab, crypttab and mdadm.conf, by their paths."""
    layout, swap = move.layout, move.swap
    old_swap = tables.swap_source(layout.but(swap=swap))
    fstab = "\n".join(
        line
        for line in with_new_names(present["/etc/fstab"], move).split("\n")
        if not ((entry := fstab_entry(line)) and entry.source == old_swap)
    )
    old_arrays = (plain_uuid(swap.uuid),) if swap else ()
    return {
        "/etc/fstab": tables.with_own_mounts(fstab, layout),
        "/etc/crypttab": tables.with_own_volumes(present["/etc/crypttab"], layout),
        tables.ARRAYS: tables.rewrite_arrays(present[tables.ARRAYS], layout, old_arrays),
    }
