"""Turning a fresh Debian into the system that the stick starts."""

import assets
from steps.stick import recipe
from steps.stick.mirror import Mirror
from steps.stick.workshop import Debian
from zinstall.model.paths import STICK_CERTIFICATE, STICK_FOLDER, STICK_MEDIUM

_NAME = "rescue"
_UNITS = "/etc/systemd/system"
_FILES = {
    "/etc/initramfs-tools/scripts/stick": "boot.sh",
    "/etc/initramfs-tools/hooks/stick": "hook.sh",
    "/root/.bash_profile": "login.sh",
    f"{_UNITS}/getty@.service.d/stick.conf": "getty.conf",
    f"{_UNITS}/serial-getty@.service.d/stick.conf": "serial-getty.conf",
    f"{_UNITS}/ssh.service.d/stick.conf": "ssh.conf",
    "/etc/systemd/network/wired.network": "wired.network",
    "/etc/motd": "motd",
}
_SETTINGS = {
    "/etc/hostname": f"{_NAME}\n",
    "/etc/hosts": f"127.0.0.1 localhost {_NAME}\n",
    "/etc/machine-id": "",
    "/etc/fstab": "",
    "/etc/locale.conf": "LANG=C.UTF-8\n",
    "/etc/modules-load.d/zfs.conf": "zfs\n",
    "/etc/initramfs-tools/conf.d/stick": "BOOT=stick\nMODULES=list\nRESUME=none\nCOMPRESS=xz\n",
    "/etc/ssh/sshd_config.d/stick.conf": "PasswordAuthentication no\n",
    "/etc/systemd/resolved.conf.d/stick.conf": "[Resolve]\nLLMNR=no\nMulticastDNS=no\n",
    "/etc/iwd/main.conf": "[General]\nEnableNetworkConfiguration=true\n",
    f"{STICK_FOLDER}/release": f"{recipe.RELEASE}\n",
}
_HOOKS = "/usr/share/initramfs-tools/hooks"
# These would bring the rules that assemble arrays and volumes.
_UNWANTED_HOOKS = ("mdadm", "lvm2", "btrfs", "dmsetup", "ntfs_3g", "fuse", "xfs", "keymap", "fsck")


async def furnish(system: Debian, mirror: Mirror, certificate: bytes, keys: str) -> None:
    """`keys` may log in over SSH. Without any, that stays off."""
    tree = system.tree
    system.remove((*recipe.IDENTITY, *recipe.UNUSED_FILES))
    system.remove(recipe.UNUSED_FIRMWARE, "/usr/lib/firmware")
    system.remove(_UNWANTED_HOOKS, _HOOKS)
    for path, name in _FILES.items():
        mode = 0o755 if name.endswith(".sh") else 0o644
        tree.write(path, assets.render(f"stick/{name}", medium=STICK_MEDIUM), mode)
    for path, text in _SETTINGS.items():
        tree.write(path, text)
    tree.write(STICK_CERTIFICATE, certificate)
    tree.write("/etc/apt/sources.list", mirror.sources(with_logins=False))
    tree.link("/etc/resolv.conf", "/run/systemd/resolve/stub-resolv.conf")
    for folder, names in (
        (_UNITS, recipe.MASKED_UNITS),
        ("/etc/systemd/system-generators", recipe.MASKED_GENERATORS),
        ("/etc/udev/rules.d", recipe.MASKED_RULES),
    ):
        for name in names:
            tree.link(f"{folder}/{name}", "/dev/null")
    await system.run("systemctl", "enable", "systemd-networkd.service", "iwd.service")
    await system.run("systemctl", "enable" if keys else "disable", "ssh.service")
    if keys:
        tree.write("/root/.ssh/authorized_keys", keys, 0o600)
    await system.run("/usr/lib/systemd/systemd-update-done")


async def build_initramfs(system: Debian, kernel: str) -> None:
    """Call once the modules of ZFS are there."""
    modules = f"/usr/lib/modules/{kernel}"
    await system.run("depmod", kernel)
    system.remove(unused_modules(system.tree.read(f"{modules}/modules.dep")), modules)
    # They take less room when they are compressed together.
    await system.run("find", modules, "-name", "*.ko.xz", "-exec", "unxz", "{}", "+")
    await system.run("depmod", kernel)
    await system.run("mkinitramfs", "-o", f"/boot/initrd.img-{kernel}", kernel)


def unused_modules(dependencies: str) -> set[str]:
    """From modules.dep, whose lines name a module and then all that it needs."""
    folders = tuple(f"kernel/{folder}/" for folder in recipe.UNUSED_MODULES)
    rows = [line.replace(":", "").split() for line in dependencies.splitlines()]
    needed = {name for row in rows if not row[0].startswith(folders) for name in row}
    return {row[0] for row in rows} - needed
