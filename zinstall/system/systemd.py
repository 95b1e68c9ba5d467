import contextlib
import re
from collections.abc import Iterable

from zinstall.model.command import command
from zinstall.model.units import Unit
from zinstall.system.host import Host
from zinstall.system.processes import pids

_NEEDS = ("Requires", "BindsTo", "PartOf")


async def _list_units(host: Host, kinds: str, states: str) -> list[str]:
    plain = ("--plain", "--no-legend", "--full")
    listing = await host.query(
        "systemctl", "list-units", *plain, f"--type={kinds}", f"--state={states}"
    )
    return [line.split()[0] for line in listing.splitlines() if line.strip()]


async def active_units(host: Host) -> set[str]:
    """Also those without a process, which systemd stops along with what they require."""
    return set(await _list_units(host, "service", "active"))


async def failed_units(host: Host) -> list[str]:
    return await _list_units(host, "service,mount,swap,socket,timer,path,automount", "failed")


async def unended_units(host: Host) -> set[str]:
    return set(await _list_units(host, "service", "active,activating,reloading,deactivating"))


async def system_state(host: Host) -> str:
    return (await host.attempt("systemctl", "is-system-running")).out.strip()


async def is_shutdown_blocked(host: Host) -> bool:
    manager = (
        "org.freedesktop.login1",
        "/org/freedesktop/login1",
        "org.freedesktop.login1.Manager",
    )
    return (
        "shutdown" in (await host.attempt("busctl", "get-property", *manager, "BlockInhibited")).out
    )


async def is_starting(host: Host) -> bool:
    return await system_state(host) in ("initializing", "starting")


async def running_units(host: Host) -> list[Unit]:
    """Services with a process, and the timers, sockets and paths that can start one."""
    states = "running,waiting,listening,activating,reloading"
    names = await _list_units(host, "service,timer,socket,path", states)
    if not names:
        return []
    wanted = "--property=" + ",".join(("Id", "Triggers", *_NEEDS))
    shown = await host.query("systemctl", "show", wanted, "--", *names)
    return [_unit(block) for block in shown.strip().split("\n\n")]


def _values(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def _unit(block: str) -> Unit:
    values = _values(block)

    def names(*keys: str) -> tuple[str, ...]:
        words = " ".join(values.get(key, "") for key in keys).split()
        return tuple(word.strip('"').replace("\\\\", "\\") for word in words)

    return Unit(name=values["Id"], needs=names(*_NEEDS), triggers=names("Triggers"))


async def real_name(host: Host, unit: str) -> str | None:
    """None if there is no such unit."""
    shown = await host.attempt("systemctl", "show", "--property=Id,LoadState", "--", unit)
    values = _values(shown.out)
    return None if values.get("LoadState") == "not-found" else values.get("Id")


async def is_active(host: Host, unit: str) -> bool:
    return (await host.attempt("systemctl", "is-active", "--quiet", "--", unit)).ok


async def stop_units(host: Host, units: Iterable[str]) -> None:
    await host.runner.run(command("systemctl", "stop", "--", *units), ok=None)


async def start_units(host: Host, units: Iterable[str]) -> str:
    """Start what can be started; the result is systemd's complaint, if it has one."""
    result = await host.runner.run(command("systemctl", "start", "--", *units), ok=None)
    return "" if result.ok else result.err.strip()


def unit_of(host: Host, pid: int | str) -> str:
    """The outermost service or scope that a process belongs to."""
    match = re.search(
        r"/([^/\n]+\.(?:service|scope))(?:/|$)", host.read(f"/proc/{pid}/cgroup"), re.M
    )
    return match[1] if match else ""


async def desktop_users(host: Host) -> list[str]:
    listing = await host.attempt("loginctl", "list-sessions", "--no-legend")
    users = set()
    for line in filter(str.strip, listing.out.splitlines()):
        wanted = ("--property=Type", "--property=Class", "--property=Name")
        shown = await host.attempt("loginctl", "show-session", *wanted, line.split()[0])
        values = dict(row.split("=", 1) for row in shown.out.splitlines() if "=" in row)
        if values.get("Type") in ("x11", "wayland") and values.get("Class") == "user":
            users.add(values.get("Name", "someone"))
    return sorted(users)


async def reboot(host: Host) -> None:
    await host.query(*["systemctl"] * host.has_systemd, "reboot")


def units_with_processes(host: Host) -> dict[str, list[int]]:
    units: dict[str, list[int]] = {}
    for pid in pids(host):
        with contextlib.suppress(OSError):
            units.setdefault(unit_of(host, pid), []).append(pid)
    return units
