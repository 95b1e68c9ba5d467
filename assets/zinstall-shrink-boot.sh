# Written by zinstall, for the kernel argument boot=zinstall-shrink. The shrink comes after LUKS
# is opened, and before anything looks for the root filesystem.
. /scripts/local

mount_top() {
    local_top
    case " $(cat /proc/cmdline) " in
        *" zinstall.shrink=merging "*) zinstall_state=merging ;;
        *) zinstall_state=armed ;;
    esac
    until sh {{tools}}/shrink $zinstall_state; do
        panic "zinstall could not finish its shrink, and {{log}} says why. Do not repair the filesystem: reboot."
        zinstall_state=merging
    done
}
