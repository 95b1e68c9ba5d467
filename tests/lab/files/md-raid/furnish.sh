
# layout.sh gives the array this id.
printf 'HOMEHOST <system>\nMAILADDR root\nARRAY /dev/md0 metadata=1.2 UUID=%s\n' \
    01d01d00:00000000:00000000:00000002 > /etc/mdadm/mdadm.conf
echo RESUME=none > /etc/initramfs-tools/conf.d/resume
