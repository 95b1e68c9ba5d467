#!/bin/sh
# Runs in the guest: makes a plain ext4 disk start by itself.
set -eu

if [ -d /sys/firmware/efi ]; then
    grub-install
else
    echo 'grub-pc grub-pc/install_devices multiselect /dev/disk/by-id/virtio-OLD' |
        debconf-set-selections
    grub-install /dev/disk/by-id/virtio-OLD
fi
swap=$(blkid -t PARTLABEL=swap -o device || true)
if [ -n "$swap" ]; then
    mkswap "$swap"
    uuid=$(blkid -p -s UUID -o value "$swap")
    echo "UUID=$uuid none swap sw 0 0" >> /etc/fstab
    echo "RESUME=UUID=$uuid" > /etc/initramfs-tools/conf.d/resume
    sed -i "s/nokaslr/& resume=UUID=$uuid/" /etc/default/grub
else
    fallocate -l 16M /swapfile
    chmod 600 /swapfile
    mkswap /swapfile
    echo '/swapfile none swap sw 0 0' >> /etc/fstab
fi
update-grub
echo MODULES=dep > /etc/initramfs-tools/conf.d/driver-policy
