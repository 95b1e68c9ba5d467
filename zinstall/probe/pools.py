"""The pools that this machine could import. Nothing is written to their disks."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import SecretStr

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Failure, Refused
from zinstall.model.pools import FoundPool, LastUse, PoolReport, PoolScan
from zinstall.model.systems import NO_ZFS_ADVICE
from zinstall.model.text import size_text
from zinstall.probe.layers import LUKS, Layers
from zinstall.system import zfs
from zinstall.system.holds import Hold
from zinstall.system.host import Host
from zinstall.system.zpool_text import parse_reports

_BOOT_POOL_TYPE = "6a82cb45-1dd2-11b2-99a6-080020736631"
_EXPORTED = "1"


async def require_zfs(host: Host) -> None:
    if not host.has_program("zpool"):
        raise Refused(f"This machine has no ZFS. {NO_ZFS_ADVICE}")
    if not zfs.module_loaded(host):
        result = await host.attempt("modprobe", "zfs")
        if not result.ok:
            raise Refused(f"The ZFS module does not load: {result.err.strip()}")
    if suspended := zfs.suspended_pools(host):
        raise Refused(
            f"The disk of the pool {suspended[0]} stopped answering, and ZFS cannot let go of it "
            "until a reboot. Attach the disk firmly, and reboot."
        )


def members_of(disks: Iterable[Disk], guid: str) -> list[tuple[Disk, BlockDevice]]:
    return [
        (disk, device)
        for disk in disks
        for device in disk.tree()
        if device.filesystem == "zfs_member" and device.uuid == guid and not device.children
    ]


async def scan_pools(host: Host, passphrases: Sequence[SecretStr]) -> PoolScan:
    await require_zfs(host)
    # Whatever a zinstall that was killed has left open is closed with the rest.
    layers = Layers(Hold(host, "look"), passphrases)
    try:
        await layers.open_all()
        result = await host.attempt("zpool", "import")
        if not result.ok and "no pools available" not in result.err:
            raise Failure(f"ZFS cannot look for pools: {result.err.strip()}")
        reports = {report.guid: report for report in parse_reports(result.out)}
        pools = [await _described(layers, report) for report in reports.values()]
        locked = layers.locked()
    finally:
        busy = await layers.close()
    return PoolScan(
        pools=tuple(_with_host_name(pool, pools) for pool in pools),
        locked=tuple(f"{volume.path} ({size_text(volume.size)})" for volume in locked),
        imported={pool.guid: pool.name for pool in await zfs.imported_pools(host)},
        problems=(
            *layers.problems,
            *(f"{path} is in use, and stays open until `recover release`." for path in busy),
        ),
    )


def _with_host_name(pool: FoundPool, pools: Sequence[FoundPool]) -> FoundPool:
    """A root pool is imported before its machine has a name. Its boot pool knows that."""
    if not (use := pool.last_use) or use.host or not use.host_id:
        return pool
    uses = (other.last_use for other in pools if other.last_use)
    name = next((other.host for other in uses if other.host and other.host_id == use.host_id), "")
    return pool.but(last_use=use.but(host=name))


async def _described(layers: Layers, report: PoolReport) -> FoundPool:
    host, members = layers.host, members_of(layers.disks, report.guid)
    devices = [device for _, device in members]
    labels = await _labels(host, devices)
    use, guids = _last_use(labels.values()), Counter(label.get("guid") for label in labels.values())
    own_name = host.read("/proc/sys/kernel/hostname").strip()
    return FoundPool(
        **dict(report),
        disks={disk.path: disk.description for disk, _ in members},
        volumes=tuple(
            holder.uuid
            for disk, _ in members
            for holder in disk.tree()
            for inside in holder.children
            if holder.filesystem == LUKS and holder.uuid and layers.hold.prefix in inside.path
            if any(device in devices for device in inside.tree())
        ),
        twins=tuple(
            p for p, label in labels.items() if "guid" in label and guids[label["guid"]] > 1
        ),
        last_use=use,
        used_elsewhere="another system" in report.status
        or (
            use is not None
            and not use.exported
            and (use.host_id != zfs.host_id(host) if use.host_id else use.host != own_name)
        ),
        is_for_boot=bool(re.search("bpool|boot(?!.*root)", report.name))
        or any(device.partition_type == _BOOT_POOL_TYPE for device in devices),
    )


async def _labels(host: Host, members: Iterable[BlockDevice]) -> dict[str, dict[str, str]]:
    labels = {}
    for member in members:
        shown = (await host.attempt("zdb", "-l", member.path)).out
        labels[member.path] = dict(reversed(re.findall(r"(?m)^ {4}(\w+): '?(.*?)'?$", shown)))
    return {path: label for path, label in labels.items() if label.get("txg", "").isdigit()}


async def last_use(host: Host, members: Iterable[BlockDevice]) -> LastUse | None:
    return _last_use((await _labels(host, members)).values())


def _last_use(labels: Iterable[dict[str, str]]) -> LastUse | None:
    """A member that was absent for a while tells an older story, so the newest label counts."""
    if (newest := max(labels, key=lambda label: int(label["txg"]), default=None)) is None:
        return None
    return LastUse(
        host=newest.get("hostname", "").removeprefix("(none)"),
        host_id=int(newest.get("hostid", "0")),
        exported=newest.get("state") == _EXPORTED,
    )
