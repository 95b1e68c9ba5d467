# Written by zinstall: a kernel that cannot mount the root is not put first in the menu.
if [ -n "${grub_mkconfig_dir-}" ] && zinstall_kernel=$({{guard}} default) &&
    [ -n "$zinstall_kernel" ]; then
    echo "zinstall: Putting $zinstall_kernel first. \`zinstall-kernels report\` says why." >&2
    export GRUB_TOP_LEVEL="/boot/vmlinuz-$zinstall_kernel"
    # A place in the submenu would now be another kernel's.
    case ${GRUB_DEFAULT-} in [0-9]*\>[0-9]*) GRUB_DEFAULT=0 ;; esac
    grep -qs GRUB_TOP_LEVEL "$grub_mkconfig_dir/10_linux" || export pkgdatadir={{library}}
fi
