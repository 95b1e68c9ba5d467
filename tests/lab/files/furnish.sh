#!/bin/sh
# Runs in the tree: makes a bare Debian into somebody's machine.
set -eu

echo lab > /etc/hostname
printf '127.0.0.1 localhost\n127.0.1.1 lab\n' > /etc/hosts
useradd --create-home --shell /bin/bash owner
echo root:lab | chpasswd

mkdir -p /etc/systemd/system/serial-getty@ttyS0.service.d
cat > /etc/systemd/system/serial-getty@ttyS0.service.d/autologin.conf <<'END'
[Service]
ExecStart=
ExecStart=-/sbin/agetty --autologin root --noclear --keep-baud 115200 %I vt220
END

cat > /etc/default/grub <<END
GRUB_DEFAULT=0
GRUB_TIMEOUT=0
GRUB_DISTRIBUTOR=Debian
GRUB_TERMINAL=console
GRUB_CMDLINE_LINUX_DEFAULT="quiet owner.argument=kept"
GRUB_CMDLINE_LINUX="console=ttyS0,115200 $FAST_KERNEL"
END

# A service that writes until it is stopped, and once more on its way out.
cat > /usr/local/bin/ledger <<'END'
#!/bin/sh
trap 'echo closed >> /var/lib/ledger/entries; exit 0' TERM
while :; do echo entry >> /var/lib/ledger/entries; sleep 2 & wait; done
END
chmod +x /usr/local/bin/ledger
cat > /etc/systemd/system/ledger.service <<'END'
[Service]
ExecStart=/usr/local/bin/ledger
StateDirectory=ledger
[Install]
WantedBy=multi-user.target
END
systemctl enable ledger.service
# These would spend minutes of emulated time, and reach for a network that is not there.
systemctl disable apt-daily.timer apt-daily-upgrade.timer

mkdir -p /home/owner/papers /home/owner/scratch /home/owner/proc /srv/store /data
cd /home/owner
echo 'the only copy' > papers/thesis.txt
head -c 3000000 /dev/urandom > papers/photo.raw
ln papers/photo.raw papers/photo-link.raw
ln -s papers/thesis.txt shortcut
echo 'not the real /proc' > proc/notes
echo 'safe to lose' > scratch/junk
echo odd > "$(printf 'papers/line\nbreak [*] \377')"
chown -R owner: /home/owner
echo 'a layer' > /srv/store/layer
ln -s /srv/store /var/lib/docker
