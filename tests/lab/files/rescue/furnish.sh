
# A rescue system has nothing in common with the machine that it is started on.
echo rescue > /etc/hostname
sed -i 's/ lab$/ rescue/' /etc/hosts
zgenhostid -f 0x0e5c0e5c
systemctl disable ledger.service ssh.service cron.service smartmontools.service
rm -rf /home/owner/* /srv/store /var/lib/docker
