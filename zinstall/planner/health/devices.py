"""Each device that is in trouble, with the commands that suit its place in the pool."""

from collections.abc import Iterator, Sequence

from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, warning
from zinstall.model.health import PoolHealth
from zinstall.model.pools import Vdev
from zinstall.planner.health.scans import is_resilvering
from zinstall.planner.health.wording import errors_text, to_run

_PRESENT = ("ONLINE", "DEGRADED", "AVAIL", "INUSE", "")
_ERASES = "That erases all that is on NEW-DISK"
# ZFS replaces neither kind. By their heading, with their word in `zpool add`.
_REMOVABLE = {"cache": "cache", "spares": "spare"}


def device_findings(pool: PoolHealth, disks: Sequence[Disk]) -> Iterator[Finding]:
    for device in pool.devices:
        is_gone = device.state not in _PRESENT
        if not (is_gone or errors_text(device) or device.state == "DEGRADED"):
            continue
        disk = next((d for d in disks if d.path == pool.holders.get(device.name)), None)
        who = f"{disk.path} ({disk.description})" if disk else _last_path(device)
        trouble = (
            "is missing, offline or has failed"
            if is_gone
            else f"has had {errors_text(device) or 'too many errors'}"
        )
        advice = _takeover(pool, device) or (_if_gone if is_gone else _if_erring)(pool, device)
        code = "device-gone" if is_gone else "device-errors"
        yield warning(code, f"{who} in {pool.name} {trouble}.", advice)


def _last_path(device: Vdev) -> str:
    return device.note.partition("was ")[2] or device.name


def _takeover(pool: PoolHealth, device: Vdev) -> str:
    """The advice while another device is taking the place of this one, or this one another's."""
    group = pool.above(device)[0]
    if not group.depth or not group.name.startswith(("replacing", "spare")):
        return ""
    members = pool.below(group)
    old, new = members[0], members[-1]
    detach = to_run("zpool", "detach", pool.name, device.name)
    status = to_run("zpool", "status", pool.name)
    if device is not old:
        return (
            f"It was to take over from {_last_path(old)}. Check its cable. {detach} gives that "
            "up, so that another disk can be tried."
        )
    if new.state != "ONLINE":
        return f"The disk that was to take over from it is in trouble too. See {status}."
    if is_resilvering(pool):
        return f"{new.name} is taking over from it already. Wait; {status} shows how far."
    if group.name.startswith("spare"):
        return (
            f"The spare {new.name} stands in for it. Once {status} shows a resilver without "
            f"errors, {detach} drops it for good, and the spare stays in its place."
        )
    return f"Its replacement by {new.name} has not ended. Leave both in, and see {status}."


def _if_gone(pool: PoolHealth, device: Vdev) -> str:
    if pool.is_stopped:
        return "Plug it in again. `journalctl -k` may say why it went."
    if pool.above(device)[-1].name == "spares":
        return f"Plug it in again, or {_replacement(pool, device)}"
    # A faulted device stays so when it is brought online.
    verb = "clear" if device.state == "FAULTED" else "online"
    unlock = ", unlock it" * _last_path(device).startswith("/dev/mapper/")
    return (
        f"If it works, plug it in{unlock} and run {to_run('zpool', verb, pool.name, device.name)}. "
        f"If not, {_replacement(pool, device)}"
    )


def _if_erring(pool: PoolHealth, device: Vdev) -> str:
    return (
        f"Check its cable, then run {to_run('zpool', 'clear', pool.name)} and "
        f"{to_run('zpool', 'scrub', pool.name)}. If errors come back, {_replacement(pool, device)}"
    )


def _replacement(pool: PoolHealth, device: Vdev) -> str:
    above = pool.above(device)
    group, heading = above[0], above[-1]
    if heading is not pool.rows[0] and (kind := _REMOVABLE.get(heading.name)):
        return (
            f"replace it with {to_run('zpool', 'remove', pool.name, device.name)} and "
            f"{to_run('zpool', 'add', pool.name, kind, 'NEW-DISK')}. {_ERASES}."
        )
    cost = f"{_ERASES}, which must be no smaller."
    if not pool.is_own or heading is not pool.rows[0] or len(pool.below(heading)) > 1:
        replace = to_run("zpool", "replace", pool.name, device.name, "NEW-DISK")
        return f"replace it with {replace}. {cost}"
    attach = to_run("zinstall", "attach", "NEW-DISK")
    if group is heading:
        return f"give it a mirror with {attach}. {cost}"
    if device.state != "ONLINE":
        return f"replace it with {attach}. {cost}"
    if any(member.state not in _PRESENT for member in pool.below(group)):
        return f"make a backup. Keep it online, and first replace the disk that {group.name} lost."
    swapping = to_run("zinstall", "attach", "NEW-DISK", "--replace", device.name)
    return f"replace it with {swapping}. {cost}"
