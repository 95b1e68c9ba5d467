# Written by zinstall: GRUB's own library, with the GRUB_TOP_LEVEL that it lacks before 2.12.
pkgdatadir=/usr/share/grub
. "$pkgdatadir/grub-mkconfig_lib"

version_find_latest() (
    for kernel in "$@"; do
        [ "$kernel" != "$GRUB_TOP_LEVEL" ] || { echo "$kernel"; exit; }
    done
    . "$pkgdatadir/grub-mkconfig_lib"
    version_find_latest "$@"
)
