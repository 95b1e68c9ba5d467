
sgdisk -n 1:0:+128M -t 1:ef00 -n 2:0:0 "${DISK}OLD"
udevadm settle
mkfs.vfat -F 32 -s 1 "${DISK}OLD-part1"
mkfs.btrfs -q "${DISK}OLD-part2"
mount -m "${DISK}OLD-part2" /top
btrfs subvolume create /top/@ /top/@home
mount_new "${DISK}OLD-part2" / -o subvol=@
mount_new "${DISK}OLD-part2" /home -o subvol=@home
copy_files
mount_new "${DISK}OLD-part1" /boot/efi

btrfs subvolume create /target/srv/nested /target/swap
echo 'in a subvolume of its own' > /target/srv/nested/file
mkdir /target/.snapshots
btrfs subvolume snapshot -r /target/home /target/.snapshots/yesterday
btrfs filesystem mkswapfile --size 32M /target/swap/file

root=$(uuid_of "${DISK}OLD-part2")
cat > /target/etc/fstab <<TABLE
# The owner's own comment
UUID=$root / btrfs subvol=@ 0 0
UUID=$root /home btrfs subvol=@home 0 0
UUID=$(uuid_of "${DISK}OLD-part1") /boot/efi vfat umask=0077 0 1
/swap/file none swap sw 0 0
/srv/store /mnt/bound none bind 0 0
/srv/store /mnt/fuse fuse.bindfs ro 0 0
server /mnt/server 9p trans=virtio,_netdev 0 0
TABLE
install_efi_grub
finish
