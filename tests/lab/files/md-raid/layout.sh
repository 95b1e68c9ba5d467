
for serial in OLD TWIN; do
    sgdisk -n 1:0:+128M -t 1:ef00 -n 2:0:0 -t 2:fd00 "$DISK$serial"
done
udevadm settle
mdadm --create /dev/md0 --run --level=1 --raid-devices=2 --metadata=1.2 --bitmap=none \
    --assume-clean --homehost=lab --uuid=01d01d00:00000000:00000000:00000002 \
    "${DISK}OLD-part2" "${DISK}TWIN-part2"
vgcreate -q vg /dev/md0
lvcreate -qy -n root -L 3G vg
mkfs.ext4 -q /dev/vg/root
mkfs.vfat -F 32 -s 1 "${DISK}OLD-part1"
mount_new /dev/vg/root /
copy_files
mount_new "${DISK}OLD-part1" /boot/efi

cat > /target/etc/fstab <<TABLE
# The owner's own comment
/dev/mapper/vg-root / ext4 errors=remount-ro 0 1
UUID=$(uuid_of "${DISK}OLD-part1") /boot/efi vfat umask=0077 0 1
TABLE
install_efi_grub
finish
