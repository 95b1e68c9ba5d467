
efibootmgr -qc -d /dev/disk/by-id/virtio-OLD -L debian -l '\EFI\debian\grubx64.efi'
systemctl is-system-running --wait || { systemctl --failed; exit 1; }
grep -F '[UU]' /proc/mdstat
