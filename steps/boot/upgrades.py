"""What would spoil a later upgrade of the running system, although the next boot works."""

from collections.abc import AsyncIterator, Iterator

from steps.boot.guards import guard_files
from steps.boot.initramfs import settings_files
from zinstall.model.finding import Finding, note, warning
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.model.text import size_text, some_of
from zinstall.planner.checks.boot import other_loader_findings
from zinstall.planner.environments import places
from zinstall.planner.kernel_packages import headers_metapackages, image_of_headers
from zinstall.system import apt, zfs
from zinstall.system.apt_sources import OWN_SOURCES
from zinstall.system.host import Host
from zinstall.system.kernels import room_for_a_kernel
from zinstall.system.tree import Tree

_GUARD = "`zinstall guard` mends that."


async def upgrade_findings(host: Host, machine: Machine, layout: Layout) -> list[Finding]:
    return [
        *_guard_findings(Tree(host.root), layout),
        *_environment_findings(Tree(host.root), layout),
        *(finding.but(level="warning") for finding in other_loader_findings(machine)),
        *[finding async for finding in _package_findings(host, machine)],
        *[finding async for finding in _boot_pool_findings(host, layout)],
    ]


def _guard_findings(tree: Tree, layout: Layout) -> Iterator[Finding]:
    files = guard_files(layout) | settings_files(tree, layout)
    if not all(map(tree.exists, files)):
        message = "This system lacks the guards that keep it booting through upgrades."
        yield warning("unguarded", message, "`zinstall guard` installs them.")
    elif changed := [path for path, text in files.items() if tree.read(path) != text]:
        message = f"This zinstall would write {some_of(changed)} differently."
        yield note("guards-differ", message, "`zinstall guard` does so.")


def _environment_findings(tree: Tree, layout: Layout) -> Iterator[Finding]:
    if not layout.has_environments:
        return
    start, running = places.parse_start(tree.read(places.START)), places.name_of(layout.environment)
    if news := " ".join(tree.read(places.NEWS).split()):
        yield warning("fell-back", news, "")
    if (coming := start.once or start.start) not in ("", running):
        yield note(
            "other-environment",
            f"The next boot starts {coming}. What is running, and is audited here, is {running}.",
            f"`zinstall rollback {running}` keeps this one.",
        )


async def lacks_zfs_source(host: Host) -> bool:
    """Without any lists, that is not known."""
    asked = apt.Apt(host, settings=apt.READ_ONLY)
    offered = await asked.versions("zfs-dkms", "dpkg", "dkms")
    has_lists = any(versions.available for versions in offered.values())
    return has_lists and bool(offered["zfs-dkms"].installed) and not offered["zfs-dkms"].available


async def _package_findings(host: Host, machine: Machine) -> AsyncIterator[Finding]:
    if "zfs-dkms" not in machine.packages:
        return
    if absent := [name for name in headers_metapackages(machine) if name not in machine.packages]:
        release = machine.packages.get(image_of_headers(absent[0]) or "", "")
        suite = f"-t {machine.distribution.codename}-backports " * ("~bpo" in release)
        yield warning(
            "no-headers",
            "The next kernel would come without its headers, and so without ZFS.",
            f"`apt-get install {suite}{' '.join(absent)}` mends that.",
        )
    if own := [path for path in OWN_SOURCES if host.path(path).exists()]:
        message = f"ZFS comes from {own[0]}, which would stay behind at the next release of Debian."
        yield warning("zfs-source", message, _GUARD)
    elif await lacks_zfs_source(host):
        message = "apt has no source for ZFS, which will fall behind the kernel."
        yield warning("zfs-source", message, _GUARD)


async def _boot_pool_findings(host: Host, layout: Layout) -> AsyncIterator[Finding]:
    pool, tree = layout.boot_pool.name, Tree(host.root)
    if (free := tree.free_bytes("/boot")) < (needed := room_for_a_kernel(tree)):
        yield warning(
            "boot-room",
            f"{pool} has {size_text(free)} free, and the next kernel needs {size_text(needed)}.",
            "`apt-get autoremove --purge` removes old kernels, and "
            f"`zfs list -rt all {pool}` lists the snapshots and boot environments that hold them.",
        )
    planned = layout.boot_pool.options.get("compatibility")
    if planned and await zfs.pool_property(host, pool, "compatibility") == "off":
        yield warning(
            "boot-features",
            f"`zpool upgrade` would give {pool} features that GRUB cannot read.",
            f"`zpool set compatibility={planned} {pool}` prevents that.",
        )
