#!/bin/sh
# Written by zinstall. Shrinks an ext4 filesystem before it is mounted, in such a way that a power
# cut leaves it whole: resize2fs works on a snapshot, and that is merged afterwards.
#
# The filesystem's magic number is zero for exactly as long as a merge is pending. Nothing can
# mount it meanwhile, and the next boot takes the merge up again.
PATH={{tools}}:$PATH
export DM_DISABLE_UDEV=1 LC_ALL=C
origin={{device}} area={{area}} mounted=/run/zinstall-area work=/run/initramfs
folder=$mounted{{folder}} log={{log}}
snapshot=/dev/mapper/zinstall-shrinking scratch=/dev/mapper/zinstall-scratch
view=/dev/mapper/zinstall-unshrunk before=/run/zinstall-before after=/run/zinstall-after
chunk_sectors=128 chunks_in_area=4097

say() { echo "zinstall: $*"; echo "$*" >>"$log"; }
logged() { "$@" >>"$log" 2>&1; }
# When it succeeds, all that it says is that it goes without udev.
mapper() { said=$(dmsetup "$@" 2>&1) || { echo "$said" >>"$log"; false; }; }

await() {
    seconds=0
    until [ -b "$1" ]; do
        [ $((seconds += 1)) -le 180 ] || return 1
        sleep 1
    done
}

# STATE [CAUSE]. In place, and one sector, so that it is whole on any filesystem.
record() {
    awk -v text="# GRUB Environment Block\nzinstall_shrink=$1\nzinstall_cause=${2-}\n" \
        'BEGIN { while (length(text) < 512) text = text "#"; printf "%s", text }' |
        dd of="$folder/state" bs=512 count=1 iflag=fullblock conv=notrunc,fsync status=none
}

set_magic() {
    blockdev --flushbufs "$1" &&
        printf "$2" | dd of="$1" bs=2 seek=540 conv=notrunc,fsync status=none
}

has_magic() {
    blockdev --flushbufs "$origin" && [ "$(od -An -tx1 -j1080 -N2 "$origin")" = " 53 ef" ]
}

# After a hibernation it is not, and then no filesystem may be touched.
is_clean() {
    dumpe2fs -h "$origin" 2>/dev/null | awk '
        /^Filesystem UUID:/ { is_it = $3 == "{{uuid}}" }
        /^Filesystem features:.*needs_recovery/ { is_in_use = 1 }
        END { exit !is_it || is_in_use }'
}

is_small_enough() {
    blockdev --flushbufs "$origin" && dumpe2fs -h "$origin" 2>/dev/null | awk '
        /^Block count:/ { count = $3 }
        /^Block size:/ { size = $3 }
        END { exit !count || count * size > {{mebibytes}} * 1048576 }'
}

close() {
    for place in "$after" "$before"; do
        [ ! -d "$place" ] || { umount "$place" 2>/dev/null; rmdir "$place"; } || return
    done
    for device in "$view" "$snapshot" "$scratch"; do
        [ ! -e "$device" ] || mapper remove --retry "${device##*/}" || return
    done
}

# TARGET MAP
open() {
    awk -v device="$origin" '/^[0-9]+ [0-9]+$/ {
        printf "%.0f %.0f linear %s %.0f\n", at, $2 * 2048, device, $1 * 2048; at += $2 * 2048
    } /^end/ { exit }' "$2" | mapper create "${scratch##*/}" || return
    [ "$1" != snapshot ] ||
        dd if=/dev/zero of="$scratch" bs=1M count=1 oflag=direct conv=fsync status=none || return
    echo "0 $(blockdev --getsz "$origin") $1 $origin $scratch P $chunk_sectors" |
        mapper create "${snapshot##*/}"
}

# The chunks of the scratch that are in use, and how many of those are its own tables.
usage() {
    dmsetup status "${snapshot##*/}" 2>/dev/null | awk -v unit=$chunk_sectors '
        $4 ~ /^[0-9]+\/[0-9]+$/ { printf "%.0f %.0f\n", ($4 + 0) / unit, $5 / unit; is_valid = 1 }
        END { exit !is_valid }'
}

# A change there would be merged over the scratch itself.
spares_the_scratch() {
    used=$(usage) || return
    table=1
    while [ $table -lt "${used% *}" ]; do
        dd if="$scratch" bs=64K skip=$table count=1 iflag=direct status=none
        table=$((table + chunks_in_area))
    done | od -An -v -tu8 -w16 | awk -v expected=$((${used% *} - ${used#* })) '
        NR == FNR { if (NF == 2) for (at = $1; at < $1 + $2; at++) is_scratch[at] = 1; next }
        $2 == 0 { has_ended = 1 }
        !has_ended { count++; if (int($1 / 16) in is_scratch) clashes = 1 }
        END { exit clashes || count != expected }' "$work/map" -
}

merge() {
    say "Writing the smaller filesystem. After a power cut, the next boot goes on with that."
    open snapshot-merge "$folder/map" || return
    while used=$(usage) || return; [ "${used% *}" != "${used#* }" ]; do
        sleep 1
    done
    close && dd if=/dev/null of="$origin" conv=notrunc,fsync status=none &&
        set_magic "$origin" '\123\357' && record begun
}

# SINCE. resize2fs stamps every folder in which it renumbers a file, and the origin has their times.
restore_times() {
    echo "0 $(blockdev --getsz "$origin") linear $origin 0" |
        mapper create --readonly "${view##*/}" && mkdir "$before" "$after" &&
        logged mount -t ext4 -o ro,noload "$view" "$before" &&
        logged mount -t ext4 -o noatime,noinit_itable,nodiscard "$snapshot" "$after" || return
    # An immutable folder keeps its stamp, which is no reason to give up.
    (cd "$after" && logged find . -type d -newermt "@$1" -exec sh -c \
        'for each; do touch -c -m -r "$0/$each" "$each"; done' "$before" {} +)
    logged umount "$after"
}

# PERCENT of the scratch that is filled with what has to move. Sets $cause if it fails.
stage() {
    cause="the free space is too scattered, or too small, to hold what has to move"
    dumpe2fs "$origin" 2>/dev/null | awk -f {{tools}}/scratch.awk -v percent="$1" \
        -v target={{mebibytes}} -v device_bytes="$(blockdev --getsize64 "$origin")" \
        >"$work/map" || return
    read -r size <"$work/map"
    say "Shrinking the filesystem to $size MiB, on a snapshot."
    cause="no snapshot could be made"
    open snapshot "$work/map" || return
    cause="resize2fs failed"
    began=$(($(date +%s) - 2))
    logged resize2fs -f "$snapshot" "${size}M" && usage >/dev/null || return
    cause="the smaller filesystem could not be mounted"
    restore_times $began || return
    cause="the smaller filesystem did not pass its check"
    logged e2fsck -fn "$snapshot" && set_magic "$snapshot" '\0\0' || return
    cause="resize2fs wrote where it was not expected to"
    spares_the_scratch && close
}

shrink() {
    say "Checking the filesystem."
    cause="the filesystem has errors"
    logged e2fsck -fn "$origin" || return
    percent=70
    until is_small_enough; do
        if ! stage $percent; then
            # With less to move in one round, the scratch does not overflow.
            [ -e "$snapshot" ] && ! usage >/dev/null && [ $((percent /= 2)) -ge 8 ] && close || return
            continue
        fi
        cause="the decision could not be recorded"
        dd if="$work/map" of="$folder/map" conv=notrunc,fsync status=none && record merging || return
        set_magic "$origin" '\0\0' && merge || exit 1
    done
}

# The status is 0 only if the boot may go on.
await "$origin" && await "$area" || { [ "$1" != merging ]; exit; }
[ "$1" = merging ] || is_clean || exit 0
origin=$(readlink -f "$origin")
modprobe -a dm-snapshot {{area_type}}
mkdir -p "$mounted" "$work"
mount -t {{area_type}} "$(readlink -f "$area")" "$mounted" || { [ "$1" != merging ]; exit; }
# udev would probe the snapshot, which has the UUID of its origin.
udevadm settle
udevadm control --stop-exec-queue
if ! has_magic; then
    [ "$1" = merging ] && merge || exit 1
fi
if record begun && shrink; then
    record done
    say "The filesystem is shrunk. After this boot, 'zinstall resume' goes on."
else
    close
    record dropped "$cause"
    say "The filesystem stays as it is: $cause."
fi
umount "$mounted"
blockdev --flushbufs "$origin"
udevadm control --start-exec-queue
udevadm trigger --action=change "$origin"
udevadm settle
exit 0
