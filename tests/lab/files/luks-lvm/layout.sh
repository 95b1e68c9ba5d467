
format_luks() {
    cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "$@"
}

printf 'label: dos\n,400M,L,*\n,,L\n' | sfdisk -q "${DISK}OLD"
udevadm settle
format_luks --uuid 01d01d00-0000-4000-8000-000000000001 "${DISK}OLD-part2" /run/lab/passphrase
cryptsetup open --key-file /run/lab/passphrase "${DISK}OLD-part2" old_crypt
vgcreate -q vg /dev/mapper/old_crypt
for volume in root:2G var:600M home:300M swap:64M; do
    lvcreate -qy -n "${volume%:*}" -L "${volume#*:}" vg
done
for volume in root var; do
    mkfs.xfs -q -c options=/usr/share/xfsprogs/mkfs/lts_6.1.conf "/dev/vg/$volume"
done
mkfs.ext4 -q /dev/vg/home
mkfs.ext4 -q "${DISK}OLD-part1"
mkswap -q /dev/vg/swap
mount_new /dev/vg/root /
mount_new /dev/vg/var /var
mount_new /dev/vg/home /home
mount_new "${DISK}OLD-part1" /boot
rmdir /target/home/lost+found
copy_files

key=/etc/keys/data.key
head -c 64 /dev/urandom | install -D -m 600 /dev/stdin /target$key
format_luks "${DISK}DATA" /target$key
cryptsetup open --key-file /target$key "${DISK}DATA" data_crypt
mkfs.btrfs -q -L data /dev/mapper/data_crypt
mount_new /dev/mapper/data_crypt /data
echo elsewhere > /target/data/file

cat > /target/etc/crypttab <<TABLE
old_crypt UUID=$(uuid_of "${DISK}OLD-part2") none luks
data_crypt UUID=$(uuid_of "${DISK}DATA") $key luks
TABLE
cat > /target/etc/fstab <<TABLE
# The owner's own comment
/dev/mapper/vg-root / xfs defaults 0 0
UUID=$(uuid_of "${DISK}OLD-part1") /boot ext4 defaults 0 2
/dev/mapper/vg-var /var xfs defaults 0 0
/dev/vg/home /home ext4 nosuid 0 2
/dev/mapper/vg-swap none swap sw 0 0
/dev/mapper/data_crypt /data btrfs noatime 0 0
TABLE
echo "grub-pc grub-pc/install_devices multiselect ${DISK}OLD" |
    chroot /target debconf-set-selections
chroot /target grub-install "${DISK}OLD"
finish
