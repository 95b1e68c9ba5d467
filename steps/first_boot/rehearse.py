"""Boots disks in QEMU, alone and on throwaway overlays, and reads their serial console."""

import asyncio
import codecs
import re
import secrets
import tempfile
import time
from collections.abc import Callable
from functools import partial

from pydantic import SecretStr

from zinstall.model.command import command
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.machine import Firmware
from zinstall.model.rehearsal import Rehearsal, RehearsalResult
from zinstall.model.text import printable
from zinstall.planner.boot import rehearsal as rules
from zinstall.system.host import Host
from zinstall.system.luks import as_typed

# Code and variables, as Debian, Fedora and Arch install them.
_FIRMWARES = (
    ("/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"),
    ("/usr/share/OVMF/OVMF_CODE.fd", "/usr/share/OVMF/OVMF_VARS.fd"),
    ("/usr/share/edk2/x64/OVMF_CODE.4m.fd", "/usr/share/edk2/x64/OVMF_VARS.4m.fd"),
)
_KVM = ("-accel", "kvm", "-cpu", "host")
# One processor: of two emulated ones, one now and then loses its timer and hangs the boot.
_EMULATED = ("-accel", "tcg", "-cpu", "Westmere")
_SECONDS: dict[tuple[str, ...], int] = {_KVM: 300, _EMULATED: 1200}
_KVM_TRIAL_SECONDS = 2
_FIRST_WORDS_SECONDS = 15
# A prompt that is answered at once can lose the first keys, and an error's last words come late.
_QUIET_SECONDS = 1
_KEPT_CHARACTERS = 64 * 1024
_LAST_LINES = 20
_REJECTED = re.compile(r"Incorrect key|No key available|bad password|Passphrase incorrect")


class _Console:
    def __init__(self, token: str, passphrase: SecretStr | None, show: Callable[[str], None]):
        self._token, self._passphrase, self._show = token, passphrase, show
        self._raw = self._since_answer = ""
        self.ended = asyncio.Event()
        self.complaint = ""

    @property
    def text(self) -> str:
        text = rules.plain_text(self._raw)
        return (
            text.replace(self._passphrase.get_secret_value(), "***") if self._passphrase else text
        )

    @property
    def last_lines(self) -> tuple[str, ...]:
        lines = (printable(line.expandtabs().strip()) for line in self.text.split("\n"))
        return tuple(filter(None, lines))[-_LAST_LINES:]

    @property
    def has_passed(self) -> bool:
        return rules.has_passed(self._raw, self._token)

    async def attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        try:
            while not self.has_passed:
                try:
                    if not (chunk := await asyncio.wait_for(reader.read(65536), _QUIET_SECONDS)):
                        return
                except TimeoutError:
                    if not self._act(writer):
                        return
                else:
                    fresh = decoder.decode(chunk)
                    self._raw = (self._raw + fresh)[-_KEPT_CHARACTERS:]
                    self._since_answer = (self._since_answer + fresh)[-_KEPT_CHARACTERS:]
        finally:
            writer.close()
            self.ended.set()

    def _act(self, writer: asyncio.StreamWriter) -> bool:
        """While the console is quiet. The result is whether there is more to wait for."""
        fresh = rules.plain_text(self._since_answer)
        self._show(next(reversed(self.last_lines), ""))
        if _REJECTED.search(fresh):
            self.complaint = "That passphrase does not unlock the system."
        elif rules.PASSPHRASE_PROMPT.search(fresh):
            if self._passphrase is None:
                self.complaint = "The system asks for a passphrase. Use --passphrase-file."
            else:
                writer.write(as_typed(self._passphrase))
                self._since_answer = ""
        return not self.complaint and not rules.has_stopped(fresh, self._token)


async def rehearse(
    host: Host, plan: Rehearsal, passphrase: SecretStr | None, show: Callable[[str], None]
) -> RehearsalResult:
    """`show` gets the console's latest line now and then."""
    firmware = _firmware_options(host, plan.firmware)
    # Nested in another virtual machine, KVM can pass its trial and then stall without a word.
    if await _kvm_works(host):
        result = await _boot(host, plan, (_KVM, firmware), passphrase, show)
        if result.console:
            return result
    return await _boot(host, plan, (_EMULATED, firmware), passphrase, show)


async def _boot(
    host: Host,
    plan: Rehearsal,
    options: tuple[tuple[str, ...], tuple[str, ...]],
    passphrase: SecretStr | None,
    show: Callable[[str], None],
) -> RehearsalResult:
    processor, firmware = options
    token, limit = secrets.token_hex(8), plan.seconds or _SECONDS[processor]
    console, started = _Console(token, passphrase, show), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="zinstall-") as folder:
        socket = f"{folder}/console"
        server = await asyncio.start_unix_server(console.attend, socket)
        qemu = rules.qemu_command(plan.disks, (*processor, *firmware), socket, token)
        machine = asyncio.create_task(host.runner.run(qemu, ok=None))
        ending = asyncio.create_task(console.ended.wait())
        try:
            wait = partial(asyncio.wait, [machine, ending], return_when="FIRST_COMPLETED")
            first = min(limit, _FIRST_WORDS_SECONDS)
            await wait(timeout=first)
            if console.last_lines or processor == _EMULATED:
                await wait(timeout=limit - first)
            seconds, in_time = time.monotonic() - started, machine.done() or ending.done()
            await asyncio.wait([machine], timeout=_QUIET_SECONDS)
        finally:
            ending.cancel()
            machine.cancel()
            await asyncio.wait([machine])
            server.close()
    if not machine.cancelled() and not machine.result().ok:
        raise Failure(f"QEMU failed, which says nothing about the disk.\n{machine.result().err}")
    if console.complaint:
        raise BadInput(console.complaint)
    cause = rules.likely_cause(console.text) or (
        "The system restarted or switched itself off."
        if in_time
        else rules.silence_cause(console.text, limit)
    )
    return RehearsalResult(
        passed=console.has_passed,
        cause="" if console.has_passed else cause,
        console=console.last_lines,
        seconds=round(seconds, 1),
        accelerated=processor == _KVM,
    )


def _firmware_options(host: Host, firmware: Firmware) -> tuple[str, ...]:
    found = [pair for pair in _FIRMWARES if all(host.path(path).exists() for path in pair)]
    lacking = [] if host.has_program(rules.QEMU) else ["qemu-system-x86"]
    if lacking := lacking + ["ovmf"] * (firmware == "uefi" and not found):
        raise Refused(
            f"A rehearsal needs {' and '.join(lacking)}. On Debian: "
            f"apt-get install --no-install-recommends {' '.join(lacking)}"
        )
    if firmware == "bios":
        return ()
    code, variables = found[0]
    return (
        *("-drive", f"if=pflash,format=raw,readonly=on,file={code}"),
        *("-drive", f"if=pflash,format=raw,snapshot=on,file={variables}"),
    )


async def _kvm_works(host: Host) -> bool:
    """Only if firmware really gets to its end under it: /dev/kvm existing proves nothing."""
    trial = command(
        *(rules.QEMU, *_KVM, "-nodefaults", "-display", "none", "-no-reboot"),
        *("-boot", "reboot-timeout=0"),
    )
    try:
        return (await host.runner.run(trial, ok=None, timeout=_KVM_TRIAL_SECONDS)).ok
    except Failure:
        return False
