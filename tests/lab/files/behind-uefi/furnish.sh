
# Back to the kernel before the current one, and to a system that has never compiled anything.
echo "deb $MIRROR trixie main" > /etc/apt/sources.list
apt-get update
current=$(ls /usr/lib/modules)
old=$(apt-cache pkgnames linux-image- | sed -nE 's/^linux-image-([0-9][^-]*-amd64)$/\1/p' |
    sort -V | grep -B 1 -Fx "$current" | head -n 1)
[ "$old" != "$current" ]
apt-get install -y --no-install-recommends "linux-image-$old" < /dev/null
apt-get purge -y --autoremove -o APT::AutoRemove::RecommendsImportant=false \
    -o APT::AutoRemove::SuggestsImportant=false \
    linux-image-amd64 "linux-image-$current" '^linux-headers-' '^linux-kbuild-' dkms < /dev/null
rm -rf "/usr/lib/modules/$current" /var/lib/dkms

# The archive keeps no earlier metapackage.
mkdir -p /tmp/meta/DEBIAN
cat > /tmp/meta/DEBIAN/control <<END
Package: linux-image-amd64
Version: $(dpkg-query -W -f '${Version}' "linux-image-$old")
Architecture: amd64
Depends: linux-image-$old
Maintainer: zinstall's lab
Description: Linux for 64-bit PCs (meta-package)
END
dpkg-deb --build /tmp/meta /tmp/meta.deb
dpkg --install /tmp/meta.deb
apt-mark auto "linux-image-$old"

apt-get clean
rm -r /tmp/meta /tmp/meta.deb /srv/repo /etc/apt/sources.list /var/lib/apt/lists/*
cat > /etc/apt/sources.list.d/debian.sources <<'END'
Types: deb
URIs: file:/run/lab/archive
Suites: trixie
Components: main
Trusted: yes
END
