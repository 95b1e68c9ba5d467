"""What the wizard can do when the rescue stick is the running system."""

import os
import re
import secrets
import sys

from steps.convert.journal_copies import candidates
from zinstall.engine.state import State
from zinstall.model.command import command
from zinstall.model.paths import STICK_CERTIFICATE, STICK_FOLDER
from zinstall.model.stick import KeyboardLayout, SshAccess
from zinstall.system import block, secure_boot, systemd
from zinstall.system.host import Host
from zinstall.system.tree import Tree

_LAYOUTS = "/usr/share/X11/xkb/rules/base.lst"
# Alone, these could not type a command. Alt+Shift changes between them and the US layout.
_NOT_LATIN = """
    af am ara bd bg brai bt by eg et ge gn gr il in iq ir kg kh kz la lk ma mk mm mn mv my np pk rs
    ru sy th tj ua uz
""".split()
_LAYOUT_IS_CHOSEN = "/run/stick/layout-is-chosen"
# sshd takes the first value that it finds, and reads these files in the order of their names.
_BY_PASSWORD = "/etc/ssh/sshd_config.d/console.conf"
_HOST_KEY = "/etc/ssh/ssh_host_ed25519_key.pub"
# Letters that most keyboards have in the same place, since the firmware knows only the US one.
_PLAIN_LETTERS = "bcdefghknprstuvx"


def _password(length: int) -> str:
    return "".join(secrets.choice(_PLAIN_LETTERS) for _ in range(length))


def is_stick(host: Host) -> bool:
    return host.path(STICK_FOLDER).is_dir()


class OnStickControl:
    def __init__(self, host: Host) -> None:
        self._host, self._tree = host, Tree(host.root)

    @property
    def asks_for_layout(self) -> bool:
        """Over a serial line or SSH, the layout is that of the other computer."""
        is_on_screen = re.fullmatch(r"/dev/tty\d+", os.ttyname(sys.stdin.fileno()))
        return bool(is_on_screen) and not self._tree.exists(_LAYOUT_IS_CHOSEN)

    def layouts(self) -> list[KeyboardLayout]:
        sections = dict(re.findall(r"(?ms)^! (\w+)\n(.*?)(?=^!|\Z)", self._tree.read(_LAYOUTS)))
        plain = re.findall(r"(?m)^ +(\S+) +(.+)", sections.get("layout", ""))
        variants = re.findall(r"(?m)^ +(\S+) +(\S+): (.+)", sections.get("variant", ""))
        return [
            *(KeyboardLayout(code=code, name=name) for code, name in plain if code != "custom"),
            *(KeyboardLayout(code=code, name=name, variant=v) for v, code, name in variants),
        ]

    async def set_layout(self, layout: KeyboardLayout) -> None:
        codes, variants, options = layout.code, layout.variant, ""
        if layout.code in _NOT_LATIN:
            codes, variants, options = f"us,{codes}", f",{variants}", "grp:alt_shift_toggle"
        self._tree.write(
            "/etc/default/keyboard",
            f'XKBMODEL="pc105"\nXKBLAYOUT="{codes}"\nXKBVARIANT="{variants}"\n'
            f'XKBOPTIONS="{options}"\n',
        )
        await self._host.query("setupcon", "--force", "--keyboard-only")
        self._tree.write(_LAYOUT_IS_CHOSEN, "")

    async def has_unread_journals(self) -> bool:
        """Reading one that only a disk has means mounting its partition."""
        if State(self._host).journal_path.exists():
            return False
        return bool(candidates(await block.list_disks(self._host)))

    @property
    def needs_enrolment(self) -> bool:
        host = self._host
        if host.path("/sys/module/zfs").exists() or not secure_boot.checks_modules(host):
            return False
        return not secure_boot.is_enrolled(host, host.path(STICK_CERTIFICATE).read_bytes())

    async def request_enrolment(self) -> str:
        """Returns the password that the next boot asks for."""
        password = _password(8)
        await self._host.attempt("mokutil", "--revoke-import")
        await self._host.runner.run(
            command("mokutil", "--import", STICK_CERTIFICATE), stdin=f"{password}\n".encode() * 2
        )
        await self._host.query("mokutil", "--timeout", "-1")
        return password

    async def reboot(self) -> None:
        await systemd.reboot(self._host)

    async def ssh_access(self) -> SshAccess | None:
        if not (await self._host.attempt("systemctl", "is-active", "ssh.service")).ok:
            return None
        return SshAccess(
            addresses=tuple((await self._host.query("hostname", "--all-ip-addresses")).split()),
            fingerprint=(await self._host.query("ssh-keygen", "-lf", _HOST_KEY)).split()[1],
        )

    async def turn_on_ssh(self) -> SshAccess | None:
        password = _password(16)
        await self._host.runner.run(command("chpasswd"), stdin=f"root:{password}\n".encode())
        self._tree.write(_BY_PASSWORD, "PasswordAuthentication yes\nPermitRootLogin yes\n")
        await self._host.query("systemctl", "restart", "ssh.service")
        access = await self.ssh_access()
        return access and access.but(password=password)

    async def turn_off_ssh(self) -> None:
        await self._host.attempt("pkill", "--exact", "sshd-session")  # The unit spares those.
        await self._host.query("systemctl", "stop", "ssh.service")
        self._tree.remove(_BY_PASSWORD)
        await self._host.query("usermod", "--password", "*", "root")
