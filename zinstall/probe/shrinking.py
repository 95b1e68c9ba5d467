"""What decides whether a running system's filesystems can give up room."""

import contextlib
import json
import os
import re

from zinstall.model.machine import Mount, PhysicalVolume, Soundness
from zinstall.model.sizes import GIB, MIB
from zinstall.system.host import Host
from zinstall.system.installation import Installation

_MARGIN = 1.1
# btrfs takes its room in chunks, and needs a spare one to move any.
_ROOM_TO_WORK = {"ext4": 512 * MIB, "btrfs": 2 * GIB}
_MOST_FIXED_OVERHEAD = GIB


def probe_soundness(system: Installation) -> dict[str, Soundness]:
    found = {}
    for mount in () if system.root else system.mounts():
        if mount.filesystem in _ROOM_TO_WORK and not mount.covered:
            with contextlib.suppress(OSError, ValueError):
                found[mount.target] = _soundness(system.host, mount)
    return found


def _soundness(host: Host, mount: Mount) -> Soundness:
    name = host.path(mount.source).resolve().name
    size = int(host.read(f"/sys/class/block/{name}/size")) * 512
    usage = os.statvfs(host.path(mount.target))
    overhead = min(max(size - usage.f_blocks * usage.f_frsize, 0), _MOST_FIXED_OVERHEAD)
    used = (usage.f_blocks - usage.f_bfree) * usage.f_frsize + overhead
    # ext4 gives up inodes along with its blocks.
    for_inodes = size * (usage.f_files - usage.f_ffree) // usage.f_files if usage.f_files else 0
    least = int(max(used, for_inodes) * _MARGIN) + _ROOM_TO_WORK[mount.filesystem]
    return Soundness(errors=_errors(host, name), least=least)


def _errors(host: Host, device: str) -> int:
    members = host.path("/sys/fs/btrfs").glob(f"*/devices/{device}")
    counts = [path for m in members for path in m.parents[1].glob("devinfo/*/error_stats")]
    texts = [host.read(f"/sys/fs/ext4/{device}/errors_count"), *(p.read_text() for p in counts)]
    return sum(int(count) for text in texts for count in re.findall(r"\d+", text))


async def probe_physical_volumes(host: Host) -> tuple[PhysicalVolume, ...]:
    if os.geteuid() != 0 or not host.has_program("lvm"):
        return ()
    columns = "pv_name,vg_name,vg_extent_size,pe_start,pv_used,pv_count,segtype"
    result = await host.attempt(
        *("lvm", "pvs", "--readonly", "--segments", "--units=b", "--nosuffix"),
        *("--reportformat=json", "--options", columns),
    )
    reports = json.loads(result.out)["report"] if result.ok else []
    rows = [row for report in reports for part in report.values() for row in part if row["vg_name"]]
    unusual = {row["vg_name"] for row in rows if row["segtype"] not in ("linear", "free")}
    volumes = (
        PhysicalVolume(
            path=row["pv_name"],
            group=row["vg_name"],
            extent=int(row["vg_extent_size"]),
            first_extent_at=int(row["pe_start"]),
            allocated=int(row["pv_used"]),
            is_simple=row["pv_count"] == "1" and row["vg_name"] not in unusual,
        )
        for row in rows
    )
    return tuple(dict.fromkeys(volumes))
