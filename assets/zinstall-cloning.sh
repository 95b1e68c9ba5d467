# SNAPSHOT NAME: the clone gets the settings of the snapshot's dataset, and is not mounted.
clone_state() {
    origin=$1 clone=$2
    ! zfs list "$clone" >/dev/null 2>&1 || return 0
    set -- -o canmount=noauto
    while read -r property value; do
        case $property in
            "" | canmount | org.zinstall:* | encryption | key* | pbkdf2iters | version) ;;
            *quota | *reservation | *_count | *_limit | mlslabel) ;;
            *) set -- "$@" -o "$property=$value" ;;
        esac
    done <<END
$(zfs get -Hp -s local,received -o property,value all "${origin%@*}")
END
    zfs clone "$@" "$origin" "$clone"
}
