"""Building the initramfs, and looking into the result."""

import os
import re
from pathlib import Path

import assets
from steps.common.run import DiskRun
from zinstall.model.command import command
from zinstall.model.machine import Kernel
from zinstall.planner import bootchain, bootfiles, commands
from zinstall.planner.checks.encryption import unlocks_remotely
from zinstall.system import block
from zinstall.system.kernels import installed_kernels

_ZFS_TOOLS = ("sbin/zpool", "sbin/zfs", "sbin/mount.zfs")
_MOUNTS_ROOT = {"initramfs-tools": "scripts/zfs", "dracut": "dracut-zfs-lib.sh"}


def configure(run: DiskRun) -> None:
    tree, layout = run.new_system.tree, run.layout
    if layout.initramfs == "dracut":
        module = assets.render("zinstall-dracut-module.sh", pool=layout.root_pool.name)
        tree.write("/usr/lib/dracut/modules.d/95zinstall/module-setup.sh", module, 0o755)
        tree.write("/etc/dracut.conf.d/zz-zinstall.conf", bootfiles.dracut_settings(layout))
        return
    with_keymap = layout.encrypted and tree.exists("/bin/setupcon")
    tree.write("/etc/initramfs-tools/conf.d/zz-zinstall", bootfiles.initramfs_settings(with_keymap))
    if layout.encryption == "native":
        hook = assets.render("zinstall-unlock-hook.sh")
        tree.write("/etc/initramfs-tools/hooks/zinstall-unlock", hook, 0o755)


async def build(run: DiskRun, kernel: Kernel) -> None:
    run.note(f"Building the initramfs for {kernel.version}.")
    await run.execute(commands.build_initramfs(run.layout, kernel.version, run.new_system.root))


async def faults(run: DiskRun) -> list[str]:
    """Of every image that should boot: those with a ZFS module, and the newest."""
    kernels = installed_kernels(run.new_system.tree)
    drivers: set[str] = set()
    for disk in (await run.target.disks()).values():
        drivers |= block.drivers_of(run.host, disk.path)
    found = []
    for kernel in (kernel for kernel in kernels if kernel.has_zfs or kernel is kernels[-1]):
        found += await _image_faults(run, kernel.version, drivers)
    return found


async def _image_faults(run: DiskRun, version: str, drivers: set[str]) -> list[str]:
    tree, root = run.new_system.tree, run.new_system.root
    # The chroot's /run is its own, and large. A running system's can be too small for an image.
    scratch = "/run" if root else "/var/tmp"
    image, folder = f"/boot/initrd.img-{version}", f"{scratch}/zinstall-initramfs-{version}"
    await run.host.query("rm", "-rf", "--one-file-system", folder, root=root)
    unpack = (
        ("env", f"--chdir={folder}", "lsinitrd", "--unpack", image)
        if run.layout.initramfs == "dracut"
        else ("unmkinitramfs", image, folder)
    )
    tree.make_folder(scratch)
    tree.entry(folder).mkdir(0o700, exist_ok=bool(root))
    try:
        if not (await run.host.runner.run(command(*unpack, root=root), ok=None)).ok:
            return [f"{image} cannot be unpacked."]
        files = [Path(at, name) for at, _, names in os.walk(tree.path(folder)) for name in names]
        return _content_faults(run, version, drivers, files)
    finally:
        await run.host.query("rm", "-rf", "--one-file-system", folder, root=root)


def _content_faults(run: DiskRun, version: str, drivers: set[str], files: list[Path]) -> list[str]:
    tree, layout, image = run.new_system.tree, run.layout, f"/boot/initrd.img-{version}"

    def find(suffix: str) -> Path | None:
        return next((path for path in files if str(path).endswith(f"/{suffix}")), None)

    def content(suffix: str) -> bytes:
        return path.read_bytes() if (path := find(suffix)) and not path.is_symlink() else b""

    needed = [*_ZFS_TOOLS, _MOUNTS_ROOT[layout.initramfs]]
    if layout.luks:
        needed.append("systemd-cryptsetup" if layout.initramfs == "dracut" else "sbin/cryptsetup")
    if layout.encrypted and unlocks_remotely(run.machine):
        needed += ["sbin/dropbear", "bin/cryptroot-unlock", ".ssh/authorized_keys"]
    found = [f"{image} lacks {name}." for name in needed if not find(name)]
    modular = _module_names(tree.read(f"/lib/modules/{version}/modules.dep").split())
    modules = {"zfs"} | (drivers | ({"dm_crypt"} if layout.luks else set())) & modular
    present = _module_names(list(map(str, files)))
    found += [f"{image} lacks the {name} module." for name in sorted(modules - present)]
    host_id = tree.path("/etc/hostid")
    if not host_id.exists() or content("etc/hostid") != host_id.read_bytes():
        found.append(f"The host id in {image} is not the one in /etc/hostid.")
    crypttab = content("etc/crypttab" if layout.initramfs == "dracut" else "cryptroot/crypttab")
    return [*found, *bootchain.unlock_faults(os.fsdecode(crypttab), layout, image)]


def _module_names(paths: list[str]) -> set[str]:
    names = (re.search(r"([^/]+)\.ko(\.\w+)?:?$", path) for path in paths)
    return {match[1].replace("-", "_") for match in names if match}
