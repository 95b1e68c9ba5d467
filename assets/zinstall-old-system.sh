#!/bin/sh
# Written by zinstall, and run when the old system starts. The source is read-only while a switch
# ends, so only the new disk knows how that went.
[ -f {{record}} ] || exit 0
read -r stage <{{record}}
folder=$(mktemp -d /run/zinstall-efi.XXXXXX)
for partition in {{partitions}}; do
    [ "$stage" != begun ] || udevadm wait --timeout=20 "$partition" 2>/dev/null
    [ -b "$partition" ] && mount -t vfat -o umask=0077 "$partition" "$folder" || continue
    if [ -s "$folder{{stage}}" ] && ! grep -qx committed "$folder.seen" 2>/dev/null; then
        head -c 2000 "$folder{{stage}}" >"$folder.seen"
    fi
    # This system goes on from here, so the copy must never start as if it were up to date.
    rm -f "$folder{{trial}}"
    grep -qsx zinstall_start=always "$folder{{handover}}" || rm -f "$folder{{handover}}"
    umount "$folder"
done
rmdir "$folder"
[ ! -f "$folder.seen" ] || mv "$folder.seen" {{record}}

read -r stage <{{record}}
case $stage in
{{notices}}
    *) exit 0 ;;
esac
mkdir -p /run/motd.d /run/issue.d
printf '\n%s\n\n' "$notice" | tee /run/motd.d/zinstall /run/issue.d/zinstall.issue
