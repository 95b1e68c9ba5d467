#!/bin/sh
# Written by zinstall: the first boot of a switch goes back to the old system if it gets no further.
[ "${1-}" != prereqs ] || exit 0
PATH=/usr/sbin:/usr/bin:/sbin:/bin
left=
read -r arguments </proc/cmdline
for argument in $arguments; do
    case $argument in zinstall.switch=*) left=${argument#*=} ;; esac
done
[ -n "$left" ] || exit 0

count_down() {
    # This file goes when the initramfs hands over to the system.
    while [ -e "$0" ]; do
        if [ "$left" -le 0 ]; then
            echo "zinstall: this boot has got no further, so the old system starts again." >/dev/console
            reboot -f || echo b >/proc/sysrq-trigger
        fi
        sleep 1
        left=$((left - 1))
    done
}
count_down </dev/null >/dev/null 2>&1 &
