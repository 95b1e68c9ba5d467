"""The quotas that are in force on each mounted filesystem."""

import itertools
from pathlib import Path

from zinstall.model.machine import Mount
from zinstall.model.quotas import (
    MOST_LIMITS,
    QUOTA_KINDS,
    Limit,
    QuotaKind,
    Quotas,
    unreadable_text,
)
from zinstall.model.systems import COPYABLE
from zinstall.system import quotas
from zinstall.system.host import Host
from zinstall.system.installation import Installation


def probe_quotas(system: Installation) -> dict[str, Quotas]:
    mounts = [m for m in system.mounts() if m.filesystem in COPYABLE and not m.covered]
    on_devices = {m.source: m for m in mounts if m.source.startswith("/dev/")}
    found = {source: _quotas(system.host, mount) for source, mount in on_devices.items()}
    return {m.target: found[m.source] for m in mounts if found.get(m.source, Quotas()) != Quotas()}


def _quotas(host: Host, mount: Mount) -> Quotas:
    device = host.path(mount.source)
    if mount.filesystem == "btrfs":
        return Quotas(others=("the limits of its quota groups",) * _limits_groups(host, device))
    read, limits, others = list[QuotaKind](), list[Limit](), list[str]()
    for kind in (kind for kind in QUOTA_KINDS if quotas.is_enforced(device, kind)):
        try:
            found = list(itertools.islice(quotas.limits(device, kind), MOST_LIMITS + 1))
        except OSError:  # without root, or in the oldest format
            others.append(unreadable_text(kind))
            continue
        if len(found) > MOST_LIMITS:
            others.append(f"{kind} quotas, of which there are over {MOST_LIMITS:,}")
            found = []
        # Number 0 is itself exempt. XFS takes its limit as the default for all others.
        if mount.filesystem == "xfs" and any(limit.owner == 0 for limit in found):
            others.append(f"the default {kind} quota")
        read.append(kind)
        limits += [limit for limit in found if limit.owner]
    return Quotas(read=tuple(read), limits=tuple(limits), others=tuple(others))


def _limits_groups(host: Host, device: Path) -> bool:
    members = host.path("/sys/fs/btrfs").glob(f"*/devices/{device.resolve().name}")
    settings = (path for member in members for path in member.parents[1].glob("qgroups/*/max_*"))
    return any(path.read_text().strip() != "0" for path in settings)
