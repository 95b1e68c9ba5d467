
mokutil --sb-state | grep 'SecureBoot enabled'
mkdir -p /boot/efi/EFI/Microsoft/Boot
echo 'not really Windows' > /boot/efi/EFI/Microsoft/Boot/bootmgfw.efi
add_entry() {
    efibootmgr -qc -d /dev/disk/by-id/virtio-OLD -L "$1" -l "$2"
}
add_entry 'Windows Boot Manager' '\EFI\Microsoft\Boot\bootmgfw.efi'
add_entry debian '\EFI\debian\shimx64.efi'

# ZFS's units fail until the key is enrolled.
systemctl is-system-running --wait || systemctl --failed
cat /mnt/bound/layer /mnt/fuse/layer /mnt/server/remote
for engine in docker podman; do
    $engine import /root/image.tar localhost/tiny
    $engine run --name kept --network none localhost/tiny /usr/bin/cat /greeting
done
