"""A read-only filesystem, one with quotas, and a line in fstab with the kernel's name of a disk."""

from tests.vm import checks

SERIALS = ("ARCHIVE", "SHARED")
MOUNTS = {"/archive": "copy", "/shared": "copy"}
# The guest has no setquota. 0x800008 is Q_SETQUOTA, and 5 says that the limits are given.
_SET_UP = """
disk=/dev/disk/by-id/virtio
mkfs.ext4 -q $disk-ARCHIVE
mkfs.ext4 -q -I 256 -O quota,project $disk-SHARED
udevadm settle
mount -m $disk-ARCHIVE /archive
echo sealed >/archive/file
mount -o remount,ro /archive
mount -m -o usrquota,prjquota $disk-SHARED /shared
mkdir /shared/team
chattr -p 7 +P /shared/team
echo agreed >/shared/team/plan
python3 - $disk-SHARED <<'END'
import ctypes, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
for kind, owner, kib, files in ((0, 4321, 1024, 50), (2, 7, 2048, 0)):
    request = ctypes.c_uint(0x800008 << 8 | kind)
    limits = struct.pack("8QI4x", kib, 0, 0, files, 0, 0, 0, 0, 5)
    assert libc.quotactl(request, sys.argv[1].encode(), owner, limits) == 0, ctypes.get_errno()
END
mkdir /again
echo "$(realpath $disk-DATA) /again ext4 noauto" >>/etc/fstab
"""


def set_up(guest):
    checks.load_drivers(guest, "quota_v2")
    guest.run(_SET_UP)


def assert_carried_over(guest):
    """In the new system, where the data disk has another name than it had."""
    assert guest.output("cat /archive/file /shared/team/plan").split() == ["sealed", "agreed"]
    assert "Read-only file system" in guest.run("touch /archive/new", expect=1).output
    limits = "userquota@4321,userobjquota@4321,projectquota@7"
    values = guest.output(f"zfs get -Hpo value {limits} rpool/shared")
    assert values.split() == ["1048576", "50", "2097152"]
    projects = guest.output("cd /shared/team; touch new; zfs project plan new").split("\n")
    assert [line.split()[0] for line in projects] == ["7", "7"]
    assert guest.output("mount /again; cat /again/file; umount /again") == "elsewhere"
