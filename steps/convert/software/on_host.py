"""Installing on the running system, which stays the one to fall back on."""

import contextlib
from collections.abc import AsyncIterator

from steps.convert.apt_lock import wait_for_apt
from steps.convert.run import Conversion
from steps.convert.software import choice, compiling, signing
from steps.convert.software.source_apt import SourceApt, refusal
from zinstall.engine.node import Waiting
from zinstall.model.command import command
from zinstall.model.job import Packages
from zinstall.model.journal import Choice, Question
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.sizes import MIB
from zinstall.model.text import size_text, some_of
from zinstall.planner import commands
from zinstall.probe.boot import unfinished_packages
from zinstall.system.apt import complaint_of
from zinstall.system.kernels import room_for_a_kernel
from zinstall.system.runner import CommandFailed
from zinstall.system.tree import Tree

BUILD_ROOM = 512 * MIB
INITRAMFS_UPDATES = "/etc/initramfs-tools/update-initramfs.conf"
NO_UPDATES = "update_initramfs=no\n"


async def finish_dpkg(run: Conversion) -> None:
    """That includes a compile of zinstall's own that was cut short."""
    await wait_for_apt(run)
    if not await unfinished_packages(run.source):
        return
    run.note("Letting dpkg finish what it had begun.")
    finish = compiling.within_memory(run.host, commands.finish_pending_packages())
    async with compiling.watching(run.report, run.source.tree):
        result = await run.host.runner.run(finish, ok=None)
    if unfinished := await unfinished_packages(run.source):
        raise refusal(
            run,
            f"dpkg cannot finish {some_of(unfinished)}:\n{complaint_of(result)}".strip(),
            "apt-get --fix-broken install",
            "dpkg --configure -a",
        )


async def kernel_to_start(source: SourceApt, wanted: Packages) -> str | None:
    """If ZFS cannot be compiled for the running kernel: the one that is installed in its place."""
    run, machine = source.run, source.run.machine
    running, newest = machine.running_kernel, machine.kernels[-1].version
    options = await choice.zfs_options(source, (*wanted.host, *wanted.target))
    if await choice.has_headers(source, running):
        return None
    if newest != running and await choice.has_headers(source, newest):
        await choice.fitting_zfs(source, options, [newest])
        return newest
    current = await choice.current_kernel(source, newest)
    await choice.fitting_zfs(source, options, [current.version])
    _require_boot_room(run)
    offer = Question(
        key="kernel",
        text=f"ZFS has to be compiled for the running kernel, {running}, whose headers have left "
        f"Debian's archive. The current kernel is {current.version}.",
        details=(
            "It would be installed on this system, beside the running one.",
            "You then reboot, and `zinstall resume` goes on. No disk has been erased.",
        ),
        choices=(Choice(key="install", text="Install the current kernel"),),
    )
    if not ((answered := run.take_answer(offer.key)) and answered[0].text == offer.text):
        raise Waiting(offer)
    run.note(f"Installing the kernel {current.version}.")
    await _install(source, current.packages)
    return current.version


async def await_reboot(run: Conversion, kernel: str | None) -> None:
    """One reboot serves both a new kernel and the enrolment of a key."""
    if certificate := await signing.unenrolled_key(run):
        raise await signing.enrolment(run, certificate)
    if kernel is None:
        return
    again = ' Choose it under "Advanced options" in GRUB\'s menu.' * run.has_rebooted()
    question = Question(
        key="reboot",
        text=f"ZFS cannot be compiled for the running kernel, which has no headers. Reboot into "
        f"{kernel}, then run `zinstall resume`.{again}",
        choices=(Choice(key="retry", text="It is running: go on"),),
    )
    raise await run.reboot_request(question)


def require_build_room(run: Conversion) -> None:
    if (free := run.source.tree.free_bytes("/var/lib")) < BUILD_ROOM:
        cause = f"Compiling ZFS needs {size_text(BUILD_ROOM)} in /var, which has {size_text(free)}."
        raise refusal(run, f"{cause} Make room there.", "apt-get clean")


async def install(source: SourceApt, packages: list[str]) -> None:
    run = source.run
    coming = await source.simulate(*packages)
    # A package cannot replace a file that is mounted over.
    can_hold = run.host.path(INITRAMFS_UPDATES).is_file() and not any(
        name.startswith(("initramfs-tools", "dracut")) for name in coming.installs
    )
    if coming.kernels or ("zfs-dkms" in coming.installs and not can_hold):
        _require_boot_room(run)
    run.note(f"Installing {', '.join(packages)}.")
    async with _initramfs_kept(run) if can_hold else contextlib.nullcontext():
        await _install(source, packages)


async def _install(source: SourceApt, packages: list[str]) -> None:
    run = source.run
    try:
        async with compiling.watching(run.report, run.source.tree):
            await run.execute(
                compiling.within_memory(run.host, commands.install_packages(packages))
            )
    except CommandFailed as error:
        raise source.refusal(str(error)) from None


@contextlib.asynccontextmanager
async def _initramfs_kept(run: Conversion) -> AsyncIterator[None]:
    """zfs-dkms has it rebuilt. The mount is the worker's own, so no crash leaves it behind."""
    Tree(run.host.root).write(settings := f"{RUNTIME_FOLDER}/update-initramfs.conf", NO_UPDATES)
    await run.execute(command("mount", "--bind", settings, INITRAMFS_UPDATES))
    try:
        yield
    finally:
        await run.host.attempt("umount", "--recursive", INITRAMFS_UPDATES)


def _require_boot_room(run: Conversion) -> None:
    machine = run.machine
    if (free := run.source.tree.free_bytes("/boot")) >= (
        needed := room_for_a_kernel(run.source.tree)
    ):
        return
    others = (kernel.version for kernel in machine.kernels[:-1])
    spare = [f"linux-image-{version}" for version in others if version != machine.running_kernel]
    raise refusal(
        run,
        f"/boot has {size_text(free)} free, and {size_text(needed)} is needed. Make room there.",
        f"apt-get purge {' '.join(spare)}" if spare else "du -ah /boot  # shows what is in it",
    )
