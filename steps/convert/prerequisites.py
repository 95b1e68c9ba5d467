import hashlib
import os
import re
import shutil
import tempfile
from functools import partial

from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.model.command import command
from zinstall.model.errors import Failure, Refused
from zinstall.model.finding import blockers, warning
from zinstall.model.paths import nearest, relative
from zinstall.model.text import counted, size_text, some_of
from zinstall.planner import commands
from zinstall.planner.checks.target import survey_findings
from zinstall.planner.volumes import source_views
from zinstall.system import apt, zfs
from zinstall.system.runner import CommandFailed
from zinstall.system.threads import in_thread
from zinstall.system.tree import Tree
from zinstall.transfer.survey import survey

_FETCHED = "complete"


class Prerequisites(Node[Conversion]):
    name = "prerequisites"
    title = "Check prerequisites"
    feeds_later_nodes = False

    async def is_present(self, run: Conversion) -> bool:
        return zfs.module_loaded(run.host) and _is_fetched(run)

    async def perform(self, run: Conversion) -> None:
        try:
            # The scan comes first: a disk that is too small should cost no installation.
            if not run.journal.touched_disks:
                await _scan(run)
            await _install(run)
            await _load_module(run)
        except Failure as error:
            if run.journal.touched_disks:
                raise
            raise Refused(f"{error}\nNo disk was touched.") from None


async def _scan(run: Conversion) -> None:
    volumes = await run.volumes()
    result = await in_thread(partial(survey, volumes, run.layout.block_size, run.report))
    run.note(
        f"{counted(result.entries, 'entry', 'entries')} to copy, needing up to "
        f"{size_text(result.needed)}."
    )
    findings = survey_findings(run.layout, result)
    if too_small := blockers(findings):
        raise Failure(str(too_small[0]))
    await run.remember(findings)
    views, selection = source_views(run.layout), run.private.selection

    def beneath(path: str) -> str:
        holder = nearest(path, (view for view in views if view != path))
        return str(run.host.path(views[holder]) / relative(path, holder))

    places = [place for place in run.layout.copied_mounts if place != "/"]
    if hidden := [
        place for place in places if os.path.isdir(beneath(place)) and os.listdir(beneath(place))
    ]:
        message = f"Files hidden underneath the mount on {some_of(hidden)} are not copied."
        await run.remember([warning("hidden-files", message, "They stay on the old disk.")])
    tree = Tree(run.host.root)
    if idle := [
        p
        for p in selection.exclude
        if not os.path.lexists(run.host.path(p)) or tree.entry(p) != run.host.path(p)
    ]:
        message = f"These exclusions match nothing, or lead through a symlink: {some_of(idle)}."
        await run.remember(
            [
                warning(
                    "idle-exclusions",
                    message,
                    "Exclusions are plain, real paths, without wildcards.",
                )
            ]
        )


def _package_state(run: Conversion) -> str:
    return hashlib.sha256(os.fsencode(run.host.read("/var/lib/dpkg/status"))).hexdigest()


def _is_fetched(run: Conversion) -> bool:
    """Downloads suit the packages that were installed at the time, and no others."""
    if not run.layout.packages.target + run.layout.packages.target_optional:
        return True
    return run.host.read(f"{commands.PACKAGE_FOLDER}/{_FETCHED}") == _package_state(run)


async def _install(run: Conversion) -> None:
    host, packages = run.host, run.layout.packages
    installed = await apt.installed_packages(host, packages.host) if packages.host else {}
    on_host = set(packages.host) - installed.keys()
    folder = host.path(commands.PACKAGE_FOLDER)
    if not on_host and _is_fetched(run):
        return
    if packages.enable_contrib:
        for path, text in apt.contrib_sources(host, run.machine.distribution.codename).items():
            Tree(host.root).write(path, text)
            run.note(f"Enabled Debian's contrib section in {path}.")
    # One dead third-party source fails the update, and need not fail the installation.
    await host.runner.run(command("apt-get", "update"), ok=None)
    if on_host:
        run.note(f"Installing {', '.join(packages.host)}. Compiling ZFS can take several minutes.")
        await host.runner.run(command("dpkg", "--configure", "--pending"), ok=None)
        await run.execute(commands.install_on_host(run.layout))
    if not _is_fetched(run):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        await _fetch(run, packages.target)
        try:
            await _fetch(run, packages.target_optional)
        except CommandFailed:
            message = f"{some_of(packages.target_optional)} could not be fetched."
            await run.remember(
                [
                    warning(
                        "packages-advised",
                        message,
                        "Install it in the new system before the next kernel upgrade.",
                    )
                ]
            )
        await host.query("sync", "--file-system", commands.PACKAGE_FOLDER)
        (folder / _FETCHED).write_text(_package_state(run))


async def _fetch(run: Conversion, packages: tuple[str, ...]) -> None:
    """Download the packages and whatever they need, so that the boot step needs no network."""
    if not packages:
        return
    rehearsal = await run.host.query(*commands.APT_INSTALL, "--simulate", *packages)
    wanted = [
        f"{name}={version}"
        for name, version in re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", rehearsal)
    ]
    if wanted:
        download = ("apt-get", "download", "-o", "APT::Sandbox::User=root", *wanted)
        # All or nothing: half of a set could not be installed.
        folder = run.host.path(commands.PACKAGE_FOLDER)
        with tempfile.TemporaryDirectory(dir=folder) as partial_set:
            await run.execute(command("env", f"--chdir={partial_set}", *download))
            for name in os.listdir(partial_set):
                os.replace(f"{partial_set}/{name}", folder / name)


async def _load_module(run: Conversion) -> None:
    result = await run.host.attempt("modprobe", "zfs")
    if not zfs.module_loaded(run.host):
        if run.machine.secure_boot:
            advice = (
                "Under Secure Boot, enrol its key: `mokutil --import /var/lib/dkms/mok.pub`, "
                "then reboot."
            )
        else:
            advice = "`dkms status` shows whether it was built for this kernel."
        raise Failure(f"The ZFS module does not load: {result.err.strip()}\n{advice}")
    await run.host.query("zpool", "version")
