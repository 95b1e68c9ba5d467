"""One connection to another machine, which every command for that machine then shares.

Only its opening reads the user's ssh settings and sees the host's name.
"""

import hashlib
import os
import pwd
import re
import shlex
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import assets
from zinstall.model.command import Command, command
from zinstall.model.errors import Absent, Failure, LoginNeeded, Refused
from zinstall.model.far import FarSide
from zinstall.system.host import Host
from zinstall.system.runner import PATH, CommandFailed, Result, Runner, hand_over_terminal
from zinstall.system.tree import Tree

RELAYED = "far@far"
"""What syncoid is told is the other machine."""
_SOCKETS = "/run/zinstall-ssh"
_RELAY_FOLDER = "/usr/local/lib/zinstall/relay"
_SSH_FAILED = 255
_SETTINGS = """
    ControlMaster=yes ControlPersist=15m ConnectTimeout=30 ServerAliveInterval=20
    ServerAliveCountMax=6 ClearAllForwardings=yes ForwardAgent=no ForwardX11=no RemoteCommand=none
    RequestTTY=no NoHostAuthenticationForLocalhost=no LogLevel=ERROR
""".split()
# Should the shared connection be gone, ssh must not try another.
_SHARING = ("-F", "none", "-oBatchMode=yes", "-oProxyCommand=false")
# Debian leaves the folder of zfs out of an ordinary user's path.
_PRELUDE = "export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin;"
_NO_ANSWER = re.compile(
    "Could not resolve|connect to host|timed out|Connection (closed|reset)|kex_exchange"
)


def _socket(far: FarSide) -> str:
    digest = hashlib.sha256(f"{far.user}@{far.host}:{far.port}".encode()).hexdigest()
    return f"{_SOCKETS}/{_account(far).pw_uid}/{digest[:16]}"


def _account(far: FarSide) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(far.login)
    except KeyError:
        raise Refused(
            f"{far.host} was reached with the ssh settings of {far.login}, who has no account "
            "here. Name a key with --identity."
        ) from None


def with_login(far: FarSide) -> FarSide:
    """Under sudo, the settings and keys are the caller's, unless the named key is root's."""
    is_roots = far.identity is not None and os.stat(far.identity).st_uid == 0
    return far.but(login="root" if is_roots else os.environ.get("SUDO_USER") or "root")


def _opening(host: Host, far: FarSide, asks: bool) -> Command:
    account, socket = _account(far), host.path(_socket(far))
    socket.parent.parent.mkdir(0o711, parents=True, exist_ok=True)
    socket.parent.mkdir(0o700, exist_ok=True)
    os.chown(socket.parent, account.pw_uid, -1)
    socket.unlink(missing_ok=True)
    becoming = (f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--init-groups")
    agent = os.environ.get("SSH_AUTH_SOCK")
    # On the command line, these outrank a configuration that would accept any host key.
    checking = ["StrictHostKeyChecking=ask", "BatchMode=no"] if asks else []
    checking += ["StrictHostKeyChecking=yes", "BatchMode=yes"]
    return command(
        *(("setpriv", *becoming, "--reset-env") if account.pw_uid else ()),
        *(("env", f"SSH_AUTH_SOCK={agent}") if agent else ()),
        *("ssh", "-S", _socket(far), *(f"-o{each}" for each in (*checking, *_SETTINGS))),
        *(("-oIdentitiesOnly=yes", "-i", far.identity) if far.identity else ()),
        *(("-p", far.port) if far.port else ()),
        *(("-l", far.user) if far.user else ()),
        *("--", far.host, "true"),
    )


async def _control(host: Host, far: FarSide, order: str) -> bool:
    return (await host.attempt("ssh", *_SHARING, "-S", _socket(far), "-O", order, "far")).ok


async def connect(host: Host, far: FarSide) -> None:
    """Without asking anybody anything."""
    if not host.has_program("ssh"):
        raise Refused("ssh is not installed. Debian has it in the package openssh-client.")
    if await _control(host, far, "check"):
        return
    result = await host.attempt(*_opening(host, far, asks=False).argv)
    if not result.ok:
        raise why_not_connected(far, result.err)


def why_not_connected(far: FarSide, complaint: str) -> Refused:
    said = "\n".join(complaint.strip().splitlines()[-3:])
    if "HOST IDENTIFICATION HAS CHANGED" in complaint:
        removal = re.search(r"ssh-keygen -f .*", complaint)
        forgetting = removal[0].strip() if removal else f"ssh-keygen -R {far.host}"
        return Refused(
            f"The host key of {far.host} has changed, so nothing was sent or fetched. Someone may "
            "be posing as that machine. If you know that it was reinstalled, remove the old key "
            f"with `{forgetting}`, and try again at a terminal."
        )
    if "host key is known" in complaint:
        return LoginNeeded(
            f"The host key of {far.host} is not known to {far.login}. Run this at a terminal, "
            "where ssh shows its fingerprint and asks."
        )
    if "Permission denied (" in complaint:
        return LoginNeeded(
            f"{far.host} takes no key of {far.login}'s that works without a passphrase. Name one "
            f"with --identity, or run this at a terminal, where ssh asks for a password.\n{said}"
        )
    if _NO_ANSWER.search(complaint):
        return Absent(f"{far.host} does not answer.\n{said}")
    return Refused(f"ssh cannot connect to {far.host}.\n{said}")


async def connect_by_hand(host: Host, far: FarSide) -> None:
    """ssh has the terminal, and asks about an unknown host key or for a password."""
    if await hand_over_terminal(_opening(host, far, asks=True)):
        raise Refused(f"ssh did not connect to {far.host}.")


async def disconnect(host: Host, far: FarSide) -> None:
    await _control(host, far, "exit")


async def require_connection(host: Host, far: FarSide) -> None:
    if not await _control(host, far, "check"):
        raise Failure(
            f"The connection to {far.host} was lost. What has arrived is kept, and is not sent "
            "again."
        ) from None


def relayed(far: FarSide | None, wanted: Command) -> Command:
    """ssh hands a line to a shell, so each word is quoted for that."""
    if far is None:
        return wanted
    line = f"{_PRELUDE} {shlex.join(wanted.words)}"
    return command("ssh", *_SHARING, "-S", _socket(far), "far", line)


def through_relay(host: Host, far: FarSide, syncoid: Command) -> Command:
    """syncoid would connect anew for each dataset, as root, and put the options into a shell."""
    tree, path = Tree(host.root), f"{_RELAY_FOLDER}/ssh"
    script = assets.render(
        "zinstall-relay.sh", target=RELAYED, options=" ".join(_SHARING), prelude=_PRELUDE
    )
    if tree.read(path) != script:
        tree.write(path, script, 0o755)
    settings = (f"PATH={_RELAY_FOLDER}:{PATH}", f"ZINSTALL_SOCKET={_socket(far)}")
    return command("env", *settings, *syncoid.argv)


class _FarRunner(Runner):
    def __init__(self, host: Host, far: FarSide) -> None:
        super().__init__()
        self._host, self._far = host, far

    async def run(
        self, command: Command, *, ok: Collection[int] | None = (0,), **options: Any
    ) -> Result:
        result = await self._host.runner.run(relayed(self._far, command), ok=None, **options)
        if result.status == _SSH_FAILED:
            await require_connection(self._host, self._far)
        if ok is not None and result.status not in ok:
            raise CommandFailed(command, replace(result, err=f"On {self._far.host}: {result.err}"))
        return result


def reached(host: Host, far: FarSide | None) -> Host:
    """For running programs there. Its files are still this machine's."""
    return replace(host, runner=_FarRunner(host, far)) if far else host
