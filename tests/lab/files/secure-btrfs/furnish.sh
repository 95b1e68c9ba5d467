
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
