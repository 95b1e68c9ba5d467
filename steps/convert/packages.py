"""Fetching packages before a disk is erased, and installing them in the copy afterwards."""

import contextlib
import hashlib
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator

from steps.convert.run import Conversion
from steps.convert.zfs_build import require_buildable
from zinstall.model.command import Command, command
from zinstall.model.finding import warning
from zinstall.model.paths import OPENED_SYSTEM, STATE_FOLDER, TARGET_ROOT
from zinstall.model.text import some_of
from zinstall.planner import commands
from zinstall.planner.commands import PACKAGE_FOLDER
from zinstall.probe.machine import probe_distribution
from zinstall.system import apt
from zinstall.system.chroot import chroot_mounts, hosts_resolver
from zinstall.system.confined import remove_tree
from zinstall.system.kernels import installed_kernels
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed
from zinstall.system.tree import Tree

PACKAGES_IN_COPY = "/run/packages"
_FETCHED = f"{PACKAGE_FOLDER}/complete"
_DRAFT = f"{PACKAGE_FOLDER}/partial"
_UNPACKED_ZFS = f"{PACKAGE_FOLDER}/zfs-dkms"
_SCRATCH = f"{STATE_FOLDER}/apt"
_STATE_INSIDE = "/run/state"

# The source's apt-get with these arguments, run in the folder that takes downloads.
Apt = Callable[..., Command]


def _package_state(run: Conversion) -> str:
    return hashlib.sha256(os.fsencode(run.source.tree.read("/var/lib/dpkg/status"))).hexdigest()


def is_fetched(run: Conversion) -> bool:
    """Downloads suit the packages that were installed at the time, and no others."""
    if not run.job.packages.target + run.job.packages.target_optional:
        return True
    return run.host.read(_FETCHED) == _package_state(run)


def enable_contrib(run: Conversion, tree: Tree) -> None:
    if run.job.packages.enable_contrib:
        for path, text in apt.contrib_sources(tree, probe_distribution(tree).codename).items():
            tree.write(path, text)
            run.note(f"Enabled Debian's contrib section in {path}.")


async def host_is_ready(run: Conversion) -> bool:
    """A rescue system forgets at a reboot what was installed in it."""
    wanted = run.job.packages.host
    return not wanted or set(wanted) <= (await apt.installed_packages(run.host, wanted)).keys()


async def install_on_host(run: Conversion) -> None:
    host, wanted = run.host, run.job.packages.host
    missing = not await host_is_ready(run)
    if not missing and (is_fetched(run) or run.origin.rescue):
        return
    if not run.origin.rescue:
        enable_contrib(run, run.source.tree)
    # One dead third-party source fails the update, and need not fail the installation.
    await host.runner.run(commands.update_package_lists(), ok=None)
    if missing:
        slow = " Compiling ZFS can take several minutes." if "zfs-dkms" in wanted else ""
        run.note(f"Installing {', '.join(wanted)}.{slow}")
        await host.runner.run(commands.finish_pending_packages(), ok=None)
        await run.execute(commands.install_on_host(run.job))


async def fetch(run: Conversion) -> None:
    """Download the packages and whatever they need, so that the boot step needs no network."""
    if not is_fetched(run):
        await _fetch(run)
    system, unpacked = run.source.tree, run.host.path(_UNPACKED_ZFS)
    require_buildable(system, Tree(unpacked) if unpacked.exists() else system)


async def _fetch(run: Conversion) -> None:
    host, packages = run.host, run.job.packages
    remove_tree(host.path(PACKAGE_FOLDER))
    host.path(_DRAFT).mkdir(parents=True)
    async with _source_apt(run) as apt_get:
        await _download(run, apt_get, packages.target)
        try:
            await _download(run, apt_get, packages.target_optional)
        except CommandFailed:
            message = f"{some_of(packages.target_optional)} could not be fetched."
            advice = "Install it in the new system before the next kernel upgrade."
            await run.remember([warning("packages-advised", message, advice)])
        await _unpack_zfs(run)
    await host.query("sync", "--file-system", PACKAGE_FOLDER)
    host.path(_FETCHED).write_text(_package_state(run))


async def _unpack_zfs(run: Conversion) -> None:
    """With the source's dpkg, since a rescue system may have none."""
    state = _STATE_INSIDE if run.origin.rescue else STATE_FOLDER
    for archive in run.host.path(PACKAGE_FOLDER).glob("zfs-dkms_*.deb"):
        paths = (f"{PACKAGE_FOLDER}/{archive.name}", _UNPACKED_ZFS)
        inside = (path.replace(STATE_FOLDER, state) for path in paths)
        await run.execute(command("dpkg-deb", "--extract", *inside, root=run.source.root))


async def _download(run: Conversion, apt_get: Apt, packages: tuple[str, ...]) -> None:
    if not packages:
        return
    rehearse = apt_get(*commands.APT_INSTALL[1:], "--simulate", *packages)
    rehearsal = (await run.host.runner.run(rehearse, routine=True)).out
    listed = re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", rehearsal)
    if wanted := [f"{name}={version}" for name, version in listed]:
        await run.execute(apt_get("download", "-o", "APT::Sandbox::User=root", *wanted))
        # Moved only now, since half of a set could not be installed.
        for path in run.host.path(_DRAFT).iterdir():
            path.replace(run.host.path(PACKAGE_FOLDER) / path.name)


@contextlib.asynccontextmanager
async def _source_apt(run: Conversion) -> AsyncIterator[Apt]:
    """Only the system's own apt knows its release, its keys and what it has installed."""
    host = run.host
    if not run.origin.rescue:
        yield lambda *words: command("env", f"--chdir={host.path(_DRAFT)}", "apt-get", *words)
        return
    scratch, draft = (path.replace(STATE_FOLDER, _STATE_INSIDE) for path in (_SCRATCH, _DRAFT))
    settings = (
        *(f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}/cache"),
        *(f"Dir::Etc::SourceParts={scratch}/sources", f"Dir::Log={scratch}"),
        *("Debug::NoLocking=true", "APT::Sandbox::User=root", "Acquire::Languages=none"),
    )
    options = [word for setting in settings for word in ("-o", setting)]

    def apt_get(*words: str) -> Command:
        environment = ("env", f"--chdir={draft}", f"TMPDIR={scratch}")
        return command(*environment, "apt-get", *options, *words, root=OPENED_SYSTEM)

    _prepare_scratch(run)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(remove_tree, host.path(_SCRATCH))
        await stack.enter_async_context(chroot_mounts(host, OPENED_SYSTEM))
        inside = run.source.outside(_STATE_INSIDE)
        await stack.enter_async_context(mounted(host, STATE_FOLDER, inside, "--bind"))
        await stack.enter_async_context(hosts_resolver(run.source))
        await host.runner.run(apt_get("update"), ok=None)
        yield apt_get


def _prepare_scratch(run: Conversion) -> None:
    """Everything that apt writes, and the sources with contrib, lie outside the system."""
    tree, scratch = run.source.tree, Tree(run.host.path(_SCRATCH))
    remove_tree(scratch.root)
    for folder in ("/lists/partial", "/cache/archives/partial", "/sources"):
        scratch.make_folder(folder)
    paths = (f"{apt.SOURCES}/{name}" for name in tree.names(apt.SOURCES))
    sources = {path: tree.read(path) for path in paths if tree.path(path).is_file()}
    if run.job.packages.enable_contrib:
        sources |= apt.contrib_sources(tree, run.machine.distribution.codename)
    for path, text in sources.items():
        scratch.write(f"/sources/{os.path.basename(path)}", text)


@contextlib.contextmanager
def _replaced(tree: Tree, path: str, content: str, mode: int) -> Iterator[None]:
    original, aside = tree.entry(path), tree.entry(f"{path}.zinstall")
    existed = os.path.lexists(original)
    if existed:
        original.rename(aside)
    tree.write(path, content, mode)
    try:
        yield
    finally:
        tree.remove(path)
        if existed:
            aside.rename(original)


async def install_in_copy(run: Conversion) -> None:
    """Call inside the chroot's mounts."""
    tree, inside = run.target.tree, PACKAGES_IN_COPY
    names = sorted(path.name for path in run.host.path(PACKAGE_FOLDER).glob("*.deb"))
    if run.origin.rescue:
        enable_contrib(run, tree)
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            _replaced(tree, "/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
        )
        if run.layout.initramfs == "initramfs-tools":
            # It is built once, further on, when everything that goes into it is settled.
            settings = "/etc/initramfs-tools/update-initramfs.conf"
            stack.enter_context(_replaced(tree, settings, "update_initramfs=no\n", 0o644))
        if names:
            async with mounted(
                run.host, PACKAGE_FOLDER, TARGET_ROOT + inside, "--bind", "-o", "ro"
            ):
                files = (f"{inside}/{name}" for name in names)
                await run.execute(commands.install_in_copy(run.layout, files))
        for newest in installed_kernels(tree)[-1:]:
            # By itself DKMS builds for the running kernel, which may be the rescue system's.
            if not newest.has_zfs and tree.exists("/usr/sbin/dkms"):
                run.note(f"Compiling ZFS for {newest.version}, which can take several minutes.")
                build = commands.build_zfs(newest.version)
                result = await run.host.runner.run(build, ok=None)
                # Another of the system's modules may fail, as it did in the old one.
                if not result.ok and not installed_kernels(tree)[-1].has_zfs:
                    raise CommandFailed(build, result)
