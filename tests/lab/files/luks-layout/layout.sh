
partition 'label: gpt' ,512M,U ,488M,L ,,L
cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "$OLD-part3" /run/lab/passphrase
cryptsetup open --key-file /run/lab/passphrase "$OLD-part3" old_crypt
vgcreate -q lab-vg /dev/mapper/old_crypt
lvcreate -qy -n root -L 12000M lab-vg
lvcreate -qy -n swap_1 -l 100%FREE lab-vg
mkfs.ext4 -q /dev/lab-vg/root
mkfs.ext4 -q "$OLD-part2"
mount_new /dev/lab-vg/root /
mount_new "$OLD-part2" /boot
copy_files
write_fstab '/dev/mapper/lab--vg-root / ext4 errors=remount-ro 0 1' /dev/lab-vg/swap_1 \
    "UUID=$(uuid_of "$OLD-part2") /boot ext4 defaults 0 2"
echo "old_crypt UUID=$(uuid_of "$OLD-part3") none luks,discard" > /target/etc/crypttab
chroot /target update-initramfs -u
add_efi
finish
