#!/bin/sh
# Written by zinstall. dpkg runs this, so that every disk of the boot pool gets a new GRUB or shim.
# A disk that was absent at the time catches up at the next run.
set -eu

versions=$(dpkg-query --show 'grub*' 'shim*' 2>/dev/null | sha256sum)
folder=$(mktemp -d /run/zinstall-efi.XXXXXX)
trap 'umount --quiet "$folder" || true; rmdir "$folder"' EXIT

update() {
    efi=$(lsblk -nrpo NAME,PARTLABEL "$1" | awk '$2 == "zinstall-efi" { print $1 }')
    mount -t vfat -o umask=0077 "$efi" "$folder" || return
    if [ "$(cat "$folder/zinstall/loader-versions" 2>/dev/null)" != "$versions" ]; then
        echo "zinstall: updating GRUB on $1"
        for loader in {{loaders}}; do
            case $loader in
                uefi) grub-install --target=x86_64-efi --efi-directory="$folder" \
                    --bootloader-id={{efi_name}} --no-nvram {{removable}} || return ;;
                bios) grub-install --target=i386-pc "$1" || return ;;
            esac
        done
        rm -f "$folder/EFI/BOOT/fbx64.efi"
        mkdir -p "$folder/zinstall"
        echo "$versions" > "$folder/zinstall/loader-versions"
    fi
}

status=0
for member in $(zpool status -PL {{pool}} | awk '$1 ~ "^/dev/" && $2 == "ONLINE" { print $1 }'); do
    disk=$(lsblk -ndpo PKNAME "$member")
    update "$disk" || { echo "zinstall: GRUB on $disk is out of date, and may not boot" >&2; status=1; }
    umount --quiet "$folder" || true
done
exit $status
