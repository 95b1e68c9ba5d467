
# As the installer leaves it: an entry in the firmware, and nothing on the removable path.
if [ -d /sys/firmware/efi ]; then
    rm -r /boot/efi/EFI/BOOT
    grub-install
fi
systemctl is-system-running --wait || { systemctl --failed; exit 1; }
