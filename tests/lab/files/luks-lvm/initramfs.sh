# The volume does not exist yet, so cryptsetup's own hook cannot find it. layout.sh gives it this id.
hook=/etc/initramfs-tools/hooks/lab
cat > $hook <<'HOOK'
#!/bin/sh
[ "${1-}" != prereqs ] || exit 0
echo 'old_crypt UUID=01d01d00-0000-4000-8000-000000000001 none luks' > "$DESTDIR/cryptroot/crypttab"
HOOK
chmod +x $hook
update-initramfs -u
rm $hook
