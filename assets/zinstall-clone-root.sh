#!/bin/sh
# Written by zinstall: when GRUB starts a snapshot, this makes the clone that is its root.
[ "${1-}" != prereqs ] || exit 0
PATH=/usr/sbin:/usr/bin:/sbin:/bin

{{cloning}}
snapshot='' name=''
read -r arguments </proc/cmdline
for argument in $arguments; do
    case $argument in
        zinstall.from=*) snapshot=${argument#*=} ;;
        root=ZFS=*) name=${argument#root=ZFS=} ;;
    esac
done
[ -n "$snapshot" ] || exit 0
pool=${name%%/*}
if [ -d "/proc/spl/kstat/zfs/$pool" ]; then
    clone_state "${name%/*}/$snapshot" "$name"
else
    # Debian's script does not go on with a pool that it has not imported itself.
    modprobe zfs && zpool import -N -o cachefile=none "$pool" || exit 0
    clone_state "${name%/*}/$snapshot" "$name"
    zpool export "$pool"
fi
exit 0
