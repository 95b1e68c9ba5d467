"""Which version of each package to take, so that ZFS and the kernels fit each other."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from steps.convert.software.compiling import build_obstacle
from steps.convert.software.source_apt import SourceApt
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.job import Packages
from zinstall.planner.commands import PACKAGE_FOLDER
from zinstall.planner.kernel_packages import (
    headers_of,
    headers_of_image,
    image_metapackage,
    image_of_headers,
)
from zinstall.system.confined import remove_tree
from zinstall.system.kernels import newest_of
from zinstall.system.tree import Tree

_UNPACKED = f"{PACKAGE_FOLDER}/zfs-dkms"
_BACKPORTS = "/etc/apt/sources.list.d/backports.list"


class CurrentKernel(NamedTuple):
    version: str
    packages: list[str]


class Choice(NamedTuple):
    """Packages as apt-get takes them, with a version where its own choice would not do."""

    host: list[str]
    target: list[str]
    optional: list[str]
    compiles_in_copy: bool
    new_kernel: str | None
    """One that comes with them into the copy."""
    dropped: str
    """Why the optional headers are left out, if they are."""


async def has_headers(source: SourceApt, kernel: str) -> bool:
    """Or can get them."""
    if any(each.has_headers for each in source.run.machine.kernels if each.version == kernel):
        return True
    name = headers_of(kernel)
    return bool((await source.apt.versions(name))[name].available)


async def current_kernel(source: SourceApt, kernel: str) -> CurrentKernel:
    """The one that takes over from this kernel, whose headers cannot be had."""
    machine = source.run.machine
    image = image_metapackage(machine, kernel)
    headers = headers_of_image(image)
    offered = await source.apt.versions(image, headers)
    if (version := offered[image].candidate) and version in offered[headers].available:
        packages = await source.apt.pinned({image: version, headers: version})
        brought = (await source.simulate(*packages)).kernels
        newest = newest_of([*brought, *(each.version for each in machine.kernels)])
        if newest in brought and newest != kernel:
            return CurrentKernel(newest, packages)
    raise source.refusal(
        f"ZFS has to be compiled for the kernel {kernel}, but apt has neither its headers nor a "
        "newer kernel. Install its headers, or change to one of Debian's kernels.",
        *_changing_kernel(kernel, image, headers),
    )


def _changing_kernel(kernel: str, *packages: str) -> tuple[str, ...]:
    return (
        f"apt-get install --allow-downgrades {' '.join(packages)}",
        'reboot  # and choose that kernel under "Advanced options"',
        f"apt-get purge linux-image-{kernel}",
    )


async def choose(source: SourceApt, wanted: Packages) -> Choice:
    machine, is_live = source.run.machine, not source.run.origin.rescue
    host, newest = [*wanted.host] * is_live, machine.kernels[-1]
    target = [name for name in wanted.target if name != headers_of(newest.version)]
    options = await zfs_options(source, (*host, *target))
    installed = machine.packages.get("zfs-dkms")
    # An upgrade of zfs-dkms takes the modules away, and compiles them again.
    is_lacking = not newest.has_zfs or bool(installed and options and options[0] != installed)
    here = [machine.running_kernel] * compiles_here(source, wanted)
    there, optional = [], list(wanted.target_optional)
    if is_lacking and await has_headers(source, newest.version):
        there = [newest.version] * (newest.version not in here)
        target += [headers_of(version) for version in there if not newest.has_headers]
    elif is_lacking:
        current = await current_kernel(source, newest.version)
        there, target = [current.version], target + current.packages
        optional = [name for name in optional if not any(f"{name}=" in spec for spec in target)]
    zfs = await fitting_zfs(source, options, [*here, *there])
    host, target = [await _with_zfs(source, names, zfs) for names in (host, target)]
    needed = await source.simulate(*host, *target)
    dropped, brought = "", needed.kernels
    try:
        extras = await _in_step(source, optional)
        kernels = (await source.simulate(*host, *target, *extras)).kernels if extras else brought
        if "zfs-dkms" in (*machine.packages, *needed.installs):
            await fitting_zfs(source, [zfs or installed or ""], {*kernels} - {*brought})
        brought = kernels
    except Failure as error:
        dropped = str(error).partition("\n")[0]
        extras = [name for name in optional if not image_of_headers(name)]
    present = {kernel.version for kernel in machine.kernels}
    new = [version for version in brought if version not in present]
    return Choice(
        host, target, extras, bool(there or new), newest_of(new) if new else None, dropped
    )


def compiles_here(source: SourceApt, wanted: Packages) -> bool:
    needs = {"zfs-dkms", headers_of(source.run.machine.running_kernel)}
    return not source.run.origin.rescue and not needs.isdisjoint(wanted.host)


async def zfs_options(source: SourceApt, names: Sequence[str]) -> list[str]:
    """The versions that all of ZFS's packages could have, the likeliest first."""
    packages = source.run.machine.packages
    if not (wanted := [name for name in names if name.startswith("zfs")]):
        return [packages["zfs-dkms"]] if "zfs-dkms" in packages else []
    offered = await source.apt.versions("zfs-dkms", "zfsutils-linux", *wanted)
    if absent := [name for name in wanted if not offered[name].available]:
        codename = source.run.machine.distribution.codename
        raise source.refusal(
            f"apt has no source for {absent[0]}, which is in the contrib section of Debian's "
            "archive. Its sources need a Debian mirror that has that section.",
            f"echo 'deb MIRROR {codename} main contrib' >>/etc/apt/sources.list",
        )
    common = [
        version
        for version in offered[wanted[0]].available
        if all(version in offered[name].available for name in wanted)
    ]
    for own in (offered[name] for name in ("zfs-dkms", "zfsutils-linux") if name in packages):
        if fitting := [version for version in (own.installed, own.candidate) if version in common]:
            return fitting[:1]
        raise source.refusal(
            f"ZFS {own.installed} is installed, but apt has no {wanted[0]} to go with it. Put "
            "back the source that it came from.",
            *(await _adding_backports(source) if "~bpo" in (own.installed or "") else ()),
        )
    usual = offered[wanted[0]].candidate
    return list(dict.fromkeys([version for version in common if version == usual] + common[:1]))


async def fitting_zfs(source: SourceApt, options: Sequence[str], kernels: Iterable[str]) -> str:
    """The first that can be compiled for these kernels. Empty if apt has to choose."""
    run, kernels, trouble = source.run, sorted(kernels), None
    for version in options:
        with_source = await _zfs_source(source, version) if kernels else run.source.tree
        found = ((k, build_obstacle(run.source.tree, with_source, k)) for k in kernels)
        if not (trouble := next(((kernel, why) for kernel, why in found if why), None)):
            return version
    if trouble:
        raise await _unfit(source, *trouble)
    return ""


async def _zfs_source(source: SourceApt, version: str) -> Tree:
    run = source.run
    if version == run.machine.packages.get("zfs-dkms"):
        return run.source.tree
    folder = run.host.path(_UNPACKED)
    if source.unpacked_zfs == version:
        return Tree(folder)
    remove_tree(folder)
    await source.download(_UNPACKED, f"zfs-dkms={version}")
    for archive in folder.glob("*.deb"):
        paths = (source.inside(path) for path in (f"{_UNPACKED}/{archive.name}", _UNPACKED))
        # With the source's dpkg, since a rescue system may have none.
        await run.execute(command("dpkg-deb", "--extract", *paths, root=source.apt.root))
    source.unpacked_zfs = version
    return Tree(folder)


async def _adding_backports(source: SourceApt) -> list[str]:
    codename, sources = source.run.machine.distribution.codename, await source.apt.sources()
    sites = [each.site for each in sources if each.is_debians and each.codename == codename]
    if not sites or any(each.codename == f"{codename}-backports" for each in sources):
        return []
    return [f"echo 'deb {sites[0]} {codename}-backports main contrib' >>{_BACKPORTS}"]


async def _unfit(source: SourceApt, kernel: str, why: str) -> Failure:
    machine, commands = source.run.machine, await _adding_backports(source)
    codename = machine.distribution.codename
    if "~bpo" not in machine.packages.get("zfsutils-linux", "~bpo"):
        upgrade = f"apt-get install -t {codename}-backports zfs-dkms zfsutils-linux"
        commands += ["apt-get update"] * bool(commands) + [upgrade]
    if commands and "-rt-" not in kernel:
        return source.refusal(f"{why} Debian's backports have a newer ZFS.", *commands)
    usual = (f"linux-{part}-amd64/{codename}" for part in ("image", "headers"))
    present = [each.version for each in machine.kernels]
    steps = _changing_kernel(kernel if kernel in present else present[-1], *usual)
    return source.refusal(f"{why} Change to Debian's usual kernel.", *steps)


async def _with_zfs(source: SourceApt, names: list[str], version: str) -> list[str]:
    offered = await source.apt.versions(*(n for n in names if version and n.startswith("zfs")))
    unusual = {name: version for name, known in offered.items() if known.candidate != version}
    return [*(name for name in names if name not in unusual), *await source.apt.pinned(unusual)]


async def _in_step(source: SourceApt, names: list[str]) -> list[str]:
    """A headers metapackage goes with the installed kernel's, or else both move on together."""
    images = {name: image for name in names if (image := image_of_headers(name))}
    offered, pins = await source.apt.versions(*images, *images.values()), {}
    for name, image in images.items():
        installed, candidate, _ = offered[image]
        if installed and installed in offered[name].available:
            pins[name] = installed
        elif candidate and candidate in offered[name].available:
            pins |= {name: candidate, image: candidate}
        else:
            raise Failure(f"apt has no {name} that goes with {image}.")
    return [*(name for name in names if name not in images), *await source.apt.pinned(pins)]
