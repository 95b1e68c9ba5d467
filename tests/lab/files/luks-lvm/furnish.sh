
printf '\015\360\255\013' > /etc/hostid
ssh-keygen -q -t ed25519 -N '' -C owner -f /root/unlock-key
install -m 600 /root/unlock-key.pub /etc/dropbear/initramfs/authorized_keys
echo virtio_net >> /etc/initramfs-tools/modules
echo RESUME=/dev/mapper/vg-swap > /etc/initramfs-tools/conf.d/resume
sed -i 's|nokaslr|& resume=/dev/mapper/vg-swap|' /etc/default/grub
