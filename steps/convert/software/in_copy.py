"""Fetching packages before a disk is erased, and installing them in the copy afterwards."""

import contextlib
import hashlib
import os
from collections.abc import Iterator

from steps.convert.run import Conversion
from steps.convert.software import compiling
from steps.convert.software.choice import Choice
from steps.convert.software.on_host import INITRAMFS_UPDATES, NO_UPDATES
from steps.convert.software.source_apt import SOURCES_FOR_COPY, SourceApt, carry_sources_over
from zinstall.model.errors import Failure
from zinstall.model.finding import warning
from zinstall.model.job import Packages
from zinstall.model.paths import TARGET_ROOT
from zinstall.planner import commands
from zinstall.planner.commands import PACKAGE_FOLDER
from zinstall.system.confined import remove_tree
from zinstall.system.kernels import installed_kernels
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed
from zinstall.system.tree import Tree

PACKAGES_IN_COPY = "/run/packages"
_FETCHED = f"{PACKAGE_FOLDER}/complete"
_DRAFT = f"{PACKAGE_FOLDER}/partial"


def _package_state(run: Conversion) -> str:
    return hashlib.sha256(os.fsencode(run.source.tree.read("/var/lib/dpkg/status"))).hexdigest()


def is_fetched(run: Conversion, wanted: Packages) -> bool:
    """Downloads suit the packages that were installed at the time, and no others."""
    if not wanted.target + wanted.target_optional:
        return not any(run.host.path(PACKAGE_FOLDER).glob("*.deb"))
    if run.origin.rescue and wanted.enable_contrib and not run.host.read(SOURCES_FOR_COPY):
        return False
    return run.host.read(_FETCHED) == _package_state(run)


async def fetch(source: SourceApt, chosen: Choice) -> None:
    """Download the packages and whatever they need, so that the boot step needs no network."""
    run, folder, trouble = source.run, source.run.host.path(PACKAGE_FOLDER), chosen.dropped
    folder.mkdir(parents=True, exist_ok=True)
    run.host.path(_FETCHED).unlink(missing_ok=True)
    try:
        await _download(source, [*chosen.target, *chosen.optional])
    except Failure as error:
        if not chosen.optional:
            raise
        await _download(source, chosen.target)
        trouble = str(error).partition("\n")[0]
    advice = "`zinstall health` in the new system says what to install before the next upgrade."
    lacking = warning("packages-advised", f"Not all that is advised was fetched. {trouble}", advice)
    await run.remember([lacking] * bool(trouble), replacing=(lacking.code, "new-kernel"))
    await run.host.query("sync", "--file-system", PACKAGE_FOLDER)
    run.host.path(_FETCHED).write_text(_package_state(run))


async def _download(source: SourceApt, packages: list[str]) -> None:
    folder, draft = map(source.run.host.path, (PACKAGE_FOLDER, _DRAFT))
    for path in folder.iterdir():
        if path.is_dir():
            remove_tree(path)
        elif path.suffix == ".deb":
            path.unlink()
    if installs := (await source.simulate(*packages)).installs:
        await source.download(_DRAFT, *map("=".join, installs.items()))
        # Moved only now, since half of a set could not be installed.
        for path in draft.iterdir():
            path.replace(folder / path.name)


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
    carry_sources_over(run)
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(compiling.watching(run.report, tree))
        stack.enter_context(
            _replaced(tree, "/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
        )
        if run.layout.initramfs == "initramfs-tools":
            # It is built once, further on, when everything that goes into it is settled.
            stack.enter_context(_replaced(tree, INITRAMFS_UPDATES, NO_UPDATES, 0o644))
        if names:
            async with mounted(
                run.host, PACKAGE_FOLDER, TARGET_ROOT + inside, "--bind", "-o", "ro"
            ):
                files = (f"{inside}/{name}" for name in names)
                await run.execute(
                    compiling.within_memory(run.host, commands.install_in_copy(files))
                )
        for newest in installed_kernels(tree)[-1:]:
            # By itself DKMS builds for the running kernel, which may be the rescue system's.
            if not newest.has_zfs and tree.exists("/usr/sbin/dkms"):
                run.note(f"Compiling ZFS for {newest.version}, which can take several minutes.")
                build = compiling.within_memory(run.host, commands.build_zfs(newest.version))
                result = await run.host.runner.run(build, ok=None)
                # Another of the system's modules may fail, as it did in the old one.
                if not result.ok and not installed_kernels(tree)[-1].has_zfs:
                    raise CommandFailed(build, result)
