"""fstab as installers write it, and as their owners leave it."""

from tests.support.samples import captured

_UUID = "UUID=7c1d52aa-90be-4f0e-a3d1-5e6b00c4f21"
_OWN = {
    "subvolumes": (
        f"{_UUID}0 / btrfs compress=zstd:1,subvol=@rootfs 0 0\n"
        f"{_UUID}0 /home/ btrfs subvol=/@home,noatime 0 0\n"
        f"{_UUID}0 /.snapshots btrfs subvolid=261 0 0\n"
    ),
    "mostly comments": (
        "# <file system> <mount point>\n\n \t\n   # indented\n"
        f"\t{_UUID}1\t/\text4\terrors=remount-ro\t0\t1\n"
        "#/dev/sdb1 /old ext4 defaults 0 2\n\n"
        "/dev/sr0 /media/cdrom0 udf,iso9660 user,noauto 0 0"
    ),
    "remarks after the fields": (
        "/dev/mapper/attic--vg-root / xfs defaults 0 1 # grown twice\n"
        "/dev/attic-vg/swap_1 none swap sw 0 0 #too small\n"
        "/var/swap swap swap pri=-2 0 0\t# so here is more\n"
    ),
    "short lines": (
        "files.example:/export/films /srv/films nfs4 _netdev\n"
        "//files.example/My\\040Scans /srv/my\\040scans cifs credentials=/root/.smb 0\n"
        "LABEL=spare /spare ext4\n"
    ),
    "lines that mount passes over": (
        "oops\n/dev/sdc1 /forgotten\n"
        f"{_UUID}2 / ext4 defaults 0 1\n"
        "a note that somebody typed without its mark\n"
        "tmpfs /tmp tmpfs size=1G 0 0\n"
    ),
}
FSTABS = _OWN | captured("fstab/*.fstab")
