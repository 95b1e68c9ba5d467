is_reachable() {
    [ -n "$(ip route show default 2>/dev/null; ip -6 route show default 2>/dev/null)" ] &&
        systemctl is-active --quiet ssh.service ssh.socket
}

has_session() {
    grep -qsE '^CLASS=(user|user-early|greeter)$' /run/systemd/sessions/*[0-9]
}

has_repair_shell() {
    for process in $(cat /sys/fs/cgroup/system.slice/emergency.service/cgroup.procs \
        /sys/fs/cgroup/system.slice/rescue.service/cgroup.procs 2>/dev/null); do
        ! grep -qsv sulogin "/proc/$process/comm" || return 0
    done
    return 1
}

has_booted() {
    ! has_session || return 0
    case $1 in
        running | degraded) ;;
        # A long job that a timer has started keeps that from ending.
        starting) systemctl is-active --quiet multi-user.target || return 1 ;;
        *) return 1 ;;
    esac
    mountpoint -q /boot && { [ -z "$zinstall_remote" ] || is_reachable; }
}

# Fails if the boot has, and nobody is seeing to it.
await_boot() {
    left={{boot_seconds}}
    # At first, the file is not mounted.
    until load_start; state=$(systemctl is-system-running); has_booted "$state"; do
        if [ "$state" = maintenance ] && [ -z "$1" ]; then
            ! has_repair_shell || return 0
            if [ $left -gt {{grace_seconds}} ]; then
                left={{grace_seconds}}
                say "This boot has failed. Log in within $left s, or the machine restarts."
            fi
        fi
        [ $left -gt 0 ] || [ -n "$1" ] || return 1
        sleep 2
        # The wait for a passphrase does not count, nor an update that runs during the boot.
        ls /run/systemd/ask-password/ask.* >/dev/null 2>&1 ||
            grep -qsx dpkg /proc/[0-9]*/comm || left=$((left - 2))
    done
}

confirm() {
    if [ "$(grep -o 'panic=' /proc/cmdline)" = panic= ] && grep -q zinstall-watch /proc/cmdline &&
        [ "$(cat /proc/sys/kernel/panic)" = {{panic_seconds}} ]; then
        echo 0 >/proc/sys/kernel/panic
    fi
    [ "$running" = "$zinstall_start" ] && [ -n "$zinstall_fallback" ] || return 0
    # apt may have run in this boot already.
    if read -r first 2>/dev/null <$RUN.first; then arm "$first"; else disarm; fi
}

# FOLDER has the root dataset alone. Prints the first data that is newer than the fallback.
newer_data() (
    since=$(zfs get -Hpo value creation "$ROOTS/$zinstall_fallback") && cd "$1" || exit
    set --
    for place in {{data_places}} *; do
        case $place in {{system_folders}}) continue ;; esac
        [ ! -d "$place" ] || set -- "$@" "./$place"
    done
    # ZFS gives the time in whole seconds. Folders do not count: a boot makes its mount points.
    newer="! -type d -newerct @$((since + 1)) -print -quit"
    { [ $# != 0 ] && find "$@" $newer | grep .; } ||
        find ./var/lib ./opt -path ./var/lib/fail2ban -prune -o \
            \( -name '*.sqlite' -o -name '*.sqlite3' \) $newer 2>/dev/null
    exit 0
)

# Arguments for mount. Sets `data` to what a fallback would take back.
look_for_data() {
    data=
    if mount -m "$@" $RUN.view; then
        data=$(newer_data $RUN.view) || data=".(unknown)"
        umount $RUN.view
    else
        data=".(unknown)"
    fi
    data=$(printf %s "${data#.}" | tr -c '[:print:]' '?')
    [ -n "$data" ]
}

# An owner who has removed the SSH server does not want it back.
forget_remote() {
    [ -z "$zinstall_remote" ] || [ -e /usr/sbin/sshd ] || { zinstall_remote=; save_start; }
}

spare_data() {
    [ -n "$zinstall_fallback" ] && [ "$running" = "$zinstall_start" ] &&
        look_for_data --bind / || return 0
    say "The next boot has no fallback, since that would take $data back."
    disarm
}

# Before any service has started. The shutdown's look is repeated, since there may have been none.
fall_back() {
    [ "$running" = "$zinstall_fallback_as" ] && [ -n "$zinstall_fallback" ] || return 0
    failed=$zinstall_start state=${zinstall_fallback#*@} when=$(date '+%Y-%m-%d %H:%M')
    if look_for_data -t zfs -o ro,zfsutil "$ROOTS/$failed"; then
        cat >$NEWS <<END
Two boots of $failed failed by $when. It did not fall back to $state,
since that would have taken $data back.
\`sudo zinstall rollback $failed\` ends this notice.
END
        cat $NEWS >&2
        if disarm; then systemctl --force reboot; else systemctl emergency; fi
        return 0
    fi
    cat >$NEWS <<END
Two boots failed after an upgrade, so on $when this system fell back to $state.
The state that failed is kept as $failed. \`sudo zinstall rollback $failed\` returns to it,
and \`sudo zinstall rollback $running\` ends this notice.
END
    cat $NEWS >&2
    zinstall_start=$running
    disarm
}
