# GRUB reads this file too. Replacing it is the one write that decides what starts.
load_start() {
    zinstall_start=$running
    [ ! -f $START ] || . $START
}

save_start() {
    for name in {{fields}}; do
        eval "echo \"zinstall_$name='\$zinstall_$name'\""
    done >$START.new && mv $START.new $START
}

# STATE is what the next boots fall back to. A new token has them counted from the beginning.
arm() {
    if [ "$1" != "$zinstall_fallback" ]; then
        zinstall_fallback=$1 zinstall_fallback_as=$SYSTEM-fallback-${1#*@apt-}
        zinstall_fallback_kernel=$(uname -r) zinstall_remote=
        [ -f "/boot/vmlinuz-$zinstall_fallback_kernel" ] || zinstall_fallback_kernel=
        ! is_reachable || zinstall_remote=yes
    fi
    read -r zinstall_token </proc/sys/kernel/random/uuid
    save_start
}

disarm() {
    zinstall_fallback=
    save_start && zpool sync "${BOOTS%/*}"
}
