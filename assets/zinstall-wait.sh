#!/bin/sh
# Written by zinstall: waits for the root pool's disks, which ZFS and cryptsetup would not.
[ "${1-}" != prereqs ] || exit 0
PATH=/usr/sbin:/usr/bin:/sbin:/bin
# In seconds since the kernel started.
for_all={{for_all}} for_enough={{for_enough}} pool=

read -r arguments </proc/cmdline
for argument in $arguments; do
    case $argument in
        root=ZFS=* | root=zfs:*) pool=${argument#root=????} pool=${pool%%/*} ;;
        zinstall.wait=*[!0-9]*) ;;
        zinstall.wait=?*) for_all=${argument#*=} ;;
    esac
done
[ -n "$pool" ] && [ "$pool" != AUTO ] && modprobe zfs || exit 0
[ "$for_enough" -gt "$for_all" ] || for_enough=$for_all

# These two answer as `zpool import` does.
volumes_state() {
    present='' absent=''
    while read -r name source _; do
        case $name in zinstall-????????)
            if [ -e "/dev/disk/by-uuid/${source#UUID=}" ]; then present=1; else absent=1; fi ;;
        esac
    done </cryptroot/crypttab
    case $present:$absent in 1:) echo ONLINE ;; 1:1) echo DEGRADED ;; :1) echo UNAVAIL ;; esac
}

pool_state() {
    [ ! -d "/proc/spl/kstat/zfs/$pool" ] || { echo ONLINE; return; }
    # Only its own devices, since a look at a large data pool takes long.
    for device in $(blkid -c /dev/null -t "LABEL=$pool" -o device); do
        set -- "$@" -d "$device"
    done
    [ $# = 0 ] || zpool import "$@" 2>/dev/null | while read -r key value; do
        [ "$key" != state: ] || echo "$value"
    done
}

looks=0
while :; do
    state=
    [ ! -s /cryptroot/crypttab ] || state=$(volumes_state)
    case ${state:-$(pool_state)} in
        *ONLINE*) exit 0 ;;
        *DEGRADED*) limit=$for_all ;;
        *) limit=$for_enough ;;
    esac
    read -r now _ </proc/uptime
    [ "${now%.*}" -lt "$limit" ] || exit 0
    looks=$((looks + 1))
    [ $looks != 3 ] || echo "Waiting for a disk of $pool, for up to $((limit - ${now%.*})) s more." >&2
    sleep 1
done
