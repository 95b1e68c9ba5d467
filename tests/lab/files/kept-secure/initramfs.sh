# Not host-only: this runs on the host, whose disks are not the guest's.
kernel=$(ls /usr/lib/modules)
dracut --force --no-hostonly "/boot/initrd.img-$kernel" "$kernel"
