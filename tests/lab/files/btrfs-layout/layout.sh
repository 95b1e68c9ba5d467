
partition 'label: gpt' ,512M,U ,11262M,L ,,S
mkfs.btrfs -q "$OLD-part2"
mount -m "$OLD-part2" /top
btrfs subvolume create /top/@rootfs
umount /top
mount_new "$OLD-part2" / -o subvol=@rootfs
copy_files
write_fstab "UUID=$(uuid_of "$OLD-part2") / btrfs defaults,subvol=@rootfs 0 0" "$OLD-part3"
add_efi
finish
