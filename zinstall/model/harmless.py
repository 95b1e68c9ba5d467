"""The parts of the tables and the kernel line that are known to hold no secret.

A share's password can be anywhere in its source or its options, under any name and with any
character in it. So nothing is searched for: what is not recognised is left out.
"""

import re
from collections.abc import Collection, Iterable
from typing import TypeVar

from zinstall.model.kernel_line import key_of
from zinstall.model.machine import Mount
from zinstall.model.systems import COPYABLE
from zinstall.model.tables import CrypttabEntry, FstabEntry

HIDDEN = "HIDDEN"

_NUMBER = r"\d{1,12}(?:[kKmMgGtT%]|m?s|min|h)?"
_NAME = r"[\w.+-]+"
_PATH = r"/(?!/)[\w ./+(),'&-]*"
_UUID = r"[0-9a-fA-F:-]{8,36}"
_DEVICE = r"(?:/dev/[\w./:+\\-]+|(?:UUID|PARTUUID|LABEL|PARTLABEL|ID)=\"?[\w .:+-]+\"?)"
_KEY_PLACE = rf"(?:{_DEVICE}:)?{_PATH}(?::{_DEVICE}|:\d+)?|{_DEVICE}"
_FILESYSTEM = r"[\w.,+-]+"
_LOCAL = (*COPYABLE, *"swap none auto vfat exfat ntfs ntfs3 ntfs-3g iso9660 udf squashfs".split())
_KERNELS_SOURCES = ("none", "udev", "systemd-1", "shm", "cgroup", "rootfs")
_KNOWN_SCRIPTS = r"keyscript=(?:[\w/]*/)?(?:passdev|decrypt_(?:derived|gnupg(?:-sc)?|opensc|ssl))"
_SYSTEM_FOLDERS = ("/boot/", "/etc/", "/home/", "/root/", "/usr/", "/var/")

_FLAGS = """
    defaults ro rw sw pri auto noauto nofail _netdev bind rbind loop user users nouser owner group
    suid nosuid dev nodev exec noexec sync async dirsync atime noatime relatime norelatime
    strictatime diratime nodiratime lazytime nosymfollow private rprivate shared rshared slave
    rslave acl noacl posixacl xattr noxattr user_xattr grpid bsdgroups seclabel zfsutil
    quota noquota usrquota grpquota prjquota uquota gquota pquota usrjquota grpjquota
    discard nodiscard ssd nossd autodefrag compress nodatacow space_cache degraded attr2 inode64
    noload norecovery utf8 flush windows_names allow_other default_permissions hard soft bg guest
    x-systemd.automount x-systemd.makefs x-systemd.growfs x-systemd.rw-only x-gvfs-show
    x-gvfs-hide x-initrd.mount x-initrd.attach x-mount.mkdir X-mount.mkdir
    luks plain tcrypt bitlk swap tmp initramfs noearly readonly read-only verify loud quiet check
    headless same-cpu-crypt submit-from-crypt-cpus no-read-workqueue no-write-workqueue
"""
_SETTINGS = {
    _NUMBER: """
        uid gid umask dmask fmask mode file_mode dir_mode size nr_inodes pri commit barrier stripe
        subvolid logbufs logbsize rsize wsize timeo retrans codepage offset skip sector-size
        keyfile-offset keyfile-size key-slot keyslot tries timeout
        x-systemd.device-timeout x-systemd.mount-timeout x-systemd.idle-timeout
    """,
    _DEVICE: "device logdev rtdev journal_path",
    _KEY_PLACE: "header x-systemd.requires-mounts-for",
    rf"{_PATH}|[\w@.\\-]+\.(?:service|mount|target|device)": """
        x-systemd.requires x-systemd.after x-systemd.before x-systemd.wanted-by
    """,
    r"[\w@./ +-]+": "subvol keyscript usrjquota grpjquota",
    r"v?\d(?:\.\d)?|vfs\w{2,3}": "vers nfsvers space_cache jqfmt",
    "continue|remount-ro|panic|journal|ordered|writeback|a?sync": "errors data discard",
    r"(?:zstd|zlib|lzo|no)(?::\d+)?": "compress compress-force",
    r"utf8|ascii|iso8859-\d+|mixed": "iocharset shortname",
    "virtio|auto": "trans tpm2-device fido2-device",
    r"(?:aes|serpent|twofish)-[a-z0-9:-]+|sha\d+|ripemd160": "cipher hash",
    "|".join(COPYABLE): "tmp",
}
_OPTIONS = dict.fromkeys(_FLAGS.split(), "") | {
    f"{key}=": value for value, keys in _SETTINGS.items() for key in keys.split()
}
_ARGUMENTS = {
    **dict.fromkeys(("root", "resume", "mount.usr"), rf"{_DEVICE}|ZFS=[\w./-]+"),
    **dict.fromkeys(("rootfstype", "mount.usrfstype"), _FILESYSTEM),
    **dict.fromkeys(("luks.uuid", "md.uuid"), rf"(?:luks-)?{_UUID}"),
    **dict.fromkeys(("luks", "luks.crypttab"), "[a-z01]{1,5}"),
    **dict.fromkeys(("lvm.lv", "lvm.vg", "dm.uuid"), rf"{_NAME}(?:/{_NAME})?"),
    **dict.fromkeys(("luks.key", "luks.data"), rf"(?:{_UUID}=)?(?:{_KEY_PLACE})"),
    "luks.name": rf"{_UUID}={_NAME}",
    "cryptdevice": rf"{_DEVICE}:{_NAME}",
    "resume_offset": _NUMBER,
}
_LISTS_OF_OPTIONS = ("rootflags", "mount.usrflags", "luks.options")
_IN_AN_ARRAY = rf"(?i)ARRAY|{_DEVICE}|(?:metadata|level|num-devices|spares)=[\w.]+|name=[\w.:-]+"

Mounted = TypeVar("Mounted", Mount, FstabEntry)


def harmless_options(options: Iterable[str]) -> tuple[str, ...]:
    def is_known(option: str) -> bool:
        key, sign, value = option.partition("=")
        return key + sign in _OPTIONS and bool(re.fullmatch(_OPTIONS[key + sign], value))

    return tuple(filter(is_known, options))


def harmless_source(source: str, filesystem: str) -> str:
    is_local = filesystem in _LOCAL and re.match(r"/(?!/)|(?:PART)?LABEL=", source)
    is_named = source in (filesystem, *_KERNELS_SOURCES) or filesystem == "zfs"
    return source if is_local or is_named or re.fullmatch(f"{_DEVICE}|{_PATH}", source) else HIDDEN


def harmless_mount(mount: Mounted) -> Mounted:
    is_place = mount.target.startswith("/") or mount.target in ("none", "swap")
    if not (is_place and re.fullmatch(_FILESYSTEM, mount.filesystem)):
        # A blank in a password spreads it over the next columns.
        target = "/" * mount.target.startswith("/") + HIDDEN
        return mount.but(source=HIDDEN, target=target, filesystem=HIDDEN, options=())
    source = harmless_source(mount.source, mount.filesystem)
    return mount.but(source=source, options=harmless_options(mount.options))


def harmless_volume(volume: CrypttabEntry, names: Collection[str]) -> CrypttabEntry:
    """`names` are those of all volumes. A script of the owner's may take the key itself."""
    scripts = [option for option in volume.options if option.startswith("keyscript=")]
    takes_a_place = all(re.fullmatch(_KNOWN_SCRIPTS, script) for script in scripts)
    is_known = volume.key in ("none", "-", *names) or (
        (takes_a_place or volume.key.startswith(_SYSTEM_FOLDERS))
        and re.fullmatch(_KEY_PLACE, volume.key)
    )
    return volume.but(
        source=harmless_source(volume.source, "auto"),
        key=volume.key if is_known else HIDDEN,
        options=harmless_options(volume.options),
    )


def harmless_array(line: str) -> str:
    return " ".join(word for word in line.split() if re.fullmatch(_IN_AN_ARRAY, word))


def harmless_argument(argument: str) -> str:
    name, _, value = argument.partition("=")
    if (pattern := _ARGUMENTS.get(key_of(argument))) and re.fullmatch(pattern, value):
        return argument
    device = match[0] if (match := re.match(f"{_UUID}=", value)) else ""
    options = value.removeprefix(device).split(",") if key_of(argument) in _LISTS_OF_OPTIONS else ()
    return f"{name}={device}{','.join(harmless_options(options)) or HIDDEN}"
