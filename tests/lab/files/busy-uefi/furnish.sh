
# PostgreSQL and a container, each of which reports on the second serial port what it has stored.
rm -rf /var/lib/docker /usr/bin/ctr /usr/bin/containerd-shim /usr/bin/containerd-shim-runc-v1 \
    /usr/lib/x86_64-linux-gnu/libLLVM* /usr/lib/x86_64-linux-gnu/libz3* /usr/lib/llvm-* \
    /usr/lib/postgresql/*/lib/bitcode /usr/share/postgresql/*/man
mkdir -p /etc/docker /tmp/image
# The trimmed kernel has no bridges and no packet filter.
echo '{"bridge": "none", "iptables": false, "ip6tables": false, "live-restore": true}' \
    > /etc/docker/daemon.json
cp --parents -L /usr/bin/busybox $(ldd /usr/bin/busybox | grep -o '/[^ ]*') /tmp/image
tar -C /tmp/image -cf /root/image.tar .
rm -r /tmp/image

# Debian's own unit needs the Perl that is trimmed away.
version=$(ls /usr/lib/postgresql)
ln -s "/usr/lib/postgresql/$version/bin/psql" /usr/local/bin/psql
rm /usr/lib/systemd/system-generators/postgresql-generator
printf 'ssl = off\njit = off\nlisten_addresses = %s\n' "''" \
    > "/etc/postgresql/$version/main/conf.d/lab.conf"
cat > /etc/systemd/system/postgresql.service <<END
[Unit]
After=orders.service
[Service]
Type=notify
User=postgres
ExecStart=/usr/lib/postgresql/$version/bin/postgres -D /etc/postgresql/$version/main
KillMode=mixed
KillSignal=SIGINT
TimeoutSec=300
[Install]
WantedBy=multi-user.target
END
cat > /usr/local/bin/orders <<'END'
#!/bin/sh
while :; do
    printf '%s\n' "INSERT INTO orders VALUES ('row-' || gen_random_uuid()) RETURNING * \\watch 0.5" |
        setpriv --reuid postgres psql -Atq >/dev/ttyS1 2>/dev/null
    sleep 3
done
END
chmod +x /usr/local/bin/orders
printf '[Service]\nExecStart=/usr/local/bin/orders\n[Install]\nWantedBy=multi-user.target\n' \
    > /etc/systemd/system/orders.service
systemctl reenable postgresql.service orders.service
