#!/bin/bash
# A conversion by hand, under UEFI, with zinstall's default layout. It erases the disk that it is given.
set -eu
disk=$1 new=/mnt
export DEBIAN_FRONTEND=noninteractive

apt-get update
apt-get install -y gdisk
sgdisk --zap-all "$disk"
sgdisk -n1:1M:+512M -t1:EF00 -n2:0:+2G -t2:BF01 -n3:0:0 -t3:BF00 "$disk"
udevadm settle
mkfs.vfat -F 32 -s 1 -n EFI "$disk-part1"

common=(-f -R "$new" -o ashift=12 -O acltype=posixacl -O xattr=sa -O relatime=on -O canmount=off)
zpool create "${common[@]}" -m / -O compression=zstd -O dnodesize=auto rpool "$disk-part3"
zpool create "${common[@]}" -m /boot -O compression=lz4 -o compatibility=grub2 bpool "$disk-part2"
zfs create -o canmount=off -o mountpoint=none rpool/ROOT
zfs create -o canmount=off -o mountpoint=none bpool/BOOT
zfs create -o canmount=noauto -o mountpoint=/ rpool/ROOT/debian
zfs mount rpool/ROOT/debian
zfs create -o mountpoint=/boot bpool/BOOT/debian
zfs create -o canmount=off rpool/var
for name in home root srv srv/store var/cache var/log var/tmp; do
    zfs create "rpool/$name"
done

copy() { rsync -aSHAXx --delete "$@" / "$new/"; }
copy
systemctl stop cron ledger
copy
began=$(date +%s%3N)
copy --checksum --dry-run --itemize-changes
check=$(($(date +%s%3N) - began))

for name in dev proc sys; do
    mount --rbind --make-rslave "/$name" "$new/$name"
done
mount -t tmpfs tmpfs "$new/run"
mount "$disk-part1" "$new/boot/efi"
echo "$disk-part1 /boot/efi vfat umask=0077 0 1" >"$new/etc/fstab"
# MODULES=dep would leave out the disk's driver.
printf 'MODULES=most\nRESUME=none\n' >"$new/etc/initramfs-tools/conf.d/zz-zfs"
sed -i 's/ resume=UUID=[0-9a-f-]*//' "$new/etc/default/grub"
echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX root=ZFS=rpool/ROOT/debian"' >>"$new/etc/default/grub"
# This builds the initramfs, so it is not built a second time.
chroot "$new" apt-get install -y zfs-initramfs
chroot "$new" update-grub
chroot "$new" grub-install --target=x86_64-efi --efi-directory=/boot/efi --bootloader-id=debian --force-extra-removable

zfs snapshot -r rpool@install
zfs snapshot -r bpool@install
umount --recursive "$new"
zpool export bpool rpool
echo "The check took $check ms."
