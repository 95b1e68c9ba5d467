#!/bin/bash
# Written by zinstall: gives the first boot of a switch its time limit.

check() {
    return 255
}

install() {
    inst_multiple sleep
    inst_script "$moddir/patience.sh" /usr/bin/zinstall-patience
    local units="$initdir/etc/systemd/system"
    mkdir -p "$units/initrd.target.wants"
    printf '%s\n' '[Unit]' 'DefaultDependencies=no' 'ConditionKernelCommandLine=zinstall.switch' \
        'Conflicts=initrd-switch-root.target' '[Service]' 'Type=forking' \
        'ExecStart=/usr/bin/zinstall-patience' >"$units/zinstall-patience.service"
    ln -s ../zinstall-patience.service "$units/initrd.target.wants"
}
