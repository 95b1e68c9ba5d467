
OLD=${DISK}OLD

partition() {
    printf '%s\n' "$@" | sfdisk -q "$OLD"
    udevadm settle
}

# In the last groups that have room, so that a shrink has both blocks and inodes to move.
scatter_files() {
    for number in $(seq 24); do
        folder=$(mktemp -d /target/scattered.XXXXXX)
        head -c 5M /dev/urandom > "$folder/noise"
        echo "$number" > "$folder/number"
    done
    mv /target/scattered.* /target/srv/
}

# ROOT'S LINE, SWAP, FURTHER LINES
write_fstab() {
    mkswap -q "$2"
    printf '%s\n' "# The owner's own comment" "$1" "UUID=$(uuid_of "$2") none swap sw 0 0" "${@:3}" \
        > /target/etc/fstab
    scatter_files
}

add_efi() {
    mkfs.vfat -F 32 -s 1 "$OLD-part1"
    mount_new "$OLD-part1" /boot/efi
    echo "UUID=$(uuid_of "$OLD-part1") /boot/efi vfat umask=0077 0 1" >> /target/etc/fstab
    install_efi_grub
}

ext4_root() {
    mkfs.ext4 -q "$1"
    mount_new "$1" /
    copy_files
    write_fstab "UUID=$(uuid_of "$1") / ext4 errors=remount-ro 0 1" "$2"
}
