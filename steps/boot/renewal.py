"""Giving a running system this release's guards, and its loaders, menu and images anew."""

from steps.boot import initramfs, loaders
from steps.boot.guards import guard_files, write_files
from steps.boot.image_keys import build_image, hidden_keys
from steps.boot.pool_files import enable_boot_pool_import
from steps.boot.upgrades import lacks_zfs_source
from zinstall.model.command import command
from zinstall.model.layout import Layout
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import Say
from zinstall.planner.boot.guards import KERNEL_GUARD, LOADER_UPDATER
from zinstall.system.apt import Apt
from zinstall.system.apt_sources import OWN_SOURCES, try_contrib, with_contrib
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.kernels import installed_kernels


async def renew(host: Host, record: SystemRecord, layout: Layout, say: Say) -> None:
    system = Installation(host)
    tree = system.tree
    say("Installing the guards.")
    write_files(tree, guard_files(layout))
    # First, so that the images that work are kept as spares.
    await host.runner.run(command(KERNEL_GUARD, "settle"))
    await renew_images(system, record, layout, say)
    say("Installing GRUB on each disk, and writing its menu.")
    await host.runner.run(command(LOADER_UPDATER, "--force"))
    loaders.write_grub_defaults(tree, layout, record.origin)
    await loaders.write_menu(system)
    await _renew_sources(host, say)


async def renew_images(
    system: Installation, record: SystemRecord, layout: Layout, say: Say
) -> None:
    """With all that makes them and the boot import the pools."""
    await enable_boot_pool_import(system, layout.boot_pool.name, record.boot_guid)
    initramfs.configure(system.tree, layout)
    keys = await hidden_keys(system, layout.initramfs)
    for kernel in (kernel for kernel in installed_kernels(system.tree) if kernel.has_zfs):
        say(f"Building the initramfs for {kernel.version}.")
        await build_image(system, layout.initramfs, kernel.version, keys)


async def _renew_sources(host: Host, say: Say) -> None:
    tree, apt = Installation(host).tree, Apt(host)
    if not any(map(tree.exists, OWN_SOURCES)) and not await lacks_zfs_source(host):
        return
    await apt.update()
    owners = [source for source in await apt.sources() if not source.entry.startswith(OWN_SOURCES)]
    if not any(source.is_debians for source in owners):
        say("apt has no list of Debian's archive, so its sources stay as they are.")
        return
    own = {path: tree.read(path) for path in OWN_SOURCES if tree.exists(path)}
    for path in own:
        tree.remove(path)
    edited = with_contrib(tree, owners)
    _, has_zfs = await try_contrib(apt, tree, edited)
    if has_zfs:
        for path in edited:
            say(f"Added Debian's contrib section to {path}.")
        return
    say("apt's mirror has no contrib section, so its sources stay as they are.")
    write_files(tree, own)
    await apt.update()
