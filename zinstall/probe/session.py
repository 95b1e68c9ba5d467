"""How the user reached this machine, and what could cut them off."""

import contextlib
import os
import re

import psutil

from zinstall.model.machine import Session
from zinstall.system.host import Host

_REMOTE_SHELLS = re.compile(r"sshd(-session)?|dropbear|mosh-server|tailscaled|cockpit-bridge")
_CONSOLE = re.compile(r"/dev/(tty(S|AMA|USB)?\d+|hvc\d+|console)")


def probe_session(host: Host) -> Session:
    # sudo hides both the SSH variables and the real terminal, so look at the ancestors too.
    names, terminals = [], []
    for process in (psutil.Process(), *psutil.Process().parents()):
        with contextlib.suppress(psutil.Error):
            names.append(process.name())
            terminals.append(process.terminal() or "")
    remote = "SSH_CONNECTION" in os.environ or any(map(_REMOTE_SHELLS.fullmatch, names))
    return Session(
        is_root=os.geteuid() == 0,
        remote=remote,
        at_console=not remote and any(map(_CONSOLE.fullmatch, terminals)),
        root_password_usable=_root_has_password(host),
        on_battery=on_battery(),
    )


def on_battery() -> bool:
    with contextlib.suppress(OSError):
        battery = psutil.sensors_battery()
        return battery is not None and battery.power_plugged is False
    return False


def _root_has_password(host: Host) -> bool:
    try:
        return re.search(r"(?m)^root:[^!*:]", host.read("/etc/shadow")) is not None
    except PermissionError:
        return False
