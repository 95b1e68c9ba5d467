efibootmgr --create --disk /dev/disk/by-id/virtio-OLD --part 1 --label 'Windows Boot Manager' \
    --loader '\EFI\Microsoft\Boot\bootmgfw.efi'
efibootmgr --bootorder "$(efibootmgr | sed -En 's/^BootOrder: (....),(....)/\2,\1/p')"
