#!/bin/sh
# Written by zinstall: what boot environments need in a boot and in an upgrade.
# It is a shell script because it has to be quick, and to work when Python does not.

PATH=/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C
ROOTS={{roots}} BOOTS={{boots}} SYSTEM={{system}}
START={{start}} MENU={{menu}} ENTRY={{entry}}
NEWS={{news}} OUTGROWN={{outgrown}}
RUN=/run/zinstall-states
menu_is_stale=

say() {
    echo "zinstall: $*" >&2
}

{{cloning}}
{{start_file}}
{{offering}}
{{pruning}}
{{judging}}
# apt names each package after its settings and an empty line.
changed_packages() {
    awk 'listing && $1 != "" && !seen[$1]++ && ++count <= {{most_packages}} { printf "%s ", $1 }
        $0 == "" { listing = 1 }
        END { if (count > {{most_packages}}) printf "+%d", count - {{most_packages}} }'
}

unattended_run() (
    process=$PPID found=
    while [ "$process" -gt 1 ] && read -r _ name _ parent _ <"/proc/$process/stat"; do
        [ "$name" != "(unattended-upgr)" ] || found=$process
        process=$parent
    done 2>/dev/null
    echo "$found"
)

# unattended-upgrades runs apt for each small group of packages. One snapshot is for all of them.
joins_last_snapshot() {
    [ -n "$1" ] && read -r process state 2>/dev/null <$RUN.unattended && [ "$process" = "$1" ] &&
        earlier=$(zfs get -Ho value org.zinstall:packages "$ROOTS/$state" 2>/dev/null) || return
    [ ${#earlier} -gt 3000 ] || zfs set "org.zinstall:packages=$earlier $2" "$ROOTS/$state"
}

take_before_apt() {
    run=$(unattended_run)
    make_room || { say "No snapshot is taken, since it would keep room from being freed."; return; }
    ! joins_last_snapshot "$run" "$1" || return 0
    why=${run:+unattended-upgrades} state=$running@apt-$(date +%Y%m%d-%H%M%S)
    set -- -o "org.zinstall:why=${why:-apt}" -o "org.zinstall:packages=${1% }"
    if read -r last 2>/dev/null <$RUN.last && [ "${last#"$state"}" != "$last" ]; then
        state=$state-$$
    fi
    zfs snapshot "$1" "$2" "$BOOTS/$state" &
    halves=
    ! zfs snapshot "$@" "$ROOTS/$state" || halves=$ROOTS
    ! wait $! || halves="$halves $BOOTS"
    if [ "$halves" != "$ROOTS $BOOTS" ]; then
        for half in $halves; do zfs destroy "$half/$state"; done
        say "No snapshot could be taken before this run."
        return
    fi
    echo "$state" >$RUN.last
    [ -z "$run" ] || echo "$run $state" >$RUN.unattended
    [ -e $RUN.first ] || echo "$state" >$RUN.first
    [ "$running" != "$zinstall_start" ] || arm "${zinstall_fallback:-$state}"
    say "\`zinstall rollback ${state#*@}\` undoes this run."
    setsid -f "$0" tidy "$state" </dev/null >/dev/null 2>&1 9>&-
}

# FROM TO: zinstall itself does not go back with the system.
carry_program() {
    [ -f "$1" ] && [ ! -L "$1" ] && [ ! -L "$2" ] || return 0
    [ -e "$2" ] && [ ! "$1" -nt "$2" ] || { cp -p "$1" "$2.new" && mv "$2.new" "$2"; }
}

mount_boot() {
    ! mountpoint -q /boot || return 0
    origin=$(zfs get -Ho value origin "$ROOTS/$running")
    clone_state "$BOOTS/${origin##*/}" "$BOOTS/$running" && zfs mount "$BOOTS/$running"
}

# What names a root dataset has to name this one.
settle_in() {
    [ -z "$zinstall_once" ] || { zinstall_once=; save_start; }
    [ "$(zpool get -Ho value bootfs "${ROOTS%/*}")" = "$ROOTS/$zinstall_start" ] ||
        zpool set "bootfs=$ROOTS/$zinstall_start" "${ROOTS%/*}"
    [ ! -f {{program}} ] || carry_program {{kept_program}} {{program}}
    grep -qsxF "[$ROOTS/$running]" {{sanoid}} || [ ! -f {{sanoid}} ] ||
        sed -i --follow-symlinks "0,\,^\[$ROOTS/$SYSTEM[^/]*\]\$,s,,[$ROOTS/$running]," {{sanoid}}
    grep -qsx "set zinstall_owner=$running" /boot/grub/grub.cfg || update-grub
    [ -e /boot/efi{{flag}} ] || {{updater}}
}

refresh() {
    for state in "$@" "$running"; do label "$state"; done
    write_menu
    carry_program {{program}} {{kept_program}}
}

notice() {
    [ ! -s $NEWS ] || { echo; cat $NEWS; }
    [ -z "$zinstall_once" ] || printf '\nThe next boot starts %s, once.\n' "$zinstall_once"
    [ "$running" = "$zinstall_start" ] || cat <<END

This is the boot environment $running, which is not the default.
To keep it, run \`sudo zinstall rollback $running\`.
To go to the default, $zinstall_start, reboot.
END
}

case $1 in
    before-apt)
        # Nothing that goes wrong here may hold apt up, or fail it.
        packages=$(changed_packages)
        [ -z "$packages" ] || [ ! -e {{before_apt}} ] ||
            timeout -k 5 300 "$0" take "$packages" </dev/null >&2
        exit 0 ;;
    take | tidy | make-room | refresh | mount-boot | start | stop) ;;
    watch | confirm | fall-back | notice) ;;
    *) echo "This is run by apt and by the boot. \`zinstall snapshots\` is for you." >&2; exit 2 ;;
esac

# In a chroot, pools of these names can be the host's own.
running=$(findmnt -no SOURCE /)
[ "${running%/*}" = $ROOTS ] && [ / -ef /proc/1/root ] || exit 0
running=${running##*/}
! grep -qsx SUSPENDED "/proc/spl/kstat/zfs/${BOOTS%/*}/state" || exit 0
case $1 in
    mount-boot) mount_boot; exit ;;
    watch) await_boot; exit ;;
    confirm) await_boot patiently ;;
esac
if ! mountpoint -q /boot/grub; then
    say "/boot/grub is not mounted, so boot environments are not kept up."
    exit 0
fi
[ "$1" = notice ] || { exec 9>{{lock}}; flock 9; }
load_start
case $1 in
    take) take_before_apt "$2" ;;
    tidy) { label "$2"; prune; refresh; zpool sync "${BOOTS%/*}"; } 2>&1 | logger -t zinstall ;;
    make-room) make_room ;;
    refresh) shift; refresh "$@"; zpool sync "${BOOTS%/*}" ;;
    start) settle_in; refresh; prune ;;
    stop) refresh; forget_remote; spare_data; zpool sync "${BOOTS%/*}" ;;
    confirm) confirm ;;
    fall-back) fall_back ;;
    notice) notice ;;
esac
status=$?
[ -z "$menu_is_stale" ] || write_menu
exit $status
