# PARENT: those that may go, oldest first, and with "all" the owner's own after them.
spare_snapshots() {
    zfs list -Hp -d 2 -t snapshot -s createtxg -o name,userrefs,clones,org.zinstall:why "$1" |
        awk -F '\t' -v parent="$1/" -v fallback="$zinstall_fallback" -v all="$2" '
            { name = substr($1, length(parent) + 1) }
            name ~ /[\/ ]/ || name == fallback || $2 != 0 || $3 !~ /^-?$/ { next }
            name ~ /@apt-[0-9]+-[0-9-]+$/ { print name; next }
            all && $4 != "-" { later = later name "\n" }
            END { printf "%s", later }'
}

# A half that is held or cloned keeps the other too.
drop() {
    ! zfs get -Hpo value userrefs,clones "$BOOTS/$1" "$ROOTS/$1" 2>/dev/null |
        grep -qvxE '0|-|' || return 0
    menu_is_stale=yes
    say "Removing the snapshot ${1#*@}$2."
    for parent in $BOOTS $ROOTS; do zfs destroy "$parent/$1" 2>/dev/null; done
}

available() {
    zfs get -Hpo value available "$1"
}

has_room() {
    zpool sync "${1%/*}" && zpool wait -t free "${1%/*}" && [ "$(available "$1")" -ge "$2" ]
}

# PARENT BYTES STATE...
drop_until_room() {
    short=$1 wanted=$2
    shift 2
    for spare in "$@"; do
        drop "$spare" " to make room in ${short%/*}"
        ! has_room "$short" "$wanted" || return 0
    done
    return 1
}

# PARENT BYTES: whether giving up all that is saved would make that much room.
can_free() {
    zfs list -Hp -d 1 -o name,available,used,usedbysnapshots "$1" |
        awk -v wanted="$2" -v present="$1/$running" '
            NR == 1 { sum = $2; next }
            { sum += $1 == present ? $4 : $3 }
            END { exit sum < wanted }'
}

# An upgrade can bring a kernel, build its initramfs twice, and build each of the others anew.
room_for_an_upgrade() {
    stat -c '%s %n' /boot/vmlinuz-* /boot/initrd.img-* 2>/dev/null | awk '
        /vmlinuz/ { if ($1 > kernel) kernel = $1; next }
        { images += $1; if ($1 > image) image = $1 }
        END { printf "%.0f", kernel + (images + 2 * image) * 1.25 + 2 ^ 24 }'
}

# The last resort. Such a state loses what a package can bring back, and keeps its root.
drop_kernels_of() {
    case $1 in "$running" | "$zinstall_start" | "$zinstall_once") return 1 ;; esac
    [ "$(zfs get -Ho value org.zinstall:kept-for-good "$ROOTS/$1" 2>/dev/null)" != yes ] || return
    if [ "$(zfs get -Ho value origin "$BOOTS/$1")" = - ] ||
        [ "$(zfs list -Hr -t filesystem,volume -o name "$BOOTS/$1")" != "$BOOTS/$1" ] ||
        zfs list -H -t snapshot -o name "$BOOTS/$1" | grep -qv @backup- ||
        ! zfs destroy -r "$BOOTS/$1" 2>/dev/null; then
        [ "$(zfs get -Hpo value written "$BOOTS/$1")" -gt 4000000 ] &&
            mount -m -t zfs -o zfsutil "$BOOTS/$1" $RUN.view || return
        rm -f "$RUN.view/${ENTRY##*/}" $RUN.view/vmlinuz-* $RUN.view/initrd.img-* \
            $RUN.view/{{spares}}/*/*
        umount $RUN.view
    fi
    menu_is_stale=yes
    zfs inherit org.zinstall:kernel "$ROOTS/$1" 2>/dev/null
    say "The boot environment $1 has lost its kernels, to make room. Its other files stay."
}

make_room() {
    needed=$(room_for_an_upgrade)
    [ "$(available $BOOTS)" -lt "$needed" ] && ! has_room $BOOTS "$needed" || return 0
    ! drop_until_room $BOOTS "$needed" $(spare_snapshots $BOOTS) || return 0
    # If even that is out of reach, what the kernel alone needs is worth as much.
    can_free $BOOTS "$needed" || needed=$((needed / 2))
    [ "$(available $BOOTS)" -lt "$needed" ] || return 0
    ! { can_free $BOOTS "$needed" && give_up_more; } || return 0
    say "${BOOTS%/*} is short of room for a new kernel. \`zinstall health\` says what holds it."
    return 1
}

give_up_more() {
    ! drop_until_room $BOOTS "$needed" $(spare_snapshots $BOOTS all) || return 0
    for left in $(zfs list -H -d 1 -s createtxg -o name $BOOTS | sed 1d); do
        drop_kernels_of "${left##*/}" || continue
        has_room $BOOTS "$needed" || drop_until_room $BOOTS "$needed" $(spare_snapshots $BOOTS) &&
            return 0
    done
    return 1
}

prune() {
    # A backup may be sending one of them.
    ! systemctl is-active --quiet zinstall-worker.service || return 0
    for spare in $(spare_snapshots $ROOTS | head -n -{{kept_count}}); do drop "$spare"; done
    set -- $(zfs get -Hpo value available,used "${ROOTS%/*}")
    needed=$((($1 + $2) / 10))
    [ $needed -le {{ample_room}} ] || needed={{ample_room}}
    [ "$1" -lt $needed ] || return 0
    read -r last 2>/dev/null <$RUN.last
    # The owner's own go only if that can help.
    all=$(can_free $ROOTS $needed && echo all)
    drop_until_room $ROOTS $needed $(spare_snapshots $ROOTS $all | grep -vxF "${last:-none}")
    return 0
}
