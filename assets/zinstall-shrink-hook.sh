#!/bin/sh
[ "${1-}" != prereqs ] || exit 0
. /usr/share/initramfs-tools/hook-functions
# Apart from busybox's programs of the same names, which lack options.
for tool in awk blockdev date dd dmsetup dumpe2fs e2fsck find od resize2fs rmdir touch; do
    program=$(readlink -f "$(command -v $tool)")
    mkdir -p "$DESTDIR{{tools}}"
    cp "$program" "$CONFDIR/$tool" && copy_exec "$CONFDIR/$tool" "{{tools}}/$tool" || exit 1
done
cp "$CONFDIR/zinstall-shrink/"* "$DESTDIR{{tools}}/" || exit 1
manual_add_modules dm-snapshot ext4 vfat nls_cp437 nls_ascii nls_utf8
