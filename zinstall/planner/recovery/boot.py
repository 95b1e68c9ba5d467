"""Judges the boot configuration of any ZFS system, which zinstall need not have written."""

from collections.abc import Iterator, Sequence

from zinstall.model.machine import Pool
from zinstall.model.recovery import Fault, FoundDataset, OpenPool

# How one begins, in either encoding.
_NAME_VALUE_LIST = (b"\0\1\0\0", b"\1\1\0\0")


def host_id_faults(own: int, pools: Sequence[OpenPool]) -> Iterator[Fault]:
    if not own:
        yield Fault(
            part="host-id",
            message="/etc/hostid is missing or damaged, so the host id can change between boots.",
            remedy="Write one, and build the initramfs again.",
        )
    for pool in pools:
        if (use := pool.last_use) and not use.exported and use.host_id not in (0, own):
            yield Fault(
                part="host-id",
                message=f"{pool.name} was last used by {use.text}, but this system's host id is "
                f"{own:08x}. The boot refuses such a pool.",
                remedy="Export it at the release, after which any host id imports it.",
            )


def pool_cache_is_wrong(cache: bytes, cached: Sequence[Pool], pools: Sequence[OpenPool]) -> bool:
    guids = {pool.name: pool.guid for pool in pools}
    is_garbled = bool(cache) and not cache.startswith(_NAME_VALUE_LIST)
    return is_garbled or any(guids.get(pool.name, pool.guid) != pool.guid for pool in cached)


def stale_mounts(cache: str, datasets: Sequence[FoundDataset]) -> list[str]:
    """Datasets that systemd would fail to mount, or mount in the wrong place."""
    places = {dataset.name: dataset.mountpoint for dataset in datasets}
    rows = (line.split("\t") for line in cache.split("\n") if line.count("\t") >= 2)
    return [row[0] for row in rows if row[2] == "on" and places.get(row[0]) != row[1]]
