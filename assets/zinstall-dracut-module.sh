#!/bin/bash
# Written by zinstall: the initramfs opens and imports the root pool, and no other.

check() {
    return 255
}

depends() {
    echo zfs
}

install() {
    inst_simple /etc/hostid
    inst_multiple blkid modprobe sleep
    inst_script "$moddir/wait.sh" /usr/bin/zinstall-wait
    # dracut itself takes these, the ARC limit among them, only in host-only mode.
    inst_multiple -o /etc/modprobe.d/*.conf
    # A cache that lists only data pools would keep the root pool from being looked for.
    rm -f "$initdir/etc/zfs/zpool.cache"
    local settings="$initdir/etc/systemd/system/zfs-import-scan.service.d"
    mkdir -p "$settings"
    printf '%s\n' '[Service]' 'ExecStartPre=-/usr/bin/zinstall-wait' 'ExecStart=' \
        'ExecStart=/sbin/zpool import -N -o cachefile=none $ZPOOL_IMPORT_OPTS {{pool}}' \
        > "$settings/zinstall.conf"
    if [[ -f $moddir/clone-root.sh ]]; then
        inst_script "$moddir/clone-root.sh" /usr/bin/zinstall-clone-root
        echo 'ExecStartPost=-/usr/bin/zinstall-clone-root' >> "$settings/zinstall.conf"
    fi
    if [[ -f /etc/crypttab ]]; then
        sed -nE '/^zinstall-[0-9a-f]{8}\s/s/noauto/x-systemd.device-timeout={{seconds}}/p' /etc/crypttab \
            > "$initdir/etc/crypttab"
    fi
}
