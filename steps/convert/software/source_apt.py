"""The apt of the system that is converted, with contrib and fresh lists."""

import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass

from steps.convert.apt_lock import wait_for_apt
from steps.convert.run import Conversion
from zinstall.model.errors import Failure
from zinstall.model.paths import OPENED_SYSTEM, STATE_FOLDER, STICK_FOLDER, STICK_PACKAGES
from zinstall.model.text import some_of
from zinstall.planner.commands import ANY_RELEASE, APT_INSTALL, PACKAGE_FOLDER
from zinstall.system.apt import READ_ONLY, Apt, Simulation
from zinstall.system.apt_sources import (
    SOURCE_LIST,
    SOURCE_PARTS,
    main_archives,
    try_contrib,
    with_contrib,
)
from zinstall.system.chroot import chroot_mounts, hosts_resolver
from zinstall.system.confined import remove_tree
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed
from zinstall.system.tree import Tree

_SCRATCH = f"{STATE_FOLDER}/apt"
_STATE_INSIDE, _STICK_INSIDE = "/run/state", "/run/stick-packages"
SOURCES_FOR_COPY = f"{PACKAGE_FOLDER}/sources.json"


@dataclass
class SourceApt:
    run: Conversion
    apt: Apt
    update_trouble: str
    unpacked_zfs: str | None = None

    def inside(self, path: str) -> str:
        """What its programs call a path in the state folder."""
        if self.apt.root:
            return path.replace(STATE_FOLDER, _STATE_INSIDE, 1)
        return str(self.run.host.path(path))

    def refusal(self, cause: str, *commands: str) -> Failure:
        """Lists that could not be renewed may be the real cause, so they are named too."""
        if self.update_trouble:
            cause += f"\napt could not renew all of its lists:\n{self.update_trouble}"
            cause += "\nCheck the network, any proxy, and the sources in /etc/apt."
            commands = ("apt-get update", *commands)
        return refusal(self.run, cause, *commands)

    async def simulate(self, *packages: str) -> Simulation:
        """Fails unless they can be installed without removing anything."""
        if not packages:
            return Simulation({}, "")
        install = (*APT_INSTALL[1:], *packages)
        if not (outcome := await self.apt.simulate(*install)).complaint:
            return outcome
        unheld = await self.apt.simulate(*install, "--ignore-hold", "--allow-change-held-packages")
        if held := [name for name in await self.apt.held() if name in unheld.installs]:
            cause = f"{some_of(held)} is held, and has to be installed or upgraded for ZFS."
            raise self.refusal(cause, f"apt-mark unhold {' '.join(held)}")
        raise self.refusal(
            f"apt cannot install what is needed:\n{outcome.complaint}",
            f"apt-get install --no-install-recommends {' '.join(packages)}",
        )

    async def download(self, folder: str, *packages: str) -> None:
        self.run.host.path(folder).mkdir(parents=True, exist_ok=True)
        words = ("download", "-o", "APT::Sandbox::User=root", *packages)
        try:
            await self.run.execute(self.apt.command("apt-get", *words, folder=self.inside(folder)))
        except CommandFailed as error:
            raise self.refusal(f"The download failed. {error}") from None


def refusal(run: Conversion, cause: str, *commands: str) -> Failure:
    if not commands:
        return Failure(f"{cause}\n`zinstall resume` tries again.")
    where = "Start that system, and run this as root" if run.origin.rescue else "Run this as root"
    lines = (f"  {line}" for line in commands)
    return Failure("\n".join([cause, f"{where}, before `zinstall resume`:", *lines]))


@contextlib.asynccontextmanager
async def source_apt(run: Conversion) -> AsyncIterator[SourceApt]:
    """Only the system's own apt knows its release, its keys and what it has installed."""
    if not run.origin.rescue:
        await wait_for_apt(run)
        apt = Apt(run.host)
        trouble, _ = await _update(run, apt, run.source.tree)
        yield SourceApt(run, apt, trouble)
        return
    host, scratch = run.host, _SCRATCH.replace(STATE_FOLDER, _STATE_INSIDE)
    settings = (
        *(f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}/cache"),
        f"Dir::Etc::SourceList={scratch}{SOURCE_LIST}",
        *(f"Dir::Etc::SourceParts={scratch}{SOURCE_PARTS}", f"Dir::Log={scratch}"),
        *("Debug::NoLocking=true", "APT::Sandbox::User=root", "Acquire::Languages=none"),
    )
    apt = Apt(host, OPENED_SYSTEM, settings, (f"TMPDIR={scratch}",))
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(remove_tree, host.path(_SCRATCH))
        sources = _prepare_scratch(run)
        await stack.enter_async_context(chroot_mounts(host, OPENED_SYSTEM))
        inside = run.source.outside(_STATE_INSIDE)
        await stack.enter_async_context(mounted(host, STATE_FOLDER, inside, "--bind"))
        await stack.enter_async_context(hosts_resolver(run.source))
        trouble, edits = await _update(run, apt, sources, scratch)
        if _stick_can_serve(run) and not main_archives(await apt.sources()):
            inside = run.source.outside(_STICK_INSIDE)
            await stack.enter_async_context(mounted(host, STICK_PACKAGES, inside, "--bind"))
            apt = Apt(host, OPENED_SYSTEM, (*settings, ANY_RELEASE), (f"TMPDIR={scratch}",))
            edits = await _turn_to_the_stick(run, apt, sources)
        Tree(host.root).write(SOURCES_FOR_COPY, json.dumps(edits), 0o600)
        yield SourceApt(run, apt, trouble)


async def _update(
    run: Conversion, apt: Apt, tree: Tree, prefix: str = ""
) -> tuple[str, dict[str, tuple[str, str]]]:
    """What went wrong, and each edited file's text before and after."""
    run.note("Renewing apt's lists of packages.")
    trouble = await apt.update()
    edited = with_contrib(tree, await apt.sources(), prefix)
    if not (run.job.packages.enable_contrib and edited):
        return trouble, {}
    edits = {path: (tree.read(path), text) for path, text in edited.items()}
    trouble, is_kept = await try_contrib(apt, tree, edited)
    if not is_kept:
        return trouble, {}
    run.note(f"Added Debian's contrib section to {', '.join(edits)}.")
    return trouble, edits


def _stick_can_serve(run: Conversion) -> bool:
    release = run.host.read(f"{STICK_FOLDER}/release").strip()
    return bool(release) and release == run.machine.distribution.codename


async def _turn_to_the_stick(
    run: Conversion, apt: Apt, scratch: Tree
) -> dict[str, tuple[str, str]]:
    """The result adds contrib to the system's own sources, as its last lists know them."""
    run.note("No Debian mirror answers, so the packages come from the rescue stick.")
    remove_tree(scratch.path(SOURCE_PARTS))
    scratch.make_folder(SOURCE_PARTS)
    # apt checked Debian's signatures when the stick was made. A dead machine's clock can be wrong.
    scratch.write(SOURCE_LIST, f"deb [trusted=yes check-date=no] file:{_STICK_INSIDE} ./\n")
    if trouble := await apt.update():
        raise Failure(f"apt cannot read the packages on the rescue stick:\n{trouble}")
    tree, known = run.source.tree, await Apt(run.host, OPENED_SYSTEM, READ_ONLY).sources()
    if not main_archives(known):
        run.note(
            "This system's apt has no lists of Debian's archive. In the new system, add contrib to "
            "its sources, or ZFS gets no upgrades."
        )
    edited = with_contrib(tree, known) if run.job.packages.enable_contrib else {}
    return {path: (tree.read(path), text) for path, text in edited.items()}


def _prepare_scratch(run: Conversion) -> Tree:
    """Everything that apt writes, and the sources with contrib, lie outside the system."""
    tree, scratch = run.source.tree, Tree(run.host.path(_SCRATCH))
    remove_tree(scratch.root)
    for folder in ("/lists/partial", "/cache/archives/partial", SOURCE_PARTS):
        scratch.make_folder(folder)
    for path in (SOURCE_LIST, *(f"{SOURCE_PARTS}/{name}" for name in tree.names(SOURCE_PARTS))):
        if tree.path(path).is_file():
            scratch.write(path, tree.read(path))
    return scratch


def carry_sources_over(run: Conversion) -> None:
    """A system that is opened from a rescue shell is not written to, so its copy gets the edits."""
    for path, (before, after) in json.loads(run.host.read(SOURCES_FOR_COPY) or "{}").items():
        if run.target.tree.read(path) == before:
            run.target.tree.write(path, after)
