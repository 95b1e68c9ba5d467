"""What the boot set-up is made from. If any of it changes in the source, it is made again."""

from zinstall.model.paths import is_within_any
from zinstall.planner.source.routine_files import is_routine

INPUTS = """
    /var/lib/dpkg/status /var/cache/debconf/*.dat /boot/vmlinuz-* /lib/modules/*/modules.dep
    /etc/passwd /etc/group /etc/fstab /etc/crypttab /etc/hostid /etc/mdadm/mdadm.conf
    /etc/systemd/system/*.mount /etc/systemd/system/*.swap
    /etc/default/grub /etc/default/grub.d/* /etc/grub.d/* /etc/default/keyboard /etc/default/zfs
    /etc/initramfs-tools/**/* /etc/dracut.conf /etc/dracut.conf.d/* /etc/cryptsetup-initramfs/*
    /etc/dropbear/initramfs/* /etc/modprobe.d/* /etc/udev/rules.d/*
""".split()
_SOURCE_WINS = ("/var/log", "/tmp", "/var/tmp")


def source_wins(path: str) -> bool:
    """Both sides write there, and the set-up needs nothing of what it wrote but the folders."""
    return path not in _SOURCE_WINS and is_within_any(path, _SOURCE_WINS)


def copy_wins(path: str) -> bool:
    """The system rewrites its caches all the time, and those that the set-up made will do."""
    return is_routine(path) and path not in _SOURCE_WINS
