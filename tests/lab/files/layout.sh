#!/bin/bash
# Runs in the rescue system. A flavour's own layout.sh follows, and uses these.
set -eu

DISK=/dev/disk/by-id/virtio-

mount_new() {
    mount -m "${@:3}" "$1" "/target$2"
}

uuid_of() {
    blkid -p -s UUID -o value "$1"
}

copy_files() {
    mount -m -o ro "${DISK}PLAIN-part2" /plain
    cp -ax /plain/. /target/
    for folder in dev proc sys run; do mount --bind "/$folder" "/target/$folder"; done
}

# The firmware has no entry yet, so the first boot takes the removable path.
install_efi_grub() {
    chroot /target grub-install --target=x86_64-efi --no-nvram --force-extra-removable
}

finish() {
    chroot /target update-grub
    umount -R /target
}
