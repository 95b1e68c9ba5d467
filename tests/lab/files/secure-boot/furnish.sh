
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
