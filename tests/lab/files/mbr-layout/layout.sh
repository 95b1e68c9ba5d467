
partition 'label: dos' ',11772M,L,*' ,514M,E 11774M,513M,S
ext4_root "$OLD-part1" "$OLD-part5"
echo "grub-pc grub-pc/install_devices multiselect $OLD" | chroot /target debconf-set-selections
chroot /target grub-install "$OLD"
finish
