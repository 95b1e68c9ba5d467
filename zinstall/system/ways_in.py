"""Services that carry someone's session, known by what they do and not by their names."""

from collections.abc import Callable

import psutil

from zinstall.system.host import Host
from zinstall.system.processes import descriptors
from zinstall.system.systemd import units_with_processes

# A VPN, and a remote desktop's keyboard and mouse.
_DEVICES = ("/dev/net/tun", "/dev/uinput")
_SSH_PORT = 22


def carrying_units(host: Host, takes_logins: Callable[[str], bool]) -> set[str]:
    members = units_with_processes(host)
    unit_of = {pid: unit for unit, pids in members.items() for pid in pids}
    carriers = {
        pid for pid in unit_of if any(d.name in _DEVICES for d in descriptors(host, pid).values())
    }
    sockets = psutil.net_connections("tcp")
    listening = (each for each in sockets if each.status == psutil.CONN_LISTEN)
    logins = (each for each in listening if takes_logins(unit_of.get(each.pid or 0, "")))
    ports = {_SSH_PORT, *(_end(each.laddr)[1] for each in logins)}
    # A reverse tunnel or a web terminal ends in a connection from this machine to its own login.
    own_ends = {end for each in sockets if each.raddr and (end := _end(each.laddr))[1] in ports}
    carriers |= {each.pid or 0 for each in sockets if _end(each.raddr) in own_ends}
    return {unit_of[pid] for pid in carriers if unit_of.get(pid)}


def _end(address: tuple[str, int] | tuple[()]) -> tuple[str, int]:
    """A server that listens with IPv6 has another spelling for an IPv4 address."""
    name, port = address or ("", 0)
    return name.removeprefix("::ffff:"), port
