"""What a system's own tools say of the commands that will make its copy boot."""

import os
import re

from zinstall.model.command import command
from zinstall.model.machine import BootSetup
from zinstall.probe.filesystems import real_folder
from zinstall.system import efi, grub
from zinstall.system.host import QUERY_SECONDS
from zinstall.system.installation import Installation
from zinstall.system.runner import PATH, CommandFailed
from zinstall.system.tree import Tree

_PROGRAMS = (
    *("grub-install", "update-grub", "grub-fstest", "debconf-set-selections", "systemctl"),
    *("update-initramfs", "unmkinitramfs", "dracut", "lsinitrd"),
)
_MODULES, _SCRIPTS, _UNITS = "/usr/lib/grub", "/etc/grub.d", "/etc/systemd/system"
_DROPBEAR = "/etc/dropbear/initramfs"
_UNFINISHED = re.compile(r"(?m)^(?:half-installed|unpacked|half-configured) (\S+)")
# Less than a pipe takes at once.
_LONGEST_CHECKED_MENU = 32 * 1024


async def probe_boot_setup(system: Installation) -> BootSetup:
    tree = system.tree
    lacking = [name for name in _PROGRAMS if not _has_program(tree, name)]
    try:
        options = () if "grub-install" in lacking else await grub.install_options(system)
    except CommandFailed:
        # Not a failed probe, which would hold up a backup too.
        options, lacking = (), ["grub-install", *lacking]
    scripts = [name for name in tree.names(_SCRIPTS) if _is_executable(tree, f"{_SCRIPTS}/{name}")]
    return BootSetup(
        lacking=(*lacking, *["/sbin/init"] * (not tree.exists("/sbin/init"))),
        grub_options=options,
        grub_platforms=tuple(
            name for name in tree.names(_MODULES) if tree.exists(f"{_MODULES}/{name}/zfs.mod")
        ),
        signed_folder=grub.signed_folder(tree),
        grub_folder=real_folder(tree, "/boot/grub") or "/boot/grub",
        menu_scripts=tuple(scripts),
        syntax_errors=await _syntax_errors(system, scripts),
        overriding_settings=tuple(
            path
            for path in grub.owners_settings(tree)
            if path > grub.DROP_IN
            and re.search(r"(?m)^\s*GRUB_CMDLINE_LINUX=(?!.*GRUB_CMDLINE_LINUX)", tree.read(path))
        ),
        started_by="" if system.root else efi.loader_name(system.host),
        masked_units=tuple(
            name
            for name in tree.names(_UNITS)
            if tree.path(f"{_UNITS}/{name}") == tree.path("/dev/null")
        ),
        unfinished_packages=await unfinished_packages(system),
        has_remote_keys=_has_remote_keys(tree),
    )


def _is_executable(tree: Tree, path: str) -> bool:
    return tree.path(path).is_file() and bool(tree.path(path).stat().st_mode & 0o111)


def _has_program(tree: Tree, name: str) -> bool:
    return any(tree.exists(f"{folder}/{name}") for folder in PATH.split(":"))


async def _syntax_errors(system: Installation, scripts: list[str]) -> dict[str, str]:
    """Nothing is run: grub-mkconfig's scripts mount other systems, and write to /boot."""
    host, tree, root = system.host, system.tree, system.root
    results = {
        path: await host.attempt("sh", "-n", path, root=root) for path in grub.owners_settings(tree)
    }
    for path in (f"{_SCRIPTS}/{name}" for name in scripts if not name.endswith("~")):
        _, is_verbatim, menu = tree.read(path).partition("\nexec tail -n +3 $0\n")
        text = os.fsencode(menu)
        if is_verbatim and re.search(r"(?m)^\s*[^#\s]", menu) and len(text) < _LONGEST_CHECKED_MENU:
            # The two line ends make its line numbers the file's.
            results[path] = await host.runner.run(
                command("grub-script-check", root=root),
                ok=None,
                stdin=b"\n\n" + text,
                timeout=QUERY_SECONDS,
                routine=True,
            )
    return {
        path: result.err.strip().rpartition("\n")[2].removeprefix(f"{path}: ").rstrip(".")
        for path, result in results.items()
        if not result.ok
    }


async def unfinished_packages(system: Installation) -> tuple[str, ...]:
    columns = "--showformat=${db:Status-Status} ${Package}\\n"
    listing = await system.host.attempt("dpkg-query", "--show", columns, root=system.root)
    # apt refuses to work while dpkg has a journal left, whatever is in that.
    is_cut_short = any(name.isdigit() for name in system.tree.names("/var/lib/dpkg/updates"))
    return tuple(_UNFINISHED.findall(listing.out) or ["its last run"] * is_cut_short)


def _has_remote_keys(tree: Tree) -> bool | None:
    names = [name for name in tree.names(_DROPBEAR) if re.fullmatch(r"id_\w+\.pub", name)]
    files = ["authorized_keys"] if tree.exists(f"{_DROPBEAR}/authorized_keys") else names
    try:
        return any(re.search(r"(?m)^\s*[^#\s]", tree.read(f"{_DROPBEAR}/{n}")) for n in files)
    except PermissionError:
        return None
