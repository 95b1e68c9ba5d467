
systemctl is-system-running --wait || { systemctl --failed; exit 1; }
grep elsewhere /data/file
