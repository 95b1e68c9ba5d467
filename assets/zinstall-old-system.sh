#!/bin/sh
# Written by zinstall, and run when the old system starts. The source is read-only while a switch
# ends, so only the new disk knows how that went.
rm -f {{switching}}
[ -f {{record}} ] || exit 0
read -r stage <{{record}}
reached=
folder=$(mktemp -d /run/zinstall-efi.XXXXXX)
for partition in {{partitions}}; do
    [ "$stage" != begun ] || udevadm wait --timeout=20 "$partition" 2>/dev/null
    [ -e "$partition" ] && mount -t vfat -o umask=0077 "$partition" "$folder" || continue
    reached=yes
    if [ -s "$folder{{stage}}" ] && ! grep -qx committed "$folder.seen" 2>/dev/null; then
        head -c 2000 "$folder{{stage}}" >"$folder.seen"
    fi
    # This system goes on from here, so the copy must never start as if it were up to date.
    rm -f "$folder{{trial}}"
    grep -qsx zinstall_start=always "$folder{{handover}}" || rm -f "$folder{{handover}}"
    umount "$folder"
done
rmdir "$folder"
if [ -f "$folder.seen" ]; then
    mv "$folder.seen" {{record}}
else
    case $stage:$reached in
        begun:) echo unknown >{{record}} ;;
        unknown:yes) echo begun >{{record}} ;;
    esac
fi

read -r stage <{{record}}
case $stage in
{{notices}}
    *) exit 0 ;;
esac
mkdir -p /run/motd.d /run/issue.d
printf '\n%s\n\n' "$notice" | tee /run/motd.d/zinstall /run/issue.d/zinstall.issue
