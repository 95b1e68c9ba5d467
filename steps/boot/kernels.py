"""Judges each of a system's kernels: its ZFS module, that module's signature, and its initramfs."""

from collections.abc import AsyncIterator
from typing import Literal

from steps.boot.chain import BootChain
from steps.boot.images import image_faults, kernels_to_boot
from zinstall.model.machine import Kernel
from zinstall.model.recovery import Fault, Part
from zinstall.planner.boot import guards, menu
from zinstall.system import secure_boot
from zinstall.system.kernels import installed_kernels
from zinstall.system.tree import Tree

ZFS_HOOKS = {
    "initramfs-tools": ("zfs-initramfs", "/usr/share/initramfs-tools/hooks/zfs"),
    "dracut": ("zfs-dracut", "/usr/lib/dracut/modules.d/90zfs"),
}
_COMPILE, _BUILD = "Compile it with DKMS.", "Build it again."
_ENROL = f"Run `mokutil --import {secure_boot.DKMS_CERTIFICATE}`, and reboot at the console."


def initramfs_tool(tree: Tree) -> Literal["initramfs-tools", "dracut"]:
    """A system with dracut can have mkinitramfs too, from initramfs-tools-core."""
    hooked = [tool for tool, (_, hook) in ZFS_HOOKS.items() if tree.exists(hook)]
    is_dracut = hooked == ["dracut"] or not tree.exists("/usr/sbin/mkinitramfs")
    return "dracut" if is_dracut else "initramfs-tools"


def started_kernel(chain: BootChain) -> tuple[Kernel, ...]:
    """The one that the next boot takes. Empty if there is none at all."""
    tree = chain.system.tree
    kernels = installed_kernels(tree)
    first = menu.first_kernel(tree.read("/boot/grub/grub.cfg")) if chain.follows_menu else None
    in_menu = tuple(kernel for kernel in kernels if kernel.version == first)
    return in_menu or tuple(kernels if chain.is_new else kernels_to_boot(tree))[-1:]


async def kernel_faults(chain: BootChain, *, only_started: bool = False) -> list[Fault]:
    tree, faults, started = chain.system.tree, [], started_kernel(chain)
    package, hook = ZFS_HOOKS[chain.image_needs.tool]
    for kernel in started if not tree.exists(hook) else ():
        remedy = "Install it, which needs the network."
        faults.append(_fault(kernel, f"{package} is not installed.", remedy))
    for kernel in started if only_started else installed_kernels(tree):
        if kernel in started or chain.follows_menu:
            faults += [fault async for fault in _module_faults(chain, kernel)]
        if kernel in started or kernel.has_zfs:
            in_image = await image_faults(chain.system, chain.image_needs, kernel.version)
            faults += [_fault(kernel, text, _BUILD) for text in in_image]
    return faults


def _fault(kernel: Kernel, message: str, remedy: str, part: Part = "initramfs") -> Fault:
    return Fault(part=part, message=message, remedy=remedy, kernel=kernel.version)


async def _module_faults(chain: BootChain, kernel: Kernel) -> AsyncIterator[Fault]:
    host, root, version = chain.system.host, chain.system.root, kernel.version
    if not kernel.has_zfs:
        yield _fault(kernel, f"The kernel {version} has no ZFS module.", _COMPILE)
        return
    if chain.follows_menu:
        made_for = await host.attempt("modinfo", "-k", version, "-F", "vermagic", "zfs", root=root)
        if made_for.out.split()[:1] != [version]:
            yield _fault(kernel, f"The ZFS module for {version} is damaged.", _COMPILE)
            return
        if chain.system.tree.exists(f"{guards.SPARES}/{version}/{guards.RESTORED}"):
            message = f"The last initramfs that was built for {version} would not have booted."
            yield _fault(kernel, message, _BUILD)
    if not chain.checks_modules:
        return
    if (signature := await secure_boot.zfs_signature(host, version, root)) is None:
        message = f"Secure Boot is on, and the ZFS module for {version} is not signed."
        yield _fault(kernel, message, _COMPILE)
    elif not secure_boot.is_trusted(host, signature):
        message = f"The ZFS module for {version} is signed by a key that is not enrolled."
        yield _fault(kernel, message, _ENROL, "key").but(repairable=False)
