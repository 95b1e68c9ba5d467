#!/bin/sh
# Written by zinstall. The drivers for whatever the rescue stick may be started from.
[ "$1" != prereqs ] || exit 0
. /usr/share/initramfs-tools/hook-functions

auto_add_modules base ata mmc block
manual_add_modules isofs squashfs overlay loop sd_mod sr_mod usb-storage uas virtio_scsi \
    hv_storvsc vmw_pvscsi
# Without these, udev does not look at a CD.
copy_exec /usr/lib/udev/cdrom_id
copy_file rule /usr/lib/udev/rules.d/60-cdrom_id.rules
