
# The base tree has no openssl, so DKMS made no key and signed nothing. This is what it would do.
openssl req -new -x509 -nodes -days 36500 -subj '/CN=DKMS module signing key' -newkey rsa:2048 \
    -keyout /var/lib/dkms/mok.key -outform DER -out /var/lib/dkms/mok.pub
for module in /usr/lib/modules/*/updates/dkms/*.ko.xz; do
    unxz "$module"
    /usr/lib/linux-kbuild-*/scripts/sign-file sha256 \
        /var/lib/dkms/mok.key /var/lib/dkms/mok.pub "${module%.xz}"
    xz -1 --check=crc32 "${module%.xz}"
    modinfo -F signer "$module" | grep DKMS
done

printf 'compress="zstd -1"\ndo_strip=no\n' > /etc/dracut.conf.d/fast.conf

# The trimmed kernel has no bridges and no packet filter.
rm -rf /var/lib/docker
mkdir -p /etc/docker
echo '{"bridge": "none", "iptables": false, "ip6tables": false}' > /etc/docker/daemon.json
rm -rf /usr/bin/ctr /usr/bin/containerd-shim /usr/bin/containerd-shim-runc-v1 /usr/lib/cni \
    /usr/libexec/podman/podman-testing
systemctl disable podman.service podman.socket podman-auto-update.service \
    podman-auto-update.timer podman-restart.service podman-clean-transient.service \
    netavark-dhcp-proxy.service netavark-dhcp-proxy.socket
mkdir /tmp/image
cp --parents -L /usr/bin/cat /lib/x86_64-linux-gnu/libc.so.6 /lib64/ld-linux-x86-64.so.2 /tmp/image
echo 'from a layer' > /tmp/image/greeting
tar -C /tmp/image -cf /root/image.tar .
rm -r /tmp/image

mkdir -p /mnt/bound /mnt/fuse /mnt/server /srv/database
echo 'rows' > /srv/database/table
