"""Setting up and building the new system's initramfs."""

import assets
from steps.boot.environment_files import clone_script
from steps.boot.guards import write_files
from steps.boot.image_keys import after_a_build, build_image
from steps.boot.keys import Keys
from steps.common.run import DiskRun
from zinstall.model.command import Command
from zinstall.model.layout import Layout
from zinstall.model.machine import Kernel
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.boot import bootfiles, guards
from zinstall.system.tree import Tree

_TOOLS, _DRACUT_MODULE = "/etc/initramfs-tools", "/usr/lib/dracut/modules.d/95zinstall"


def settings_files(tree: Tree, layout: Layout) -> dict[str, str]:
    wait = assets.render(
        "zinstall-wait.sh",
        for_all=str(guards.SECONDS_FOR_ALL_DISKS),
        for_enough=str(guards.SECONDS_FOR_ENOUGH_DISKS),
    )
    cloning = [clone_script()] * layout.has_environments
    if layout.initramfs == "dracut":
        module = assets.render(
            "zinstall-dracut-module.sh",
            pool=layout.root_pool.name,
            seconds=str(guards.SECONDS_FOR_ALL_DISKS),
        )
        return {
            f"{_DRACUT_MODULE}/wait.sh": wait,
            **{f"{_DRACUT_MODULE}/clone-root.sh": script for script in cloning},
            f"{_DRACUT_MODULE}/module-setup.sh": module,
            "/etc/dracut.conf.d/zz-zinstall.conf": bootfiles.dracut_settings(layout),
        }
    with_keymap = layout.encrypted and tree.exists("/bin/setupcon")
    files = {
        f"{_TOOLS}/conf.d/zz-zinstall": bootfiles.initramfs_settings(with_keymap),
        f"{_TOOLS}/scripts/init-premount/zinstall-wait": wait,
        **{f"{_TOOLS}/scripts/local-premount/zinstall-clone-root": script for script in cloning},
    }
    if layout.encryption == "native":
        files[f"{_TOOLS}/hooks/zinstall-unlock"] = assets.render("zinstall-unlock-hook.sh")
    return files


def configure(tree: Tree, layout: Layout) -> None:
    write_files(tree, settings_files(tree, layout))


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
