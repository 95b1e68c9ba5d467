#!/bin/sh
# Written by zinstall. dpkg runs this, so that every disk of the boot pool gets a new GRUB or shim.
# A disk that was absent at the time catches up at the next run. With --force, all get it anew.
set -eu

# In a chroot, a pool of this name can be the host's own.
case $(findmnt -no SOURCE /boot) in {{pool}}/*) ;; *) exit 0 ;; esac
packages=$(dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Version}\n' \
    'grub*' 'shim*' 2>/dev/null || true)
# In the middle of an upgrade, its programs and its modules may be of different versions.
if echo "$packages" | grep -Eq '^(half-installed|unpacked) grub(2?-common|-\S+-bin) '; then
    exit 0
fi
versions=$(echo "$packages" | sed -n 's/^installed //p')
force=${1-}
folder=$(mktemp -d /run/zinstall-efi.XXXXXX)
newer=$folder.newer
trap 'umount --quiet "$folder" || true; rmdir "$folder"; rm -rf "$newer"' EXIT

# With boot environments, /boot/grub is a dataset of its own.
shared=
! mountpoint -q /boot/grub || [ ! -f /boot/grub/zinstall-start ] || shared=yes

# After a rollback the disk keeps its newer loaders, since Secure Boot may have revoked the older.
is_ahead() {
    while read -r package version; do
        installed=$(echo "$versions" | awk -v name="$package" '$1 == name { print $2 }')
        ! dpkg --compare-versions "$version" gt "${installed:-$version}" 2>/dev/null || return 0
    done <"$folder/{{stamp}}"
    return 1
}

is_due() {
    [ -z "$force" ] && [ -f "$folder/{{stamp}}" ] || return 0
    # Without the count of boots, its GRUB is from before /boot/grub moved.
    [ -z "$shared" ] || [ -f "$folder{{flag}}" ] || return 0
    [ "$(cat "$folder/{{stamp}}")" != "$versions" ] && { [ -z "$shared" ] || ! is_ahead; } && return
    [ "$(cat "$folder/{{stamp}}")" = "$versions" ] || ahead="$ahead $1"
    return 1
}

mount_efi() {
    efi=$(lsblk -nrpo NAME,PARTLABEL "$1" | awk '$2 == "zinstall-efi" { print $1; exit }')
    mount -t vfat -o umask=0077 "$efi" "$folder"
}

# Signed loaders need no modules, so --force gives every disk the newer ones instead.
keep_newer() {
    mount_efi "$1" && [ -f "$folder{{flag}}" ] && [ -f "$folder/{{stamp}}" ] && is_ahead &&
        [ -f "$folder/EFI/{{efi_name}}/shimx64.efi" ] || return
    mkdir "$newer" && cp -r "$folder/EFI/{{efi_name}}" "$folder/EFI/BOOT" "$newer" &&
        versions_kept=$(cat "$folder/{{stamp}}")
}

# Until a reclaim, the boot code of a shared disk is the old system's, whose GRUB loads this image.
install_for_bios() {
    if [ -f "$folder{{image}}" ] && ! lsblk -nro PARTLABEL "$1" | grep -qx zinstall-bios; then
        # A reclaim has put the image where only it can renew it, and the modules have to match.
        [ ! -f "$folder{{image}}.placed" ] || return 0
        grub-install --target=i386-pc --no-bootsector "$1" &&
            cp /boot/grub/i386-pc/core.img "$folder{{image}}"
    else
        grub-install --target=i386-pc "$1"
    fi
}

update() {
    mount_efi "$1" || return
    if is_due "$1"; then
        echo "zinstall: updating GRUB on $1"
        updated=yes
        for loader in {{loaders}}; do
            case $loader${versions_kept:+-kept} in
                uefi-kept) mkdir -p "$folder/EFI" && cp -r "$newer/." "$folder/EFI" || return ;;
                uefi) grub-install --target=x86_64-efi --efi-directory="$folder" \
                    --bootloader-id={{efi_name}} --no-nvram {{removable}} || return ;;
                bios*) install_for_bios "$1" || return ;;
            esac
        done
        mkdir -p "$folder/zinstall"
        echo "${versions_kept:-$versions}" > "$folder/{{stamp}}"
        [ -z "$shared" ] || [ -f "$folder{{flag}}" ] || grub-editenv "$folder{{flag}}" create
    fi
    # Debian's packages put it back. It would add a firmware entry of its own, and put that first.
    rm -f "$folder/EFI/BOOT/fbx64.efi"
}

disks() {
    zpool status -PL {{pool}} | awk '$1 ~ "^/dev/" && $2 == "ONLINE" { print $1 }' |
        while read -r member; do lsblk -ndpo PKNAME "$member"; done
}

status=0 updated= ahead= versions_kept=
for disk in ${force:+${shared:+$(disks)}}; do
    [ -n "$versions_kept" ] || keep_newer "$disk" || rm -rf "$newer"
    umount --quiet "$folder" || true
done
for disk in $(disks); do
    update "$disk" || { echo "zinstall: GRUB on $disk is out of date, and may not boot" >&2; status=1; }
    umount --quiet "$folder" || true
done
# Under a BIOS, each disk's GRUB has to match the modules that all of them share.
case "$updated {{loaders}}" in
    yes*bios*)
        for disk in $ahead; do
            mount_efi "$disk" && install_for_bios "$disk" || status=1
            umount --quiet "$folder" || true
        done ;;
esac
exit $status
