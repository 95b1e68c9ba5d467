#!/bin/bash
# Runs in the rescue system: disks that are easily refused, and easily written to by accident.
set -eu

DISK=/dev/disk/by-id/virtio-
modprobe zfs
fast_luks() {
    tr -d '\n' </run/lab/secret | cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 \
        --luks2-keyslots-size 1M "$1"
    cryptsetup open "$1" "$2" </run/lab/secret
}
system_on() {
    mkdir -p /tmp/tree/etc
    echo "$1 / ext4 defaults 0 1" >/tmp/tree/etc/fstab
    echo "$2" >/tmp/tree/etc/hostname
    cp /etc/os-release /tmp/tree/etc
    mkfs.ext4 -q -d /tmp/tree "$1"
}

# A pool whose log device is gone.
truncate -s 64M /dev/shm/log
zpool create -R /made logged ${DISK}LOGGED log /dev/shm/log
echo kept >/made/logged/file
zpool export logged
rm /dev/shm/log

# Only legacy mount points, and an fstab that lies in another dataset, as NixOS has it.
zpool create -m none plain ${DISK}LEGACY
for name in root home; do
    zfs create -o mountpoint=legacy plain/$name
    mount -m -t zfs plain/$name /made/$name
    echo $name >/made/$name/file
done
mkdir /made/root/etc
touch /made/root/etc/NIXOS
ln -s /nix/store/fstab /made/root/etc/fstab
umount /made/root /made/home
zpool export plain

# Debian's usual LVM in LUKS, with a pool on one volume. Beside it, LVM on md in LUKS.
sgdisk -n1:0:+400M -n2:0:+100M -n3:0:0 ${DISK}USUAL
udevadm settle
fast_luks ${DISK}USUAL-part1 usual
vgcreate -q usual /dev/mapper/usual
lvcreate -qy -L 32M -n root usual
lvcreate -qy -L 256M -n pool usual
system_on /dev/usual/root usual
zpool create -R /made inner /dev/usual/pool
echo within >/made/inner/file
zpool export inner
fast_luks ${DISK}USUAL-part2 arrayed
mdadm --create -q /dev/md/arrayed --level=1 --raid-devices=1 --force --metadata=1.2 /dev/mapper/arrayed
vgcreate -q arrayed /dev/md/arrayed
lvcreate -qy -L 32M -n root arrayed
system_on /dev/arrayed/root arrayed

# A group that this machine has activated by itself, in part.
vgcreate -q active ${DISK}USUAL-part3
lvcreate -qy -L 8M -n awake active
lvcreate -qy -L 32M -n root active
system_on /dev/active/root active

# LVM's own RAID and a thin pool, on one device in LUKS and one in the clear.
sgdisk -n1:0:+200M -n2:0:+200M ${DISK}RAID
udevadm settle
fast_luks ${DISK}RAID-part1 half
vgcreate -q mirrored /dev/mapper/half ${DISK}RAID-part2
lvcreate -qy --type raid1 --mirrors 1 --nosync --monitor n -L 32M -n root mirrored
lvcreate -qy --type thin --thinpool store --monitor n -L 64M -V 32M -n thin mirrored
system_on /dev/mirrored/root mirrored
system_on /dev/mirrored/thin thin

udevadm settle
lvchange -q -an usual arrayed mirrored active/root
mdadm --stop /dev/md/arrayed
for name in usual arrayed half; do
    cryptsetup close $name
done
# The second copy of the LUKS header.
dd if=/dev/zero of=${DISK}USUAL-part1 bs=4K seek=4 count=1 conv=fsync
sync ${DISK}*
udevadm settle
