#!/bin/sh
# Runs in the guest: what a disk image cannot be given from outside.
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

cd /home/owner/papers
setfacl -m u:4321:rw thesis.txt
setfacl -d -m g:4321:rx .
setfattr -n user.origin -v scanner photo.raw
cp /usr/bin/true capable && setcap cap_net_raw+ep capable
echo sealed > sealed && chattr +i sealed
echo diary > diary && chattr +a diary
truncate -s 32M sparse && echo end >> sparse
mknod device c 1 3
mkfifo fifo
touch -d '2001-02-03 04:05:06.123456789' thesis.txt
ln /home/owner/papers/thesis.txt /home/owner/thesis-link.txt
