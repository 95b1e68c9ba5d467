"""Setting up and building the new system's initramfs."""

import assets
from steps.boot.image_keys import after_a_build, build_image
from steps.boot.keys import Keys
from steps.common.run import DiskRun
from zinstall.model.command import Command
from zinstall.model.layout import Layout
from zinstall.model.machine import Kernel
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.boot import bootfiles
from zinstall.system.tree import Tree


def configure(tree: Tree, layout: Layout) -> None:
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


async def build(run: DiskRun, kernel: Kernel, keys: Keys) -> None:
    run.note(f"Building the initramfs for {kernel.version}.")
    await build_image(run.new_system, run.layout.initramfs, kernel.version, keys)


def building_commands(layout: Layout, plan: Plan, root: str | None) -> list[Command]:
    """What `build` runs for a system without key files."""
    return [commands.initramfs_command(layout.initramfs, kernel, root) for kernel in plan.kernels]


def drafting_commands(layout: Layout, root: str | None) -> list[Command]:
    """What it runs instead for a system with key files, which no image may hold."""
    draft = commands.draft_initramfs(layout.initramfs, "KERNEL", "DRAFT", root)
    return [draft, after_a_build("KERNEL", root)]
