# Written by zinstall. Starts the rescue system from the one medium that the kernel line names.
# No other device is mounted, since even a read-only mount replays a journal.

mountroot() {
    modprobe -a isofs squashfs overlay loop
    stick=/dev/disk/by-uuid/${ROOT#UUID=} seconds=0
    mkdir -p {{medium}} /run/stick/system /run/stick/changes
    until [ -b "$stick" ] && mount -t iso9660 -o ro "$stick" {{medium}}; do
        [ $((seconds += 1)) -le 120 ] ||
            panic "The rescue stick was not found. Try another port, and start it without Ventoy."
        sleep 1
    done
    mount -t squashfs -o ro,loop {{medium}}/system.squashfs /run/stick/system &&
        mount -t tmpfs -o mode=755,size=80% changes /run/stick/changes &&
        mkdir /run/stick/changes/files /run/stick/changes/work &&
        mount -t overlay -o lowerdir=/run/stick/system,upperdir=/run/stick/changes/files,workdir=/run/stick/changes/work \
            overlay "$rootmnt" ||
        panic "The rescue stick cannot be read. Write it again."
}
