#!/bin/bash
# Runs in the rescue system: pools as other people make them, on four blank disks.
set -eu

DISK=/dev/disk/by-id/virtio-
modprobe zfs
fast_luks() {
    tr -d '\n' </run/lab/secret | cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "$1"
    cryptsetup open "$1" "$2" </run/lab/secret
}

# The layout of the OpenZFS guide for Debian, on LUKS, with a second boot environment.
sgdisk -n2:1M:+64M -t2:EF00 -n3:0:+128M -t3:BF01 -n4:0:0 -t4:8309 ${DISK}GUIDE
udevadm settle
mkfs.vfat -i 12345678 ${DISK}GUIDE-part2
fast_luks ${DISK}GUIDE-part4 luks1
zpool create -O canmount=off -m /boot -R /made bpool ${DISK}GUIDE-part3
zpool create -O canmount=off -m / -R /made rpool /dev/mapper/luks1
zfs create -o canmount=off -o mountpoint=none rpool/ROOT
zfs create -o canmount=off -o mountpoint=none bpool/BOOT
for system in older debian; do
    zfs create -o canmount=noauto -o mountpoint=/ rpool/ROOT/$system
    zfs create -o canmount=noauto -o mountpoint=/boot bpool/BOOT/$system
done
zpool set bootfs=rpool/ROOT/debian rpool
zfs mount rpool/ROOT/debian
zfs mount bpool/BOOT/debian
zfs create rpool/home
zfs create -o mountpoint=legacy rpool/log
mkdir -p /made/boot/efi /made/etc /made/var/log
printf '%s\n' 'rpool/log /var/log zfs defaults 0 0' 'UUID=1234-5678 /boot/efi vfat defaults 0 0' \
    >/made/etc/fstab
echo first | tee /made/etc/state /made/boot/state /made/home/state
zfs snapshot -r rpool@good
zfs snapshot -r bpool@good
echo second | tee /made/etc/state /made/boot/state /made/home/state
zfs snapshot rpool/ROOT/debian@later
umount -R /made
zpool export bpool rpool
cryptsetup close luks1

# One pool for everything, with Ubuntu's keystore, a key file in the root, and a hostile link.
zpool create -m none -R /made zroot ${DISK}SINGLE
zfs create -s -V 256M zroot/keystore
udevadm settle
fast_luks /dev/zvol/zroot/keystore store
mkfs.ext4 -q /dev/mapper/store
mount -m /dev/mapper/store /run/keystore/zroot
head -c 32 /dev/urandom >/run/keystore/zroot/system.key
with_key() {
    zfs create -o encryption=on -o keyformat=raw -o "keylocation=file://$1" "${@:2}"
}
with_key /run/keystore/zroot/system.key -o mountpoint=/ zroot/system
mkdir /made/keys /made/boot /made/inside
head -c 32 /dev/urandom >/made/keys/vault
with_key /made/keys/vault -o mountpoint=/vault zroot/vault
zfs set keylocation=file:///keys/vault zroot/vault
echo hidden >/made/vault/file
head -c 32 /dev/urandom >/run/lab/travelling.key
with_key /run/lab/travelling.key -o mountpoint=/far zroot/far
echo distant >/made/far/file
ln -s /opt /made/link
mkdir /made/opt
zfs create -u -o mountpoint=/link zroot/linked
umount -R /made /run/keystore/zroot
cryptsetup close store
zpool export zroot

# Data pools whose newest state is destroyed.
write_states() {
    zpool create -o ashift=12 -R /made "$1" "$2"
    for state in 1 2 3 4; do
        echo $state >"/made/$1/state"
        zpool sync "$1"
    done
}
export_and_damage() {
    zpool export "$1"
    udevadm settle
    for offset in $(zdb -e -uuu "$1" | grep 'bp = ' | grep -oP '<0:\K[0-9a-f]+'); do
        dd if=/dev/zero of="$2-part1" bs=4K seek=$((0x$offset / 4096 + 1024)) count=1 conv=fsync
    done
}
# An export rewrites the labels, and ZFS cannot rewind to a state older than they are.
write_states tank ${DISK}DAMAGED
export_and_damage tank ${DISK}DAMAGED
# A frozen pool writes nothing more, as after a power cut.
write_states crashed ${DISK}CRASHED
zpool freeze crashed
export_and_damage crashed ${DISK}CRASHED
udevadm settle
