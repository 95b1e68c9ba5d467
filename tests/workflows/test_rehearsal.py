"""How a rehearsal reads a console. A script stands in for QEMU."""

import asyncio
import re

import pytest
from pydantic import SecretStr

from steps.first_boot import rehearse as stage
from tests.support.fakes.computer import FakeHost
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.rehearsal import Rehearsal, RehearsedDisk
from zinstall.system.runner import Result, Runner

SECRET = "tangerine dream 47"
PASSED = "zinstall-rehearsal passed {token}\r\n"
PLAN = Rehearsal(disks=(RehearsedDisk(path="/dev/a,b", sector=4096),), firmware="bios", seconds=1)


class Qemu(Runner):
    """Says each text in turn. None waits for a line, which it echoes."""

    def __init__(self, *script):
        super().__init__()
        self.script, self.argv, self.kvm_stalls = script, (), False

    async def _execute(self, command, stdin, on_output, routine):
        if self.kvm_stalls and "kvm" in command.argv:
            return Result(0) if "reboot-timeout=0" in command.argv else await asyncio.Future()
        if "reboot-timeout=0" in command.argv or not self.script:
            return Result(1, err="no such accelerator")
        self.argv, words = command.argv, " ".join(command.argv)
        reader, writer = await asyncio.open_unix_connection(re.search(r"path=(\S+)", words)[1])
        token = re.search(r"rehearsal,serial=(\w+)", words)[1]
        try:
            for text in self.script:
                writer.write(text.format(token=token).encode() if text else await reader.readline())
            await asyncio.sleep(60)
        finally:
            writer.close()


@pytest.fixture
def rehearse(scratch, monkeypatch):
    monkeypatch.setattr(stage, "_QUIET_SECONDS", 0.05)

    async def rehearse(qemu, passphrase=None, plan=PLAN):
        secret = passphrase and SecretStr(passphrase)
        return await stage.rehearse(FakeHost(qemu, scratch), plan, secret, lambda _: None)

    return rehearse


async def test_it_answers_the_prompt_and_shows_the_passphrase_nowhere(rehearse):
    qemu = Qemu("\x1b[2JEnter passphrase for 'rpool':", None, PASSED)
    result = await rehearse(qemu, SECRET)
    assert result.passed
    assert SECRET not in repr((result, qemu.argv))
    words = " ".join(qemu.argv)
    for promise in ("-nic none", "snapshot=on,format=raw,file=/dev/a,,b", "nvme,drive=disk0"):
        assert promise in words


@pytest.mark.parametrize(
    ("console", "cause"),
    [
        ("No bootable device.", "no boot loader"),
        ("error: unknown filesystem.\r\ngrub rescue> ", "GRUB started"),
        ("pool was previously in use from another system\r\n(initramfs) ", "host id"),
        ("ALERT!  ZFS=rpool/ROOT/debian does not exist.\r\n(initramfs) ", "nothing of ZFS"),
        ("zinstall-rehearsal unmounted {token}\r\n", "not mounted from ZFS"),
        ("zinstall-rehearsal passed 0123\r\nlogin: ", "no sign"),
    ],
)
async def test_anything_but_the_sign_fails_with_a_cause(rehearse, console, cause):
    result = await rehearse(Qemu(console))
    assert (result.passed, cause in result.cause, bool(result.console)) == (False, True, True)


@pytest.mark.parametrize(
    ("passphrase", "words"), [(None, "--passphrase-file"), ("x", "not unlock")]
)
async def test_a_missing_or_wrong_passphrase_is_no_verdict(rehearse, passphrase, words):
    with pytest.raises(BadInput, match=words):
        await rehearse(
            Qemu("Please unlock disk zinstall-0: ", None, "No key available"), passphrase
        )


async def test_a_fault_of_the_host_is_no_verdict(rehearse):
    with pytest.raises(Failure, match="nothing about the disk"):
        await rehearse(Qemu())
    with pytest.raises(Refused, match="ovmf"):
        await rehearse(Qemu(PASSED), plan=PLAN.but(firmware="uefi"))


async def test_kvm_that_stalls_gives_way_to_emulation(rehearse):
    qemu = Qemu(PASSED)
    qemu.kvm_stalls = True
    result = await rehearse(qemu)
    assert (result.passed, result.accelerated) == (True, False)
