#!/bin/sh
# Written by zinstall: makes `cryptroot-unlock` open the encrypted pool, as it opened LUKS.
set -eu

if [ "${1-}" = prereqs ]; then
    echo cryptroot-unlock dropbear zfs
    exit 0
fi
[ -e "$DESTDIR/sbin/dropbear" ] || exit 0
mkdir -p "$DESTDIR/usr/lib/zinstall"
if [ -e "$DESTDIR/bin/cryptroot-unlock" ]; then
    mv "$DESTDIR/bin/cryptroot-unlock" "$DESTDIR/usr/lib/zinstall/unlock-luks"
fi

cat > "$DESTDIR/bin/cryptroot-unlock" <<'END'
#!/bin/sh
PATH=/sbin:/bin
while [ ! -s /run/zfs_console_askpwd_cmd ]; do
    # A data disk that the initramfs opens asks first.
    if [ -s /cryptroot/crypttab ] && pidof askpass > /dev/null; then
        /usr/lib/zinstall/unlock-luks || exit
        [ -t 0 ] || exit 0
    fi
    sleep 1
done
read -r pool < /run/zfs_fs_name
read -r prompt < /run/zfs_console_askpwd_cmd
zfs load-key "$pool" || exit
echo "$pool is unlocked."
# The boot goes on once the console's own prompt ends. With plymouth there are three in a row.
while [ ! -e /run/zfs_unlock_complete ]; do
    pids=$(ps | awk -v prompt="$prompt" '!/awk/ && index($0, prompt) && !/plymouthd/ { print $1 }')
    [ -n "$pids" ] || break
    kill $pids
    [ "$prompt" != load-key ] || break
    sleep 1
done
END
chmod +x "$DESTDIR/bin/cryptroot-unlock"
