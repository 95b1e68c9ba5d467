
partition 'label: gpt' ,512M,U ,11262M,L ,,S
ext4_root "$OLD-part2" "$OLD-part3"
add_efi
finish
